import os
import shutil
import subprocess
import sys

import nbformat
import pytest

from labkit.course.folder import create_course, open_gradebook


class Course:
    """A course folder, driven by nbgrader's real commands."""

    def __init__(self, root):
        self.root = create_course(root)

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

    def path(self, stage, student, assignment="sbc-mlu", suffix=".ipynb"):
        return self.root / stage / student / assignment / f"{assignment}{suffix}"

    def submit(self, student, notebook, assignment="sbc-mlu"):
        path = self.path("submitted", student, assignment)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(notebook if isinstance(notebook, bytes) else nbformat.writes(notebook).encode())
        return path

    def gradebook(self):
        return open_gradebook(self.root)

    def auto_score(self, student, cell="labkit-mark", assignment="sbc-mlu"):
        with self.gradebook() as gradebook:
            return gradebook.find_grade(cell, assignment, assignment, student).auto_score

    def feedback(self, student, assignment="sbc-mlu"):
        return self.path("feedback", student, assignment, ".html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """A new course with the lab released, in a path that has spaces and Chinese characters."""
    made = Course(tmp_path_factory.mktemp("course") / "智能 计算系统")
    made.nbgrader("generate_assignment", "sbc-mlu")
    return made


@pytest.fixture
def page():
    """A page in real Chromium."""
    programs = ("chromium", "chromium-browser", "google-chrome", "chrome")
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page()
        browser.close()
