"""Real Dask workers and their marking processes. Every scheduler and worker here is the test's own, on loopback."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import labkit
from labkit.course.environment import child_environment
from labkit.course.grading.results import report_of
from labkit.course.grading.workers import start_marker

MISTAKES = [("MASK = 192", f"MASK = 192  # {number}") for number in range(4)]
MISTAKES += [("batch_num * IMAGE", "IMAGE"), ("@bang.kernel", ""), ("means, TILE, MASK", "means, 1000, MASK")]
EXPECTED = [60, 60, 60, 60, 20, 0, 0]


def fill(room, answer, mistakes=MISTAKES):
    students = [f"s{number}" for number in range(len(mistakes))]
    room.enrol(*students)
    room.collect({f"{each}.ipynb": answer(90, *mistake) for each, mistake in zip(students, mistakes, strict=True)})
    return dict(zip(students, EXPECTED, strict=False))


def markers(pid=None):
    """The marking processes under one of the test's own processes."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * ("labkit.child" in child.cmdline())
    return found


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_a_worker_never_starts_in_a_folder_that_others_can_write_to():
    marker = start_marker(child_environment())
    try:
        assert Path(wait_for(markers)[0].cwd()).is_relative_to(Path(labkit.__file__).parent)
    finally:
        marker.stop()


@pytest.mark.slow
def test_a_worker_stays_warm_and_one_that_is_killed_costs_nothing(room, answer):
    expected, seen, done = fill(room, answer, MISTAKES[:3]), set(), threading.Event()

    def kill_the_first():
        wait_for(markers)[0].kill()
        while not done.wait(0.05):
            seen.update(each.pid for each in markers())

    killer = threading.Thread(target=kill_the_first)
    killer.start()
    try:
        room.labkit("grade", "--jobs", 1)
    finally:
        done.set()
        killer.join()
    assert (room.marks(), len(seen), markers()) == (expected, 1, [])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("seconds = 1800", "seconds = 1", "took over 1 s"), ("mb = 4000", "mb = 20", "took over 20 MB")],
    ids=["time", "memory"],
)
def test_a_cap_is_flagged_and_is_never_a_0(room, answer, tmp_path, old, new, words):
    fill(room, answer, [("means[i] = 123.68", "while batch_num > 0:\n            means[i] = 1")])
    room.edit("labkit.toml", old, new)
    assert f"s0: Marking {words}" in room.labkit("grade", status=1)
    assert room.marks() == {}
    assert "left empty, for s0" in room.labkit("export", tmp_path / "marks.csv")
    assert words in room.labkit("explain", "sbc-mlu", "s0")
    room.labkit("override", "sbc-mlu", "s0", 10, "--reason", "It never ends")
    assert "left empty" not in room.labkit("export", tmp_path / "marks.csv")


@contextlib.contextmanager
def cluster(folder, workers):
    """`dask scheduler` and its `dask worker`s, which start in an empty folder with a cache of their own."""
    folder.mkdir()
    dask, where = [sys.executable, "-m", "dask"], ["--scheduler-file", str(folder / "scheduler.json")]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options = {"cwd": folder, "env": {**os.environ, "LABKIT_CACHE": str(folder / "cache")}}
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local, *where], **options)]
    try:
        wait_for(lambda: (folder / "scheduler.json").exists() and (folder / "scheduler.json").read_text().endswith("}"))
        address = json.loads((folder / "scheduler.json").read_text())["address"]
        worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", *local]
        processes += [subprocess.Popen(worker, **options) for _ in range(workers)]
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_one_worker_four_workers_and_a_cluster_that_loses_a_worker_agree(room, answer, tmp_path):
    expected = fill(room, answer)
    room.collect({"s0.ipynb": answer(100, quick=False)})
    one, four, apart = (room.copy(tmp_path / name) for name in ("one", "four", "apart"))
    one.labkit("grade", "--jobs", 1)
    four.labkit("grade", "--jobs", 4)
    with cluster(tmp_path / "elsewhere", 2) as (address, workers):
        run = subprocess.Popen(apart.command("grade", "--scheduler", address))
        wait_for(lambda: list(apart.root.glob("records/marks/*.json")) and markers(workers[0].pid))
        workers[0].kill()
        assert run.wait() == 0

    def reports(each):
        return [report_of(each.open(), each.open().lab("sbc-mlu"), student) for student in expected]

    assert one.marks() == four.marks() == apart.marks() == expected | {"s0": 100}
    assert reports(one) == reports(four) == reports(apart)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_run_that_is_killed_at_random_moments_loses_nothing(room, answer):
    expected, chance, stops = fill(room, answer), random.Random(6), 0

    def progress():
        return len(list(room.root.glob("records/marks/*.json"))) + len(list(room.root.glob("feedback/*/*/*.html")))

    while True:
        before, run = progress(), subprocess.Popen(room.command("grade", "--jobs", 1))
        wait_for(lambda: run.poll() is not None or progress() > before)  # noqa: B023
        time.sleep(chance.uniform(0, 1))
        if run.poll() is not None:
            break
        orphans = markers(run.pid)
        run.send_signal(signal.SIGKILL if stops % 3 else signal.SIGINT)
        run.wait(60)
        stops += 1
        wait_for(lambda: not any(each.is_running() and each.status() != "zombie" for each in orphans), 60)  # noqa: B023
        assert room.marks().items() <= {*expected.items(), *dict.fromkeys(expected).items()}
    assert (run.returncode, room.marks()) == (0, expected) and stops >= 3
    assert all(f"{mark} / 100" in room.feedback(student) for student, mark in expected.items())
    assert "0 marked now, 7 unchanged" in room.labkit("grade")
