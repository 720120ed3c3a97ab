"""The marks as a table: nbgrader's own, an import for Canvas or Moodle, or the course's weighted totals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from labkit import labs
from labkit.course.course import Course, Lab
from labkit.course.grading.results import Result, results
from labkit.course.grading.standing import Standing
from labkit.course.intake import roster
from labkit.course.intake.roster import Student
from labkit.course.intake.spreadsheet import write_table
from labkit.course.reports.status import HELD, NOTES, UNCLAIMED, LabStatus, lab_status
from labkit.course.settings import CourseError

MOODLE_MAXIMUM = 100
"""Of a grade item, until someone changes it."""
_NOTHING = "nothing has been collected, so everyone has 0 for it."

Rows = Iterator[Sequence[object]]


@dataclass(frozen=True)
class _Column:
    """One assignment's marks."""

    name: str
    lab: Lab | None
    due: datetime | None
    most: float
    weight: float
    standings: Mapping[str, Standing | Result]
    """A student who is not among them has work with no mark. That is an empty cell, never a 0."""
    warnings: list[str]
    scale: float = 1.0

    def score(self, student: str) -> float | None:
        each = self.standings.get(student)
        return None if each is None else max(0.0, each.total - each.penalty) * self.scale

    def out_of_100(self, student: str) -> float | None:
        """A lab's written answers are outside its 100 points. They bear their share of a late penalty."""
        if not (score := self.score(student)):
            return score
        if self.lab is None:
            return 100 * score / self.most if self.most else 0.0
        return 100 * (self.standings[student].mark or 0) * score / self.standings[student].total / self.lab.points

    def written(self, student: str) -> float:
        each, score = self.standings.get(student), self.score(student)
        return score * (1 - (each.mark or 0) / each.total) if score and each and self.lab else 0.0


def export(
    course: Course, path: Path, kind: str = "nbgrader", only: str | None = None, out_of: float | None = None
) -> list[str]:
    """Write the table, and return what the instructor should know before using it."""
    if kind not in FORMATS:
        raise CourseError(f"There is no format {kind!r}. The formats are {', '.join(FORMATS)}.")
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise CourseError(f"The file's name must end in .csv or .xlsx, and {path.name} does not.")
    if out_of is not None and (kind not in ("canvas", "moodle") or not 0 < out_of < math.inf):
        raise CourseError("--out-of is a number over 0, and is for --format canvas or moodle.")
    assignments = course.assignments()
    if not assignments:
        raise CourseError("Nothing has been released yet, so there are no marks.")
    if only is not None and only not in assignments:
        raise CourseError(f"{only} has not been released. Those released are {', '.join(assignments)}.")
    students = list(roster.class_list(course).values())
    columns = [_column(course, name, lab, students) for name, lab in assignments.items() if only in (None, name)]
    if out_of:
        columns = [replace(each, most=out_of, scale=out_of / each.most) if each.most else each for each in columns]
    write_table(path, FORMATS[kind](columns, students), for_people=kind == "totals")

    warnings = [f"{each.name}: {text}" for each in columns if each.weight or kind != "totals" for text in each.warnings]
    highest = {each.name: max([each.most, *(each.score(one.id) or 0 for one in students)]) for each in columns}
    if kind == "moodle" and (
        over := [f"{name} to {most:g}" for name, most in highest.items() if most > MOODLE_MAXIMUM]
    ):
        warnings.append(
            f"Moodle abandons a whole import at the first grade over its item's maximum, which starts as "
            f"{MOODLE_MAXIMUM}. First set the maximum of {', '.join(over)}, or export with --out-of {MOODLE_MAXIMUM}."
        )
    return warnings


def _column(course: Course, name: str, lab: Lab | None, students: Sequence[Student]) -> _Column:
    with course.gradebook() as gradebook:
        assignment = gradebook.find_assignment(name)
        due, most = assignment.duedate, assignment.max_score
    weight = course.settings(name).weight
    if weight is None:
        resit = lab and lab.task != name and lab.task in course.assignments()  # Most of the class would have 0 for it.
        weight = labs.find(lab.task).weight if lab and not resit else 0.0
    if lab:
        status = lab_status(course, lab)
        final = {student: each for student, each in status.standings.items() if not each.holds}
        return _Column(name, lab, status.due, most, weight, final, list(_warnings(course, status)))

    found, handed_in = results(course, name), course.students_in("submitted", name)
    nothing = {each.id: Standing(each.id) for each in students if each.id not in handed_in}
    warnings = [] if found or handed_in else [_NOTHING]
    if unmarked := [each for each in handed_in if each not in found]:
        warnings.append(f"no mark yet, so left empty, for {', '.join(unmarked)}.")
    if waiting := sum(each.unmarked_answers for each in found.values()):
        warnings.append(f"{waiting} written answers count as 0 until you mark them in Formgrader.")
    return _Column(name, lab, due, most, weight, {**nothing, **found}, warnings)


def _warnings(course: Course, status: LabStatus) -> Iterator[str]:
    everyone, sections = status.standings.values(), status.sections(course)
    if not status.unclaimed and not any(each.attempts or each.by_hand or each.holds for each in everyone):
        yield _NOTHING
    for item in sections.get(HELD, ()):
        yield f"no mark yet, so left empty, for {', '.join(item.subjects)}. {item.text}"
    if waiting := [each for each in everyone if each.unmarked_answers and not each.holds]:
        count, whose = sum(len(each.unmarked_answers) for each in waiting), ", ".join(each.student for each in waiting)
        yield f"{count} written answers count as 0 until you mark them in Formgrader. They are from {whose}."
    for item in (*sections.get(UNCLAIMED, ()), *sections.get(NOTES, ())):
        yield f"{', '.join(item.subjects)}: {item.text}"


def _nbgrader(columns: Sequence[_Column], students: Sequence[Student]) -> Rows:
    who = ("student_id", "last_name", "first_name", "email")
    yield ("assignment", "duedate", "timestamp", *who, "raw_score", "late_submission_penalty", "score", "max_score")
    for column in columns:
        for each in students:
            result, score = column.standings.get(each.id), column.score(each.id)
            raw = (result.total, result.penalty) if result else (None, None)
            times = (column.due, result and result.timestamp)
            yield (column.name, *times, each.id, each.last_name, each.first_name, each.email, *raw, score, column.most)


def _canvas(columns: Sequence[_Column], students: Sequence[Student]) -> Rows:
    yield ("Student", "ID", "SIS User ID", "SIS Login ID", "Section", *(column.name for column in columns))
    yield ("Points Possible", "", "", "", "", *(column.most for column in columns))
    for each in students:
        name = ", ".join(filter(None, [each.last_name, each.first_name])) or each.id
        from_canvas = each.sis_user_id or each.sis_login_id
        ids = (each.lms_id, each.sis_user_id, each.sis_login_id) if from_canvas else ("", each.id, "")
        yield (name, *ids, each.section, *(column.score(each.id) for column in columns))


def _moodle(columns: Sequence[_Column], students: Sequence[Student]) -> Rows:
    yield ("First name", "Last name", "ID number", "Email address", *(column.name for column in columns))
    for each in students:
        yield (each.first_name, each.last_name, each.id, each.email, *(column.score(each.id) for column in columns))


def _totals(columns: Sequence[_Column], students: Sequence[Student]) -> Rows:
    weighed = [column for column in columns if column.weight]
    yield ("student_id", "name", *(f"{each.name} (x {each.weight:g})" for each in weighed), "total", "written_points")
    for each in students:
        marks = [column.out_of_100(each.id) for column in weighed]
        total = None
        if weighed and None not in marks:
            weighted = sum(column.weight * (mark or 0) for column, mark in zip(weighed, marks, strict=True))
            total = round(weighted / sum(column.weight for column in weighed), 2)
        yield (each.id, each.name, *marks, total, sum(column.written(each.id) for column in weighed))


FORMATS: dict[str, Callable[[Sequence[_Column], Sequence[Student]], Rows]] = {
    "nbgrader": _nbgrader,
    "canvas": _canvas,
    "moodle": _moodle,
    "totals": _totals,
}
