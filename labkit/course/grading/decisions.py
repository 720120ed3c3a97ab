"""All that an instructor has decided, with labkit's commands or in Formgrader. The log is only ever added to."""

from __future__ import annotations

import getpass
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from labkit.course.records import RECORDS, now, read_record, student_record, write_record

WHOLE_CLASS = ""
"""In place of a student, for a decision about the lab itself."""
FORMGRADER = "Formgrader"

Value = float | str | None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # In a container, a user may have no name.
        return "unknown"


@dataclass(frozen=True)
class Decision:
    kind: str
    value: Value
    """None takes the last decision of its kind back. Otherwise it depends on the kind:

    override, points, extra credit: the points of the lab's mark, of another cell, and on top of either.
    comment: its text.
    due, extension: a time in ISO form and UTC. An extension from Formgrader is a number of seconds.
    accept: the number of the attempt that counts, or None to leave that to the course's rule.
    assign: the student to whom an unclaimed file belongs, or None for nobody.
    """
    reason: str = ""
    made: str = field(default_factory=lambda: now().isoformat(" ", "seconds"))
    by: str = field(default_factory=_user)
    subject: str = ""
    """The cell's grade id, or the unclaimed file's id."""
    answer: str = ""
    """The digest of the attempt that the instructor had before them."""
    words: str = ""
    """The digest of the cell's text in that attempt."""
    attempts: int = 0
    """How many attempts the student had handed in."""
    doubt: str = ""
    """Why it may not be what the instructor wants. The mark is held until they decide again."""

    @property
    def key(self) -> str:
        """A decision takes the place of the earlier ones with its key."""
        return f"{self.kind}/{self.subject}"

    def __str__(self) -> str:
        what = f"{self.kind} of {self.subject}" if self.subject else self.kind
        if self.kind == "accept":
            what = f"attempt {self.value} chosen" if self.value else "accepted"
        elif self.value is None:
            what += " taken back"
        elif isinstance(self.value, str):
            what += f" until {self.value} UTC" if self.kind == "extension" else f": {self.value}"
        elif self.kind == "extension":
            what += f" of {self.value / 3600:g} hours"
        else:
            what = f"{'mark' if self.kind == 'override' else what} set to {self.value:g}"
        return f"{self.made} UTC, {self.by}: {what}. {self.reason}".strip()


def log_file(course: Path, assignment: str, student: str) -> Path:
    if student == WHOLE_CLASS:
        return course / RECORDS / "labs" / assignment / "decisions.json"
    return student_record(course, assignment, student, "decisions")


def decisions(course: Path, assignment: str, student: str) -> list[Decision]:
    return [Decision(**fields) for fields in read_record(log_file(course, assignment, student)).get("decisions", [])]


def append(course: Path, assignment: str, student: str, new: Sequence[Decision]) -> None:
    log = [asdict(each) for each in [*decisions(course, assignment, student), *new]]
    write_record(log_file(course, assignment, student), {"decisions": log}, version=2)


def latest(log: Sequence[Decision], kind: str, subject: str = "") -> Decision | None:
    return next((each for each in reversed(log) if (each.kind, each.subject) == (kind, subject)), None)
