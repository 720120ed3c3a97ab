"""An instructor's overrides and extensions, each with its reason. The log is only ever added to."""

from __future__ import annotations

import getpass
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from labkit.course.records import now, read_record, student_record, write_record
from labkit.course.settings import CourseError

Kind = Literal["override", "extension"]


@dataclass(frozen=True)
class Decision:
    kind: Kind
    value: float | str | None
    """Points, or the new due time in ISO form and UTC. None takes the last decision of its kind back."""
    reason: str
    made: str
    by: str

    def __str__(self) -> str:
        if self.value is None:
            what = f"{self.kind} taken back"
        else:
            what = f"mark set to {self.value:g}" if self.kind == "override" else f"extension until {self.value} UTC"
        return f"{self.made} UTC, {self.by}: {what}. {self.reason}"


def decisions(course: Path, assignment: str, student: str) -> list[Decision]:
    record = read_record(student_record(course, assignment, student, "decisions"))
    return [Decision(**fields) for fields in record.get("decisions", [])]


def latest(course: Path, assignment: str, student: str, kind: Kind) -> Decision | None:
    return next((each for each in reversed(decisions(course, assignment, student)) if each.kind == kind), None)


def extended_until(course: Path, assignment: str, student: str) -> datetime | None:
    extension = latest(course, assignment, student, "extension")
    return datetime.fromisoformat(str(extension.value)) if extension and extension.value else None


def decide(course: Path, assignment: str, student: str, kind: Kind, value: float | str | None, reason: str) -> None:
    if not reason.strip():
        raise CourseError("Give a reason with --reason. It is kept with the mark.")
    made = Decision(kind, value, reason.strip(), now().isoformat(" ", "seconds"), _user())
    log = [asdict(each) for each in [*decisions(course, assignment, student), made]]
    write_record(student_record(course, assignment, student, "decisions"), {"decisions": log})


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # In a container, a user may have no name.
        return "unknown"
