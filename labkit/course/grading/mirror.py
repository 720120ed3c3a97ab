"""nbgrader's gradebook as a mirror of the ledger, in which an instructor can also write, through Formgrader.

Beside each student's row, a table of labkit's own keeps a receipt: the values that labkit last wrote, and how many
decisions it knew of. A value that differs from the receipt is the instructor's edit. A gradebook that is restored from
a backup brings its old receipts along, so its old values are not taken for edits.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy
from nbgrader import api

from labkit.course.cells import MARK_CELL
from labkit.course.course import Lab
from labkit.course.grading.decisions import WHOLE_CLASS, Value
from labkit.course.settings import CourseError

RECEIPT_VERSION = 1
_RECEIPTS = sqlalchemy.Table(
    "labkit_receipt",
    sqlalchemy.MetaData(),
    sqlalchemy.Column("assignment", sqlalchemy.String(128), primary_key=True),
    sqlalchemy.Column("student", sqlalchemy.String(128), primary_key=True),
    sqlalchemy.Column("receipt", sqlalchemy.Text),
)


@dataclass(frozen=True)
class Receipt:
    decisions: int
    values: dict[str, Value]
    answer: str = ""
    words: dict[str, str] = field(default_factory=dict)
    """With `answer`, what Formgrader was showing."""


@dataclass
class Row:
    """A student's submission, or for the whole class the assignment itself."""

    values: dict[str, Value] = field(default_factory=dict)
    """All that an instructor can set, by the key of a decision. It is empty if the gradebook has no such row."""
    automatic: dict[str, float | None] = field(default_factory=dict)
    to_review: set[str] = field(default_factory=set)
    """The cells that Formgrader shows as needing a mark."""
    timestamp: datetime | None = None
    penalty: float = 0.0
    receipt: Receipt | None = None


def points_key(cell: str) -> str:
    return "override/" if cell == MARK_CELL else f"points/{cell}"


def read_receipts(gradebook: api.Gradebook, assignment: str, student: str | None = None) -> dict[str, Any]:
    if not sqlalchemy.inspect(gradebook.engine).has_table(_RECEIPTS.name):
        return {}
    query = _RECEIPTS.select().filter_by(assignment=assignment, **({} if student is None else {"student": student}))
    receipts = {row.student: json.loads(row.receipt) for row in gradebook.db.execute(query).all()}
    if max((each.pop("version", 1) for each in receipts.values()), default=1) > RECEIPT_VERSION:
        raise CourseError("The gradebook was written by a newer labkit. Upgrade labkit.")
    return receipts


def write_receipt(gradebook: api.Gradebook, assignment: str, student: str, receipt: Any) -> None:
    """This commits, so that the receipt and the values are saved together."""
    _RECEIPTS.create(gradebook.db.connection(), checkfirst=True)
    names = {"assignment": assignment, "student": student}
    gradebook.db.execute(_RECEIPTS.delete().filter_by(**names))
    gradebook.db.execute(
        _RECEIPTS.insert().values(**names, receipt=json.dumps({"version": RECEIPT_VERSION, **receipt}))
    )
    gradebook.db.commit()


class Mirror:
    def __init__(self, gradebook: api.Gradebook, lab: Lab) -> None:
        self.gradebook, self.lab = gradebook, lab
        assignment = gradebook.find_assignment(lab.name)
        notebook, self._id = assignment.notebooks[0], assignment.id
        self.points: dict[str, float] = {c.name: c.max_score for c in [*notebook.grade_cells, *notebook.task_cells]}
        self.commented: list[str] = [cell.name for cell in [*notebook.solution_cells, *notebook.task_cells]]
        self.rows: dict[str, Row] = defaultdict(Row)
        self.rows[WHOLE_CLASS].values["due/"] = assignment.duedate and assignment.duedate.isoformat(" ")
        self.read()

    def read(self, student: str | None = None) -> None:
        """One student's row again, or everyone's. It takes three queries, however large the class."""
        submitted, notebook, grade = api.SubmittedAssignment, api.SubmittedNotebook, api.Grade

        def query(table: Any, *columns: Any) -> list[Any]:
            return (
                self.gradebook.db.query(submitted.student_id, api.BaseCell.name, *columns)
                .select_from(submitted)
                .join(notebook, notebook.assignment_id == submitted.id)
                .join(table, table.notebook_id == notebook.id)
                .join(api.BaseCell, api.BaseCell.id == table.cell_id)
                .filter(submitted.assignment_id == self._id, student is None or submitted.student_id == student)
                .all()
            )

        if student:
            self.rows.pop(student, None)
        scores = (grade.auto_score, grade.manual_score, grade.extra_credit, grade.needs_manual_grade)
        for found in query(grade, submitted.timestamp, submitted.extension, notebook.late_submission_penalty, *scores):
            row = self.rows[found.student_id]
            row.timestamp, row.penalty = found.timestamp, found.late_submission_penalty or 0.0
            row.values["extension/"] = found.extension.total_seconds() if found.extension else None
            row.values |= {points_key(found.name): found.manual_score, f"extra credit/{found.name}": found.extra_credit}
            row.automatic[found.name] = found.auto_score
            row.to_review |= {found.name} if found.needs_manual_grade else set()
        for found in query(api.Comment, api.Comment.manual_comment):
            self.rows[found.student_id].values[f"comment/{found.name}"] = found.manual_comment or None
        for name, fields in read_receipts(self.gradebook, self.lab.name, student).items():
            self.rows[name].receipt = Receipt(**fields)

    def write(self, student: str, row: Row) -> None:
        if row == self.rows[student] or row.receipt is None:
            return
        values: dict[str, Any] = row.values
        if student == WHOLE_CLASS:
            due = values["due/"]
            self.gradebook.find_assignment(self.lab.name).duedate = due and datetime.fromisoformat(due)
        elif values:
            submission = self._submission(student)
            submission.timestamp = row.timestamp
            submission.extension = values["extension/"] and timedelta(seconds=values["extension/"])
            [notebook] = submission.notebooks
            notebook.late_submission_penalty = row.penalty or None
            for grade in notebook.grades:
                grade.auto_score, grade.manual_score = row.automatic[grade.name], values[points_key(grade.name)]
                grade.extra_credit = values[f"extra credit/{grade.name}"]
                grade.needs_manual_grade = grade.name in row.to_review
            for comment in notebook.comments:
                comment.manual_comment = values[f"comment/{comment.name}"]
        write_receipt(self.gradebook, self.lab.name, student, asdict(row.receipt))
        self.rows[student] = row

    def _submission(self, student: str) -> Any:
        """nbgrader's own way to add one commits early, and prints a traceback if the disk is full."""
        db = self.gradebook.db
        if found := db.query(api.SubmittedAssignment).filter_by(assignment_id=self._id, student_id=student).first():
            return found
        [source] = self.gradebook.find_assignment(self.lab.name).notebooks
        notebook = api.SubmittedNotebook(
            notebook_id=source.id,
            grades=[api.Grade(cell_id=cell.id) for cell in [*source.grade_cells, *source.task_cells]],
            comments=[api.Comment(cell_id=cell.id) for cell in [*source.solution_cells, *source.task_cells]],
        )
        db.merge(api.Student(id=student))
        db.add(submission := api.SubmittedAssignment(assignment_id=self._id, student_id=student, notebooks=[notebook]))
        db.flush()
        db.expire_all()
        return submission
