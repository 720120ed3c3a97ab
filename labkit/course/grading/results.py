"""What nbgrader's gradebook holds. For an ordinary assignment that is the only record."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from nbgrader import api

from labkit.course.cells import MARK_CELL
from labkit.course.course import Course, Lab
from labkit.course.grading.attempts import Attempts
from labkit.course.grading.given import given_mark
from labkit.course.grading.ledger import Ledger
from labkit.marking import Report


@dataclass(frozen=True)
class Result:
    student: str
    mark: float | None
    """The points of the lab's test cell, as set by hand or else by labkit. None if it has none."""
    automatic: float | None
    """labkit's own."""
    by_hand: bool
    total: float
    """With the written answers, and before the late penalty."""
    penalty: float
    timestamp: datetime | None
    unmarked_answers: int


def results(course: Course, assignment: str) -> dict[str, Result]:
    """For each student whose submission is in the gradebook. It takes one query, however large the class."""
    submitted, notebook, grade = api.SubmittedAssignment, api.SubmittedNotebook, api.Grade
    with course.gradebook() as gradebook:
        columns = (submitted.student_id, submitted.timestamp, notebook.id, notebook.late_submission_penalty)
        rows = (
            gradebook.db.query(*columns, api.BaseCell.name, grade.auto_score, grade.manual_score, grade.score)
            .select_from(submitted)
            .join(notebook, notebook.assignment_id == submitted.id)
            .join(grade, grade.notebook_id == notebook.id)
            .join(api.BaseCell, api.BaseCell.id == grade.cell_id)
            .filter(submitted.assignment_id == gradebook.find_assignment(assignment).id)
            .all()
        )
    by_student = defaultdict(list)
    for row in rows:
        by_student[row.student_id].append(row)
    found = {}
    for student, grades in sorted(by_student.items()):
        scored = [row for row in grades if row.auto_score is not None or row.manual_score is not None]
        mark = next((row for row in scored if row.name == MARK_CELL), None)
        found[student] = Result(
            student=student,
            mark=None if mark is None else mark.score,
            automatic=None if mark is None else mark.auto_score,
            by_hand=mark is not None and mark.manual_score is not None,
            total=sum(row.score for row in grades),
            penalty=sum({row.id: row.late_submission_penalty or 0.0 for row in grades}.values()),
            timestamp=grades[0].timestamp,
            unmarked_answers=sum(row not in scored and row.name != MARK_CELL for row in grades),
        )
    return found


def due_times(course: Course, lab: Lab) -> dict[str, datetime | None]:
    """For any student, with any extension."""
    with Ledger(course, lab) as ledger:
        due = ledger.due
        return defaultdict(lambda: due, {student: ledger.due_for(student) for student in ledger.students})


def report_of(course: Course, lab: Lab, student: str) -> Report | None:
    given = given_mark(Attempts(course, lab, student))
    return given.report if given else None
