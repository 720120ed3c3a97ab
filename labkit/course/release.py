"""Making the students' version of an assignment, and seeing that it gives nothing away."""

from __future__ import annotations

import re
from datetime import datetime
from pathlib import Path

from nbgrader.converters import GenerateAssignment

from labkit.course import folder, lessons
from labkit.course.bundle import write_bundle
from labkit.course.course import Course
from labkit.course.grading.terms import course_terms
from labkit.course.grading.writer import convert
from labkit.course.intake import exchange
from labkit.course.records import keep
from labkit.course.settings import CourseError, read_seed

SECRET_REGION = re.compile(rb"(BEGIN|END) (SOLUTION|HIDDEN TESTS|MARK SCHEME)|use_hidden_cases")


def release(
    course: Course, assignment: str, due: datetime | None = None, bundle: Path | None = None, *, with_data: bool = False
) -> Path:
    """Write release/ASSIGNMENT, and put it into the exchange if there is one. A lab that the course lacks is added."""
    with course.writing():
        if not re.fullmatch(r"\w[\w .-]*", assignment) or not course.folder("source", assignment).is_dir():
            if assignment not in folder.available_labs():
                if folder.is_in_the_course(course, assignment):
                    raise CourseError(f"labs/{assignment} lacks lesson.py or a rubric. See: labkit course verify")
                if assignment in lessons.lesson_names():
                    raise CourseError(f"{assignment} has no mark, so it is not released. Every --bundle holds it.")
                own = (path.name for path in course.folder("source", "").glob("*") if path.is_dir())
                known = ", ".join(sorted({*folder.available_labs(), *own}))
                raise CourseError(f"There is no assignment {assignment!r}. The choices are {known}.")
            folder.add_lab(course, assignment, course.settings(assignment))
        elif folder.is_in_the_course(course, assignment):
            folder.add_lab(course, assignment, course.settings(assignment))
        released = course.folder("release", assignment)
        keep(released)
        convert(course, GenerateAssignment, {}, assignment_id=assignment, student_id=".")
        _require_no_secrets(course, released)
        if lab := course.assignments().get(assignment):
            course_terms(course.root, lab.name, lab.task)  # A wrong rubric is better found now than at the deadline.
            folder.fix_limits(course, lab.task)
        if due is not None:
            with course.gradebook() as gradebook:
                gradebook.update_or_create_assignment(assignment, duedate=due)
        if bundle:
            keep(bundle)
            write_bundle(course, bundle, with_data=with_data)
        if place := exchange.root(course):
            keep(place / course.directory.course_id / "outbound" / assignment)
            exchange.release(course, assignment)
    return released


def _require_no_secrets(course: Course, released: Path) -> None:
    """nbgrader copies every file beside the notebook as it is, such as a paired script with the solutions in it."""
    seed = read_seed(course.root).encode()
    for path in sorted(released.rglob("*")):
        data = path.read_bytes() if path.is_file() else b""
        if seed in data or SECRET_REGION.search(data):
            what = "the secret seed" if seed in data else "a solution or a hidden test"
            raise CourseError(f"Nothing was released: {path.relative_to(released)} holds {what}. Move it from source/.")
