"""What the commands of ``labkit course`` share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from labkit.course.course import Course

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The course's folder.")]
Assignment = Annotated[str, typer.Argument(help="Such as sbc-mlu.")]
StudentId = Annotated[str, typer.Argument(help="The student's id.")]
Reason = Annotated[str, typer.Option(help="Why. It is kept with the mark.")]

NONE = "none"


def open_course(folder: Path) -> Course:
    """A gradebook that is new, or restored from a backup, first gets the students and labs that it lacks."""
    from labkit.course.course import Course
    from labkit.course.publish import restore

    course = Course(folder)
    if not course.is_busy():
        restore(course)
    return course


@contextmanager
def changing(folder: Path) -> Iterator[Course]:
    """For a command that changes the course. The gradebook and the pages follow, and a failure undoes it all."""
    from labkit.course.publish import publish

    course = open_course(folder)
    with course.writing():
        yield course
        publish(course)
