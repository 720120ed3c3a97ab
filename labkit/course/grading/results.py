"""Reading where a class stands. The gradebook and autograded/ are the truth, whichever command wrote them."""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from nbgrader import api

from labkit.course.cells import MARK_CELL
from labkit.course.course import Course, Lab
from labkit.course.examiner import marked_in
from labkit.course.grading.attempts import Attempts, students_with_work
from labkit.course.grading.decisions import extended_until
from labkit.course.records import RECORDS, read_record, signature, student_record
from labkit.course.settings import CourseError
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
    submitted = api.SubmittedAssignment
    with course.gradebook() as gradebook:
        assignment = gradebook.find_assignment(lab.name)
        due = assignment.duedate
        rows = gradebook.db.query(submitted.student_id, submitted.extension).filter_by(assignment_id=assignment.id)
        times = defaultdict(lambda: due, {student: due + extra for student, extra in rows if extra and due})
    for path in (course.root / RECORDS / "students").glob(f"*/{lab.name}/decisions.json"):
        student = path.parent.parent.name
        if due and (until := extended_until(course.root, lab.name, student)):
            times[student] = max(due, until)
    return times


def last_state(course: Course, lab: Lab, student: str) -> dict[str, Any]:
    """What ``grade`` last wrote for this student. It is void if nbgrader has marked them since."""
    state = read_record(student_record(course.root, lab.name, student, "state"))
    return state if state.get("autograded") == signature(course.file("autograded", lab, student)) else {}


def problem_of(course: Course, lab: Lab, student: str) -> str:
    """Why the last run of ``grade`` could not mark this student."""
    return last_state(course, lab, student).get("problem", "")


def without_a_mark(course: Course, lab: Lab, found: Mapping[str, Result]) -> set[str]:
    """The students whose work has no mark, or only one that was given to an earlier attempt."""

    def is_marked(student: str) -> bool:
        result = found.get(student)
        if result is None or result.mark is None or result.by_hand:
            return result is not None and result.by_hand
        state, attempts = last_state(course, lab, student), Attempts(course, lab, student)
        placed = attempts.all[attempts.placed - 1].digest if attempts.placed else None
        return "problem" not in state and (placed is None or state.get("answer", placed) == placed)

    return {student for student in students_with_work(course, lab) if not is_marked(student)}


def report_of(course: Course, lab: Lab, student: str) -> Report | None:
    path = course.file("autograded", lab, student)
    return _report(path, tuple(signature(path)))


@functools.lru_cache(maxsize=20_000)
def _report(path: Path, stamp: tuple[int, ...]) -> Report | None:
    """The stamp is only part of the key. A notebook may be half written, since reading takes no lock."""
    try:
        return marked_in(json.loads(path.read_bytes())).report
    except (OSError, ValueError, CourseError):
        return None
