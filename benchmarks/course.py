"""The time and memory of marking a class with ``labkit course``, from a zip to the gradebook and feedback pages.

python benchmarks/course.py [--students 200] [--jobs 2] [--lab sbc-mlu ...] [--scaling] [--beside CHECKOUT]

The class is generated. Its notebooks take turns at the lab's ladder answers, and no two have the same text, so
none is spared by another's result. The model caches start empty; the engines' native code is compiled already.
--beside then runs the same benchmark of another checkout, such as the last release.
--scaling first marks a class of a tenth of the size. Exits with 1 if a mark is not the ladder's, if a worker takes
over 2 GB, if 200 submissions of sbc-mlu take over 15 minutes, or if ten times the class takes over 11 times as long.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import nbformat
import psutil

from labkit.course.course import Course
from labkit.course.folder import available_labs
from labkit.course.grading.results import results
from labkit.course.sample_class import SampleSubmission
from labkit.paths import course_files

MOST_SECONDS, MOST_BYTES, MOST_GROWTH = 15 * 60, 2e9, 11


def labkit(*words):
    """Wall-clock seconds, CPU seconds with those of its workers, and the largest worker's peak resident bytes."""
    started, cpu, peak = time.perf_counter(), {}, 0
    process = psutil.Popen([sys.executable, "-m", "labkit", "course", *map(str, words)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            cpu[process.pid] = sum(process.cpu_times()[:2])
            for worker in process.children():
                cpu[worker.pid], peak = sum(worker.cpu_times()[:2]), max(peak, worker.memory_info().rss)
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"labkit course {words[0]} failed")
    return time.perf_counter() - started, sum(cpu.values()), peak


def write_class(lab, count, folder):
    rungs = sorted((int(path.stem) for path in course_files("solutions").glob(f"ladder/{lab}/*.py")), reverse=True)
    marks = {f"student{number + 1:04}": rungs[number % len(rungs)] for number in range(count)}
    (folder / "roster.csv").write_text("\n".join(["id", *marks]))
    with zipfile.ZipFile(folder / "class.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for student, points in marks.items():
            notebook = SampleSubmission(student, lab, "", points, prose=[f"The words of {student}."]).notebook()
            notebook.cells.append(nbformat.v4.new_code_cell(f"AUTHOR = {student!r}"))
            archive.writestr(f"{student}_{lab}.ipynb", nbformat.writes(notebook))
    return marks


def measure(lab, count, jobs):
    with tempfile.TemporaryDirectory() as scratch:
        folder, course = Path(scratch), Path(scratch, "course")
        os.environ["LABKIT_CACHE"] = str(folder / "cache")
        wanted = write_class(lab, count, folder)
        labkit("init", course, "--lab", lab, "--rubric", "strict")
        labkit("roster", course, folder / "roster.csv")
        labkit("release", course, lab)
        collecting = labkit("collect", course, lab, folder / "class.zip")
        grading = labkit("grade", course, "--jobs", jobs)
        again = labkit("grade", course, "--jobs", jobs)[0]
        right = sum(result.mark == wanted[student] for student, result in results(Course(course), lab).items())
    seconds, cpu, peak = collecting[0] + grading[0], collecting[1] + grading[1], grading[2]
    times = f"{seconds:>9.0f}{cpu:>8.0f}{cpu / count:>12.1f}"
    print(f"{lab:<11}{count:>7}{right:>7}{times}{peak / 1e9:>11.2f}{again:>13.1f}", flush=True)
    return seconds, right == count and peak <= MOST_BYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--students", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--lab", nargs="+", default=["sbc-mlu"], choices=[*available_labs(), "all"])
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    good = True
    print("lab       students  right   wall s   CPU s  CPU s each  worker GB  second run s", flush=True)
    for lab in available_labs() if "all" in arguments.lab else arguments.lab:
        tenth = measure(lab, max(arguments.students // 10, 1), arguments.jobs)[0] if arguments.scaling else None
        seconds, sound = measure(lab, arguments.students, arguments.jobs)
        good &= sound and (lab != "sbc-mlu" or arguments.students > 200 or seconds <= MOST_SECONDS)
        if tenth:
            print(f"Ten times the class took {seconds / tenth:.1f} times as long.")
            good &= seconds <= MOST_GROWTH * tenth
    if other := arguments.beside and arguments.beside.resolve():
        print(f"\nWith {other}:", flush=True)
        words = ["--students", arguments.students, "--jobs", arguments.jobs, "--lab", *arguments.lab]
        path = os.pathsep.join(filter(None, [str(other), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "benchmarks/course.py", *map(str, words)]
        subprocess.run(command, cwd=other, env={**os.environ, "PYTHONPATH": path}, check=True)
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
