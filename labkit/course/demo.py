"""The sample class, taken through a course folder of its own with the same steps as a real one."""

from __future__ import annotations

import csv
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from nbgrader import utils

from labkit.course import folder, lessons
from labkit.course.course import CONFIG_FILE, REPORTS, Course, checked_path
from labkit.course.grading.attempts import ATTEMPTS
from labkit.course.grading.results import report_of, results
from labkit.course.grading.terms import PINS_FILE, RUBRICS
from labkit.course.intake.collect import collect
from labkit.course.intake.roster import enrol
from labkit.course.intake.roster_file import read_roster
from labkit.course.records import RECORDS
from labkit.course.release import release
from labkit.course.sample_class import SampleSubmission, sample_class
from labkit.course.settings import SEED_FILE, SETTINGS_FILE, CourseError, Settings
from labkit.marking import Report

OWNERSHIP_FILE = "labkit-demo.txt"
_OWNERSHIP_NOTE = "`labkit demo` made this course, and makes it afresh each time it runs. Keep no work of yours here.\n"
_HARMLESS = (".DS_Store", "Thumbs.db", ".ipynb_checkpoints", "__pycache__")
_OWN_FILES = (OWNERSHIP_FILE, SEED_FILE, SETTINGS_FILE, PINS_FILE, CONFIG_FILE, ".gitignore", "gradebook.db")


@dataclass(frozen=True)
class Result:
    submission: SampleSubmission
    score: float
    """As nbgrader's gradebook has it."""
    report: Report
    feedback: Path


class Demo:
    """The steps of the demonstration, to be taken in the order in which they stand here."""

    def __init__(self, place: str | Path, only: str | None = None) -> None:
        self.root = checked_path(place)
        self.sample = sample_class()
        self._require_own_folder()
        self.submissions = [each for each in self.sample.submissions if only in (None, each.assignment)]
        self.assignments = list(dict.fromkeys(each.assignment for each in self.submissions))
        if not self.assignments:
            raise CourseError(f"There is no lab {only!r}. The choices are {', '.join(folder.available_labs())}.")

    def make_course(self) -> Course:
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / OWNERSHIP_FILE).write_text(_OWNERSHIP_NOTE, encoding="ascii")
        for entry in self.root.iterdir():
            if entry.name != OWNERSHIP_FILE:
                (utils.rmtree if entry.is_dir() else utils.remove)(str(entry))
        return folder.fill_course(self.root, self.assignments, Settings(self.sample.rubric))

    def release_and_collect(self, course: Course) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            table, download = Path(scratch, "roster.csv"), Path(scratch, "submissions.zip")
            with table.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([["id"], *([each.student] for each in self.submissions)])
            enrol(course, read_roster(table))
            for assignment in self.assignments:
                release(course, assignment)
                with zipfile.ZipFile(download, "w") as archive:
                    for each in (each for each in self.submissions if each.assignment == assignment):
                        archive.writestr(f"{each.student}_{assignment}.ipynb", lessons.notebook_text(each.notebook()))
                collect(course, course.lab(assignment), download)

    def results(self, course: Course, assignment: str) -> list[Result]:
        lab, marks = course.lab(assignment), results(course, assignment)
        return [
            Result(each, marks[each.student].mark or 0, report, course.file("feedback", lab, each.student))
            for each in self.submissions
            if each.assignment == assignment and (report := report_of(course, lab, each.student))
        ]

    def _require_own_folder(self) -> None:
        """The demo deletes what it finds, so it must find nothing but what it wrote last time."""
        if not self.root.exists() or (self.root.is_dir() and not any(self.root.iterdir())):
            return
        advice = "name a new folder: labkit demo DIR"
        if not (self.root / OWNERSHIP_FILE).is_file():
            raise CourseError(f"{self.root} already exists, and the demo did not make it. Please {advice}")
        for path in self.root.rglob("*"):
            if path.is_symlink() or not (path.is_dir() or self._is_own(path.relative_to(self.root).parts)):
                raise CourseError(f"The demo did not write {path}, and will not delete it. Move it away, or {advice}")

    def _is_own(self, parts: tuple[str, ...]) -> bool:
        if any(part in _HARMLESS for part in parts) or parts[0] in (RECORDS, REPORTS) or parts[-1].endswith(".part"):
            return True
        if len(parts) == 1:
            return parts[0].removesuffix("-journal") in _OWN_FILES
        labs = {each.assignment for each in self.sample.submissions}
        if parts[0] in ("source", "release", RUBRICS):
            return parts[1] in labs and parts[2:] in [(f"{parts[1]}.ipynb",), ("textbook.toml",), ("strict.toml",)]
        ours = parts[1:3] in {(each.student, each.assignment) for each in self.sample.submissions}
        stages = (ATTEMPTS, "submitted", "autograded", "feedback")
        return ours and parts[0] in stages and Path(parts[-1]).stem in (parts[2], "attempts", "attempt")
