"""Marks the sample class in a course folder of its own, with nbgrader's own commands."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbgrader import utils

from labkit.course import folder, lessons
from labkit.course.cells import MARK_CELL
from labkit.course.environment import child_environment
from labkit.course.feedback import report_of
from labkit.course.sample_class import SampleSubmission, sample_class
from labkit.course.settings import SEED_FILE, SETTINGS_FILE, CourseError
from labkit.marking import Report

OWNERSHIP_FILE = "labkit-demo.txt"
_OWNERSHIP_NOTE = "`labkit demo` made this course, and makes it afresh each time it runs. Keep no work of yours here.\n"
_HARMLESS = (".DS_Store", "Thumbs.db", ".ipynb_checkpoints", "__pycache__")
MOST_WORKERS = 2


@dataclass(frozen=True)
class Result:
    submission: SampleSubmission
    score: float
    """As nbgrader's gradebook has it."""
    report: Report
    feedback: Path


class Demo:
    """The steps of the demonstration, to be taken in the order in which they stand here."""

    def __init__(self, place: str | Path) -> None:
        self.course = folder.checked_path(place)
        self.sample = sample_class()
        self.assignments = sorted({submission.assignment for submission in self.sample.submissions})
        self._require_own_folder()

    def make_course(self) -> None:
        self.course.mkdir(parents=True, exist_ok=True)
        (self.course / OWNERSHIP_FILE).write_text(_OWNERSHIP_NOTE, encoding="ascii")
        for entry in self.course.iterdir():
            if entry.name != OWNERSHIP_FILE:
                (utils.rmtree if entry.is_dir() else utils.remove)(str(entry))
        folder.fill_course(self.course)
        settings = self.course / SETTINGS_FILE
        text = settings.read_text(encoding="utf-8").replace('rubric = "textbook"', f'rubric = "{self.sample.rubric}"')
        settings.write_text(text, encoding="utf-8")

    def release_and_collect(self) -> None:
        for assignment in self.assignments:
            self._nbgrader("generate_assignment", assignment)
        for submission in self.sample.submissions:
            path = self._file("submitted", submission, ".ipynb")
            path.parent.mkdir(parents=True)
            path.write_text(lessons.notebook_text(submission.notebook()), encoding="utf-8")

    def autograde(self) -> Iterator[SampleSubmission]:
        """Yields each submission when it has its mark."""
        pool = ThreadPoolExecutor(min(MOST_WORKERS, os.cpu_count() or 1))
        try:
            jobs = {
                pool.submit(self._nbgrader, "autograde", each.assignment, f"--student={each.student}"): each
                for each in self.sample.submissions
            }
            for job in as_completed(jobs):
                job.result()
                yield jobs[job]
        finally:
            pool.shutdown(cancel_futures=True)

    def write_feedback(self) -> None:
        for assignment in self.assignments:
            self._nbgrader("generate_feedback", assignment)

    def results(self) -> list[Result]:
        with folder.open_gradebook(self.course) as gradebook:
            return [
                Result(
                    each,
                    gradebook.find_grade(MARK_CELL, each.assignment, each.assignment, each.student).score,
                    report_of(nbformat.read(self._file("autograded", each, ".ipynb"), as_version=4)),
                    self._file("feedback", each, ".html"),
                )
                for each in self.sample.submissions
            ]

    def _file(self, stage: str, submission: SampleSubmission, suffix: str) -> Path:
        return self.course / stage / submission.student / submission.assignment / f"{submission.assignment}{suffix}"

    def _nbgrader(self, *words: str) -> None:
        done = subprocess.run(
            [sys.executable, "-m", "nbgrader", *words],
            cwd=self.course,
            env={**child_environment(), "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            raise CourseError(f"{done.stderr[-4000:]}\n`nbgrader {' '.join(words)}` failed. Try `labkit doctor`.")

    def _require_own_folder(self) -> None:
        """The demo deletes what it finds, so it must find nothing but what it wrote last time."""
        if not self.course.exists() or (self.course.is_dir() and not any(self.course.iterdir())):
            return
        advice = "name a new folder: labkit demo DIR"
        if not (self.course / OWNERSHIP_FILE).is_file():
            raise CourseError(f"{self.course} already exists, and the demo did not make it. Please {advice}")
        ours = self._own_files()
        for path in self.course.rglob("*"):
            harmless = any(part in _HARMLESS for part in path.relative_to(self.course).parts)
            if path.is_symlink() or not (path.is_dir() or path in ours or harmless):
                raise CourseError(f"The demo did not write {path}, and will not delete it. Move it away, or {advice}")

    def _own_files(self) -> set[Path]:
        names = [OWNERSHIP_FILE, SEED_FILE, SETTINGS_FILE, ".gitignore", "nbgrader_config.py"]
        names += ["gradebook.db", "gradebook.db-journal"]
        names += [f"{stage}/{name}/{name}.ipynb" for stage in ("source", "release") for name in lessons.lesson_names()]
        stages = (("submitted", ".ipynb"), ("autograded", ".ipynb"), ("feedback", ".html"))
        marked = {self._file(stage, each, suffix) for stage, suffix in stages for each in self.sample.submissions}
        return marked | {self.course / name for name in names}
