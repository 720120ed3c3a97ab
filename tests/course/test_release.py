"""What students are given."""

import io
import json
import subprocess
import sys
import zipfile

import pytest

from labkit.course import folder
from labkit.course.settings import CourseError, read_seed
from labkit.paths import course_files


def contents(data):
    """Every file in a zip, and in the wheel inside it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return files | next((contents(body) for name, body in files.items() if name.endswith(".whl")), {})


def test_a_bundle_holds_the_labs_and_a_labkit_but_no_secret(room, tmp_path):
    room.labkit("release", "sbc-mlu", "--bundle", tmp_path / "students.zip")
    files = contents((tmp_path / "students.zip").read_bytes())
    assert files["labs/sbc-mlu/sbc-mlu.ipynb"] == (room.root / "release/sbc-mlu/sbc-mlu.ipynb").read_bytes()
    assert "labs/intro-mlu/intro-mlu.ipynb" in files and "labkit/bang.py" in files
    assert not any("solutions" in name or "nms-mlu.ipynb" in name for name in files)
    everything = b"\n".join(files.values())
    assert read_seed(room.root).encode() not in everything
    assert not any(b"use_hidden_cases" in body for name, body in files.items() if name.endswith(".ipynb"))
    for path in course_files("solutions").glob("ladder/*/100.py"):
        kernel = path.read_text(encoding="utf-8").partition("OPERATOR")[0]
        lines = [line.strip() for line in kernel.splitlines() if line.startswith("    ") and len(line.strip()) > 30]
        found = [line for line in lines if json.dumps(line)[1:-1].encode() in everything]
        assert len(found) < len(lines) / 2, path


@pytest.mark.slow
def test_the_bundles_labkit_installs_and_marks_but_makes_no_course(room, tmp_path):
    room.labkit("release", "sbc-mlu", "--bundle", tmp_path / "students.zip")
    with zipfile.ZipFile(tmp_path / "students.zip") as bundle:
        bundle.extractall(home := tmp_path / "home")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    [python] = (tmp_path / "venv").glob("*/python" + ".exe" * (sys.platform == "win32"))
    install = ["install", "--no-deps", "--no-index", "--target", tmp_path / "site", *home.glob("*.whl")]
    subprocess.run([python, "-m", "pip", *install], check=True)

    def labkit(*words):
        program = f"import sys; sys.path.insert(0, {str(tmp_path / 'site')!r}); import labkit.cli; labkit.cli.main()"
        return subprocess.run([sys.executable, "-c", program, *words], cwd=home, capture_output=True, text=True)

    check = next(line for line in (home / "README.txt").read_text().splitlines() if "labkit check" in line)
    assert "sbc-mlu: 0 / 100" in labkit(*check.split()[1:]).stdout
    assert "student's copy" in labkit("course", "init", "mine").stderr
    assert labkit("doctor").returncode == 0


def test_a_bundle_can_hold_the_real_data(room, tmp_path, monkeypatch):
    from labkit import data
    from labkit.data.registry import File

    tiny = data.Dataset("tiny", "", "", "", "tiny", (File("tiny/weights.bin", "", 2, ""),))
    monkeypatch.setattr(data, "datasets", lambda: [tiny])
    monkeypatch.setattr("labkit.data.store.find", lambda name: tiny)
    monkeypatch.setenv("LABKIT_DATA", str(tmp_path))
    words = ("release", "sbc-mlu", "--bundle", tmp_path / "students.zip", "--with-data")
    with pytest.raises(data.MissingDataError, match="labkit data fetch tiny"):
        room.labkit(*words)
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/weights.bin").write_bytes(b"42")
    room.labkit(*words)
    assert contents((tmp_path / "students.zip").read_bytes())["data/tiny/weights.bin"] == b"42"


@pytest.mark.parametrize("secret", ["solution", "seed"])
def test_a_secret_beside_the_notebook_stops_the_release(room, secret):
    original = (
        course_files("solutions") / "sbc-mlu/sbc-mlu.py" if secret == "solution" else room.root / "secret-seed.txt"
    )
    (room.root / "source/sbc-mlu/notes.txt").write_bytes(original.read_bytes())
    with pytest.raises(CourseError, match=f"notes.txt holds .* {secret}"):
        room.labkit("release", "sbc-mlu")
    assert [path.name for path in (room.root / "release/sbc-mlu").iterdir()] == ["sbc-mlu.ipynb"]  # the last release


def test_an_assignment_that_formgrader_has_only_dated_is_not_released(room):
    with room.gradebook() as gradebook:
        gradebook.add_assignment("nms-mlu", duedate="2027-03-01 12:00:00 UTC")
    with pytest.raises(CourseError, match="nms-mlu has not been released"):
        room.labkit("grade", "nms-mlu")


def test_a_resit_has_no_weight_in_the_totals(room, tmp_path):
    (room.root / "source/resit").mkdir()
    (room.root / "source/resit/resit.ipynb").write_bytes((room.root / "source/sbc-mlu/sbc-mlu.ipynb").read_bytes())
    room.labkit("release", "resit")
    room.labkit("export", tmp_path / "totals.csv", "--format", "totals")
    assert (tmp_path / "totals.csv").read_text(encoding="utf-8-sig").startswith("student_id,name,sbc-mlu (x 1),total")


def test_a_lab_that_the_course_lacks_is_added_when_it_is_released(tmp_path, room):
    course = folder.fill_course(tmp_path / "empty", [], folder.Settings())
    room.root = course.root
    with pytest.raises(CourseError, match=r"The choices are .*sbc-mlu"):
        room.labkit("release", "sbc")
    room.labkit("release", "sbc-mlu")
    assert [lab.task for lab in course.labs()] == ["sbc-mlu"]
    assert (course.root / "rubrics/sbc-mlu/strict.toml").is_file()


def test_a_refused_release_leaves_no_trace(qbn, tmp_path, monkeypatch):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refuse(*_):
        raise CourseError("The exchange refused.")

    qbn.configure(f"c.Exchange.root = {str(tmp_path / 'exchange')!r}")
    monkeypatch.setattr("labkit.course.intake.exchange.release", refuse)
    before = files()
    for lab in ("energy", "qbn"):  # one that the course lacks, and one that it has released
        with pytest.raises(CourseError, match="refused"):
            qbn.labkit("release", lab, "--due", "2027-03-01", "--bundle", tmp_path / "new/students.zip")
        assert files() == before


@pytest.mark.parametrize("place", [".", "a/b"])
def test_a_failed_init_leaves_no_trace(tmp_path, monkeypatch, place):
    monkeypatch.setattr(folder.lessons, "source_notebook", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        folder.create_course(tmp_path / place, ["qbn"])
    assert list(tmp_path.iterdir()) == []
