"""A course that the release made and graded: record.py tells who handed in what."""

import csv
import io
import os
import zipfile

import pytest
from typer.testing import CliRunner

from labkit.cli import app


@pytest.fixture
def copied(unpack):
    return unpack("course")


@pytest.fixture
def in_place(copied, recorded):
    """The folder as the release left it, down to the time of each file."""
    for name, time in recorded("course")["modified"].items():
        os.utime(copied / name, ns=(time, time))
    return copied


def run(verb, course, *words):
    done = CliRunner().invoke(app, ["course", verb, str(course), *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def assert_same_exports(course, exports, scratch):
    """Every released column holds what it held. An export may have gained columns."""
    for kind, text in exports.items():
        run("export", course, scratch / "marks.csv", "--format", kind)
        released = list(csv.DictReader(io.StringIO(text)))
        present = csv.DictReader(io.StringIO((scratch / "marks.csv").read_text(encoding="utf-8-sig")))
        assert [{column: row.get(column) for column in released[0]} for row in present] == released, kind


@pytest.mark.parametrize("folder", ["in_place", "copied"])
def test_it_exports_the_same_marks(folder, request, recorded, tmp_path):
    assert_same_exports(request.getfixturevalue(folder), recorded("course")["exports"], tmp_path)


def test_its_feedback_gives_the_instructors_words(in_place, tmp_path):
    run("feedback", in_place, "sbc-mlu", tmp_path / "pages.zip")
    with zipfile.ZipFile(tmp_path / "pages.zip") as pages:
        assert b"Count the bytes too." in pages.read("student01_sbc-mlu.html")
        assert b"Shown in person." in pages.read("student02_sbc-mlu.html")


@pytest.mark.slow
def test_a_regrade_needs_no_new_pins_and_changes_no_mark(in_place, recorded, tmp_path):
    attempts = {path: path.read_bytes() for path in in_place.glob("attempts/**/*.ipynb")}
    run("grade", in_place, "--force", "--jobs", 1)
    assert_same_exports(in_place, recorded("course")["exports"], tmp_path)
    assert len(attempts) == 6 and all(path.read_bytes() == content for path, content in attempts.items())
    assert "The computer was being repaired." in run("explain", in_place, "sbc-mlu", "student03")
