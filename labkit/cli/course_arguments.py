"""What the commands of ``labkit course`` share."""

from __future__ import annotations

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
    from labkit.course.course import Course

    return Course(folder)
