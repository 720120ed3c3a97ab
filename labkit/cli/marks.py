"""The commands of ``labkit course`` that show where the marks stand, and settle what is open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labkit.cli.course_arguments import NONE, Assignment, Folder, Reason, StudentId, changing, open_course
from labkit.cli.progress import MOST_NAMES, listing, say
from labkit.errors import LabkitError

if TYPE_CHECKING:
    from labkit.course.grading.ledger import Ledger
    from labkit.course.grading.standing import Standing
    from labkit.course.reports.status import Item

app = typer.Typer()


@app.command()
def status(
    folder: Folder, assignment: Annotated[str | None, typer.Argument(help="Without it, every lab.")] = None
) -> None:
    """Show who has handed in, what is held and why, and which written answers need marking."""
    from labkit.course.publish import STATUS_PAGE, refresh

    course = open_course(folder)
    labs = course.labs(assignment)
    for each in (each for each in refresh(course) if each.lab in labs):
        say(f"{each.lab.name}: {each.summary}", style="bold")
        listing("Nothing from", each.missing)
        for heading, items in each.sections(course).items():
            print_items(heading, items)
        say("")
    if not labs:
        say("No lab has been released yet. First: labkit course release DIR ASSIGNMENT")
    say(f"The same, with every student's score: {course.root / STATUS_PAGE}")


def print_items(heading: str, items: Sequence[Item]) -> None:
    if items:
        say(f"\n{heading} ({len({name for item in items for name in item.subjects})})", style="bold")
    for item in items:
        names = ", ".join(item.subjects[:MOST_NAMES]) + ", ..." * (len(item.subjects) > MOST_NAMES)
        say(f"  {names}: {item.text}\n{item.command}".strip("\n").replace("\n", "\n    "))


@contextmanager
def _deciding(folder: Path, assignment: str) -> Iterator[Ledger]:
    from labkit.course.grading.ledger import Ledger

    with changing(folder) as course, Ledger(course, course.lab(assignment)) as ledger:
        yield ledger


def _print_what_is_left(ledger: Ledger, standing: Standing) -> None:
    for notice in [*standing.holds, *standing.notes]:
        held = "The mark is held. " if notice in standing.holds else ""
        say(f"{held}{notice.text}\n  {notice.command(ledger.course, ledger.lab)}".strip())


@app.command()
def override(
    folder: Folder,
    assignment: Assignment,
    student: StudentId,
    points: Annotated[str, typer.Argument(help=f"The lab's mark, or {NONE} to go back to labkit's.")],
    reason: Reason,
) -> None:
    """Set a mark by hand. It outlasts any regrade, and the student's feedback gives the reason."""
    from labkit.course.grading import rulings

    try:
        mark = None if points.lower() == NONE else float(points)
    except ValueError:
        raise LabkitError(f"The mark must be a number such as 85 or 72.5, or {NONE}, and not {points!r}.") from None
    with _deciding(folder, assignment) as ledger:
        student = ledger.course.student(student)
        rulings.override(ledger, student, mark, reason)
        standing = ledger.standing(student)
    say(f"{student} has " + ("labkit's own mark again" if mark is None else f"{mark:g}") + f" for {assignment}.")
    _print_what_is_left(ledger, standing)
    _print_partners(standing)


@app.command()
def extend(
    folder: Folder,
    assignment: Assignment,
    student: StudentId,
    until: Annotated[str, typer.Argument(help=f'Such as "2027-03-16 18:00", or {NONE} to take it back.')],
    reason: Reason,
) -> None:
    """Give one student a later due time, before or after they hand in."""
    from labkit.course.grading import rulings
    from labkit.course.intake import times

    time = None if until.lower() == NONE else times.parse_time(until)
    with _deciding(folder, assignment) as ledger:
        student = ledger.course.student(student)
        rulings.extend(ledger, student, time, reason)
        standing = ledger.standing(student)
    say(f"{student} has " + (f"until {times.shown(time)}" if time else "no extension") + f" for {assignment}.")
    _print_what_is_left(ledger, standing)
    _print_partners(standing)


def _print_partners(standing: Standing) -> None:
    group = standing.attempt.group if standing.attempt else ()
    listing("It is not for the others in their group", [each for each in group if each != standing.student])


@app.command()
def accept(
    folder: Folder,
    assignment: Assignment,
    student: StudentId,
    attempt: Annotated[int | None, typer.Option(metavar="N", help="Make this attempt the one that counts.")] = None,
    reason: Reason = "",
) -> None:
    """Release a mark that is held on a doubt, or choose the attempt that counts. `explain` lists the attempts."""
    from labkit.course.grading import rulings

    with _deciding(folder, assignment) as ledger:
        student = ledger.course.student(student)
        rulings.accept(ledger, student, attempt, reason)
        standing = ledger.standing(student)
    if standing.attempt:
        say(f"Attempt {standing.attempt.number} of {student} counts: {standing.attempt.origin}")
    _print_what_is_left(ledger, standing)


@app.command()
def assign(
    folder: Folder,
    assignment: Assignment,
    file: Annotated[str, typer.Argument(help="The file's id or path, as `status` gives it.")],
    student: Annotated[str, typer.Argument(help=f"Whose it is, or {NONE} to set it aside.")],
) -> None:
    """Say whose a file with no owner is."""
    from labkit.course.grading import rulings

    with _deciding(folder, assignment) as ledger:
        owner = None if student.lower() == NONE else ledger.course.student(student)
        rulings.assign(ledger, file, owner)
    say(f"It is an attempt of {owner} now. Next: labkit course grade DIR" if owner else "It is set aside.")
