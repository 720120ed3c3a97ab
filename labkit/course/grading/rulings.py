"""The decisions that an instructor makes with labkit's commands. Each is checked, and then goes into the ledger."""

from __future__ import annotations

from datetime import datetime

from labkit.course.grading import unclaimed
from labkit.course.grading.attempts import Attempts
from labkit.course.grading.decisions import WHOLE_CLASS, Decision
from labkit.course.grading.ledger import Ledger
from labkit.course.settings import CourseError


def override(ledger: Ledger, student: str, points: float | None, reason: str) -> None:
    """Set the lab's mark by hand, as Formgrader would, or take that back."""
    if points is not None and not 0 <= points <= ledger.lab.points:
        raise CourseError(f"The mark must be from 0 to {ledger.lab.points:g}.")
    attempt = ledger.standing(student).attempt
    ledger.decide(student, Decision("override", points, _given(reason), answer=attempt.digest if attempt else "none"))


def extend(ledger: Ledger, student: str, until: datetime | None, reason: str) -> None:
    """Unlike nbgrader's own, this works before the student has handed anything in."""
    if until is not None:
        if ledger.due is None:
            raise CourseError(f"{ledger.lab.name} has no due time. Set one with: labkit course release ... --due TIME")
        if until <= ledger.due:
            raise CourseError(
                f"{ledger.lab.name} is due at {ledger.due} UTC, so an extension must end later than that."
            )
    ledger.decide(student, Decision("extension", until.isoformat(" ") if until else None, _given(reason)))


def set_due(ledger: Ledger, due: datetime) -> None:
    ledger.decide(WHOLE_CLASS, Decision("due", due.isoformat(" ")))


def accept(ledger: Ledger, student: str, number: int | None, reason: str) -> None:
    """Lift the doubts about a student's work, and their group's. A chosen attempt counts until another comes in."""
    standing = ledger.standing(student)
    readable = {each.number: each for each in standing.attempts if not each.problem}
    if number is not None and number not in readable:
        choices = f"Those that can be read are {', '.join(map(str, readable))}." if readable else "None can be read."
        raise CourseError(f"{student} has no attempt {number} that can be marked. {choices}")
    chosen = readable[number] if number else None
    about = chosen or standing.attempt
    for member in about.group if about and about.group else [student]:
        attempts = Attempts(ledger.course, ledger.lab, member)
        theirs = max((each.number for each in attempts.same_as(chosen)), default=None) if chosen else None
        ledger.decide(member, Decision("accept", theirs, reason.strip(), attempts=len(attempts.all)))


def assign(ledger: Ledger, name: str, student: str | None) -> None:
    """Make an unclaimed file an attempt of a student and their group, or with None set it aside."""
    course, lab = ledger.course, ledger.lab
    item = next((each for each in ledger.unclaimed if name in (each.id, each.origin)), None)
    if item is None:
        raise CourseError(f"No file {name!r} of {lab.name} waits for an owner. See: labkit course status DIR")
    if student:
        attempts = Attempts(course, lab, student)
        attempts.adopt()
        hand_in = ledger.unclaimed[item] or unclaimed.hand_in_of(course, lab, item)
        # It takes its place among the student's attempts by when it came in, and not by when it was assigned.
        received = {"received": item.received} if item.received else {}
        attempts.add(hand_in, item.id, replaces=None, late=item.late, group=attempts.roster_group(), **received)
    ledger.decide(WHOLE_CLASS, Decision("assign", student, subject=item.id))


def _given(reason: str) -> str:
    if not reason.strip():
        raise CourseError("Give a reason with --reason. It is kept with the mark.")
    return reason.strip()
