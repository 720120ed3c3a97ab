"""What a lab's test cell calls, in a student's notebook and under ``nbgrader autograde`` alike."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from labkit import marking
from labkit.compiler.cells import Cell
from labkit.course.saved_copy import warning_about_saved_copy
from labkit.errors import LabkitError

SUBMISSION_VARIABLE = "LABKIT_SUBMISSION"
"""Names the file in which the grader hands a Submission to the test cell."""

REPORT_TYPE = "application/vnd.labkit.report+json"
"""The output type under which a marked notebook keeps its report."""

FULL_MARKS = 100


@dataclass(frozen=True)
class Submission:
    """One student's code, as text, and the terms on which the course marks it."""

    cells: tuple[Cell, ...]
    seed: str
    rubric: str
    edition: str
    points: float
    """What the test cell is worth in the gradebook."""

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="ascii")

    @classmethod
    def read(cls, path: Path) -> Submission:
        fields = json.loads(path.read_text(encoding="ascii"))
        return cls(**{**fields, "cells": tuple(Cell(**cell) for cell in fields["cells"])})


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
        elif os.environ.get("NBGRADER_EXECUTION") == "autograde":
            raise LabkitError(
                "nbgrader ran this notebook without labkit's preprocessors, so the student's Python has run and no "
                "mark can be trusted. The course's nbgrader_config.py must end by calling labkit's configure(c)."
            )

    def mark(self) -> float:
        """Show the report and return the mark.

        nbgrader gives full marks for a NumPy float, a negative number or no value, so this is a plain float in range.
        """
        from IPython.display import display

        if given := self._submission:
            report = marking.mark(
                self.assignment, given.cells, edition=given.edition, rubric=given.rubric, seed=given.seed
            )
        else:
            report = marking.check(self.assignment)
        self.report = report
        shown = {"text/plain": report.to_text(), "text/html": report.to_html(), REPORT_TYPE: report.to_dict()}
        display(shown, raw=True)
        if not given and (warning := warning_about_saved_copy()):
            print(warning)
        points = given.points if given else FULL_MARKS
        return float(min(max(report.score * points / FULL_MARKS, 0), points))
