"""The marks as a table: nbgrader's own, an import for Canvas or Moodle, or the course's weighted totals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from labkit import labs
from labkit.course.course import Course, Lab
from labkit.course.grading.results import Result, results, without_a_mark
from labkit.course.intake import roster
from labkit.course.intake.roster import Student
from labkit.course.intake.spreadsheet import write_table
from labkit.course.settings import CourseError

Rows = Iterator[Sequence[object]]


@dataclass(frozen=True)
class _Column:
    """One assignment's marks."""

    name: str
    lab: Lab | None
    due: datetime | None
    most: float
    weight: float
    results: dict[str, Result]
    unmarked: set[str]
    """Students who handed work in, and have no mark for it. They get an empty cell, never a 0."""

    def score(self, student: str) -> float | None:
        result = self.results.get(student)
        if student in self.unmarked:
            return None
        return max(0.0, result.total - result.penalty) if result else 0.0

    def out_of_100(self, student: str) -> float | None:
        """A lab's written answers are outside its 100 points. They bear their share of a late penalty."""
        result, score = self.results.get(student), self.score(student)
        if not score or result is None:
            return score
        if self.lab is None:
            return 100 * score / self.most if self.most else 0.0
        return 100 * (result.mark or 0) * score / result.total / self.lab.points

    def written(self, student: str) -> float:
        result, score = self.results.get(student), self.score(student)
        return score * (1 - (result.mark or 0) / result.total) if score and result and self.lab else 0.0


def export(course: Course, path: Path, kind: str = "nbgrader", only: str | None = None) -> list[str]:
    """Write the table, and return what the instructor should know before using it."""
    if kind not in FORMATS:
        raise CourseError(f"There is no format {kind!r}. The formats are {', '.join(FORMATS)}.")
    if path.suffix.lower() != ".csv":
        raise CourseError(f"Every format is CSV, so the file's name must end in .csv, and {path.name} does not.")
    assignments = course.assignments()
    if not assignments:
        raise CourseError("Nothing has been released yet, so there are no marks.")
    if only is not None and only not in assignments:
        raise CourseError(f"{only} has not been released. Those released are {', '.join(assignments)}.")
    columns = [_column(course, name, lab) for name, lab in assignments.items() if only in (None, name)]
    students = list(roster.class_list(course).values())
    write_table(path, FORMATS[kind](columns, students), for_people=kind == "totals")

    warnings = []
    for column in columns:
        if not column.results and not column.unmarked and (column.weight or kind != "totals"):
            warnings.append(f"{column.name}: nothing has been collected, so everyone has 0 for it.")
        if column.unmarked:
            warnings.append(f"{column.name}: no mark yet, so left empty, for {', '.join(sorted(column.unmarked))}.")
        if waiting := sum(result.unmarked_answers for result in column.results.values()):
            warnings.append(f"{column.name}: {waiting} written answers count as 0 until you mark them in Formgrader.")
    return warnings


def _column(course: Course, name: str, lab: Lab | None) -> _Column:
    with course.gradebook() as gradebook:
        assignment = gradebook.find_assignment(name)
        due, most = assignment.duedate, assignment.max_score
    found = results(course, name)
    unmarked = without_a_mark(course, lab, found) if lab else set(course.students_in("submitted", name)) - found.keys()
    weight = course.settings(name).weight
    if weight is None:
        resit = lab and lab.task != name and lab.task in course.assignments()  # Most of the class would have 0 for it.
        weight = labs.find(lab.task).weight if lab and not resit else 0.0
    return _Column(name, lab, due, most, weight, found, unmarked)


def _nbgrader(columns: Sequence[_Column], students: Sequence[Student]) -> Rows:
    who = ("student_id", "last_name", "first_name", "email")
    yield ("assignment", "duedate", "timestamp", *who, "raw_score", "late_submission_penalty", "score", "max_score")
    for column in columns:
        for each in students:
            result, score = column.results.get(each.id), column.score(each.id)
            raw = (None, None) if score is None else (result.total, result.penalty) if result else (0.0, 0.0)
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
