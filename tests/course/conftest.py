import io
import os
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from nbformat import v4
from typer.testing import CliRunner

from labkit.cli import app
from labkit.course.course import Course
from labkit.course.folder import create_course
from labkit.course.grading import workers
from labkit.course.grading.results import results
from labkit.course.release import release
from labkit.course.sample_class import SampleSubmission
from labkit.errors import LabkitError


class Classroom:
    """A course folder, driven by labkit's commands and by nbgrader's real ones."""

    def __init__(self, root):
        self.root = root

    def open(self):
        return Course(self.root)

    def labkit(self, verb, *words, status=0):
        """``labkit course VERB DIR ...`` in this process. An error that is meant for the user is raised."""
        done = CliRunner().invoke(app, ["course", verb, str(self.root), *map(str, words)])
        if isinstance(done.exception, LabkitError):
            raise done.exception
        assert done.exit_code == status and isinstance(done.exception, SystemExit | None), done.output or done.exception
        return done.output

    def command(self, verb, *words):
        """The same, for a process of its own."""
        return [sys.executable, "-m", "labkit", "course", verb, str(self.root), *map(str, words)]

    def nbgrader(self, *words, succeeds=True):
        done = subprocess.run(
            [sys.executable, "-m", "nbgrader", *words],
            cwd=self.root,
            env={**os.environ, "PYTHONIOENCODING": "utf-8"},
            capture_output=True,
            encoding="utf-8",
        )
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stderr

    def enrol(self, *rows, heading="id"):
        table = self.root.parent / "roster.csv"
        table.write_text("\n".join([heading, *rows]), encoding="utf-8")
        return self.labkit("roster", table)

    def collect(self, files, *words):
        """Collect a zip of these files."""
        download = self.root.parent / "submissions.zip"
        download.write_bytes(self.zipped(files))
        return self.labkit("collect", "sbc-mlu", download, *words)

    @staticmethod
    def zipped(files):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content if isinstance(content, bytes | str) else nbformat.writes(content))
        return packed.getvalue()

    def edit(self, name, old, new):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new), encoding="utf-8")

    def configure(self, lines):
        self.edit("nbgrader_config.py", "# Keep these", f"{lines}\n# Keep these")

    def path(self, stage, student, assignment="sbc-mlu", suffix=".ipynb"):
        return self.root / stage / student / assignment / f"{assignment}{suffix}"

    def submit(self, student, notebook, assignment="sbc-mlu"):
        path = self.path("submitted", student, assignment)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(notebook if isinstance(notebook, bytes) else nbformat.writes(notebook).encode())
        return path

    def gradebook(self):
        from nbgrader.api import Gradebook

        return Gradebook(f"sqlite:///{self.root / 'gradebook.db'}", "labkit")

    def auto_score(self, student, cell="labkit-mark", assignment="sbc-mlu"):
        with self.gradebook() as gradebook:
            return gradebook.find_grade(cell, assignment, assignment, student).auto_score

    def marks(self):
        return {student: result.mark for student, result in results(self.open(), "sbc-mlu").items()}

    def feedback(self, student, assignment="sbc-mlu"):
        return self.path("feedback", student, assignment, ".html").read_text(encoding="utf-8")

    def copy(self, place):
        return Classroom(shutil.copytree(self.root, place / "智能 计算系统"))


@pytest.fixture(scope="session")
def new_course(tmp_path_factory):
    """A course with one lab released, to be copied and not changed."""
    made = create_course(tmp_path_factory.mktemp("new") / "course", ["sbc-mlu"])
    release(made, "sbc-mlu")
    return Classroom(made.root)


@pytest.fixture(scope="module")
def course(new_course, tmp_path_factory):
    """One for all of a file's tests, in a path that has spaces and Chinese characters."""
    return new_course.copy(tmp_path_factory.mktemp("course"))


@pytest.fixture
def room(new_course, tmp_path):
    """One for a single test."""
    return new_course.copy(tmp_path)


@pytest.fixture(scope="session")
def answer():
    """The released notebook with a ladder answer typed in. A quick one has no graph edit, so it gets at most 60."""

    def answer(ladder=90, right=None, wrong=None, quick=True, prose=()):
        mistake = right and {"right": right, "wrong": wrong}
        notebook = SampleSubmission("", "sbc-mlu", "", ladder, mistake, prose).notebook()
        if quick and ladder:
            notebook.cells.append(v4.new_code_cell("GRAPH_EDIT = {}"))
        return notebook

    return answer


@pytest.fixture(scope="session")
def _known_results():
    return {}


@pytest.fixture
def marked_here(monkeypatch, _known_results):
    """Marks in this process, and each answer only once in all, to save time. It lists the jobs that were asked for."""
    asked = []

    def mark(self, jobs):
        for job, _ in jobs:
            asked.append(job)
            try:
                _known_results[job.key] = _known_results.get(job.key) or job.run()
                yield workers.JobResult(job.key, _known_results[job.key])
            except LabkitError as error:
                yield workers.JobResult(job.key, None, str(error))

    monkeypatch.setattr(workers.Workers, "mark", mark)
    return asked


@pytest.fixture
def page():
    """A page in real Chromium, which can reach only the test's own servers."""
    programs = ("chromium", "chromium-browser", "google-chrome", "chrome")
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[offline])
        yield browser.new_page()
        browser.close()


@pytest.fixture(scope="session")
def _new_qbn_course(tmp_path_factory):
    made = Classroom(create_course(tmp_path_factory.mktemp("qbn") / "course", ["qbn"]).root)
    made.configure("c.LateSubmissionPlugin.penalty_method = 'zero'")
    made.enrol("s1", "s2", "s3")
    made.labkit("release", "qbn", "--due", "2027-03-14 18:00 UTC")
    return made


@pytest.fixture
def qbn(_new_qbn_course, tmp_path, marked_here):
    """Three students, the lab that is quickest to mark, and no points for late work."""
    return _new_qbn_course.copy(tmp_path)
