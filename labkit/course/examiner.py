"""What a lab's test cell calls, in a student's notebook and under ``nbgrader autograde`` alike."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit import marking
from labkit.course.cells import MARK_CELL, grade_id
from labkit.course.environment import NBGRADER_STAGE
from labkit.course.grading.terms import Job, Marked
from labkit.course.saved_copy import warning_about_saved_copy
from labkit.course.settings import CourseError
from labkit.errors import LabkitError
from labkit.marking.rubric import FULL_MARKS

SUBMISSION_VARIABLE = "LABKIT_SUBMISSION"
"""Names the file in which the grader hands a Submission to the test cell."""

REPORT_TYPE = "application/vnd.labkit.report+json"
PICTURE_TYPE = "application/vnd.labkit.picture+json"
"""The output types under which a marked notebook keeps its report, and the view for its feedback page."""


@dataclass(frozen=True)
class Submission:
    """One student's answer to be marked, or its marking if a worker has done that already."""

    work: Job | Marked
    points: float
    """What the test cell is worth in the gradebook."""

    def write(self, path: Path) -> None:
        path.write_text(json.dumps({"work": self.work.to_dict(), "points": self.points}), encoding="ascii")

    @classmethod
    def read(cls, path: Path) -> Submission:
        fields = json.loads(path.read_text(encoding="ascii"))
        kind = Job if "cells" in fields["work"] else Marked
        return cls(kind.from_dict(fields["work"]), fields["points"])


def output_data(marked: Marked) -> dict[str, Any]:
    """What the mark cell displays."""
    report = marked.report
    data = {"text/plain": report.to_text(), "text/html": report.to_html(), REPORT_TYPE: report.to_dict()}
    return json.loads(json.dumps(data)) | ({PICTURE_TYPE: {"html": marked.picture}} if marked.picture else {})


def points_for(report: marking.Report, points: float) -> float:
    """nbgrader gives full marks for a NumPy float, a negative number or no value, so this is a plain float in range."""
    return float(min(max(report.score * points / FULL_MARKS, 0), points))


def marked_in(notebook: Mapping[str, Any]) -> Marked:
    """What the mark cell left in an autograded notebook."""
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []) if grade_id(cell) == MARK_CELL else []:
            if REPORT_TYPE in (data := output.get("data", {})):
                return Marked(marking.Report.from_dict(data[REPORT_TYPE]), data.get(PICTURE_TYPE, {}).get("html", ""))
    raise CourseError("This notebook holds no labkit report. Run nbgrader autograde with --force first.")


class Examiner:
    """Marks a notebook's answer, and gives the mark in the one form that nbgrader reads rightly."""

    def __init__(self, assignment: str) -> None:
        self.assignment = assignment
        self.report: marking.Report | None = None
        """The report behind the last mark."""
        self._submission: Submission | None = None

    def use_hidden_cases(self) -> None:
        """Under ``nbgrader autograde``, mark the submitted file on the course's seed. Elsewhere, change nothing."""
        if SUBMISSION_VARIABLE in os.environ:
            self._submission = Submission.read(Path(os.environ[SUBMISSION_VARIABLE]))
        elif os.environ.get(NBGRADER_STAGE) == "autograde":
            raise LabkitError(
                "nbgrader ran this notebook without labkit's preprocessors, so the student's Python has run and no "
                "mark can be trusted. The course's nbgrader_config.py must end by calling labkit's configure(c)."
            )

    def mark(self) -> float:
        """Show the report and return the mark."""
        from IPython.display import display

        given = self._submission
        work = given.work if given else Marked(marking.check(self.assignment), "")
        marked = work.run() if isinstance(work, Job) else work
        self.report = marked.report
        display(output_data(marked), raw=True)
        if not given and (warning := warning_about_saved_copy(self.assignment)):
            print(warning)
        if os.environ.get(NBGRADER_STAGE) == "validate" and marked.report.score < FULL_MARKS:
            # Validate shows a cell's stderr, and none of its other outputs.
            print(f"You can hand this in as it is.\n{marked.report.to_text()}", file=sys.stderr)
        return points_for(marked.report, given.points if given else FULL_MARKS)
