"""The commands of ``labkit course`` that take in students and their work."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from labkit.cli import grade
from labkit.cli.course_arguments import Assignment, Folder, changing, open_course
from labkit.cli.progress import console, listing, say
from labkit.errors import LabkitError
from labkit.text import counted

if TYPE_CHECKING:
    from labkit.course.intake.collect import Remark

app = typer.Typer()


@app.command()
def roster(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="A CSV or .xlsx file with a heading, such as a platform's export.")],
    id_column: Annotated[str | None, typer.Option(metavar="HEADING", help="The column of the students' ids.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Which sheet of a workbook.")] = None,
) -> None:
    """Add the students in a table, or update them. Nobody is removed."""
    from labkit.course.intake.roster import class_list, enrol
    from labkit.course.intake.roster_file import read_roster

    with changing(folder) as course:
        known = class_list(course)
        students = enrol(course, read_roster(file, id_column, sheet))
    new = [student for student in students if student.id not in known]
    say(f"{counted(len(students), 'student')} in the file, {len(new)} of them new.")
    for student in students[:3]:
        say(f"  {student.id}  {student.name}  {student.email}".rstrip())
    listing("Known by their address, for want of an id", [each.id for each in new if each.id == each.email])
    if groups := {each.group for each in students if each.group}:
        say(f"They are in {counted(len(groups), 'group')}. For group work, set group_work in labkit.toml.")
    listing("In the course and not in this file", sorted(known.keys() - {each.id for each in students}))


@app.command()
def collect(
    folder: Folder,
    assignment: Assignment,
    path: Annotated[Path | None, typer.Argument(help="A folder, a zip or a file. Without it, the exchange.")] = None,
    student: Annotated[str | None, typer.Option(metavar="ID", help="Whose it is, if its name does not say.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When it was handed in, for late penalties.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of Blackboard's times, which have none.")
    ] = None,
) -> None:
    """Take in submissions from the exchange, a folder, or a platform's download. Every attempt is kept."""
    from labkit.course.intake.collect import collect
    from labkit.course.intake.times import parse_time, parse_zone

    time, zone = parse_time(at) if at else None, parse_zone(timezone) if timezone else None
    with changing(folder) as course:
        found = collect(course, course.lab(assignment), path, student, time, zone)
    repeats = f" {found.repeats} had been collected before." if found.repeats else ""
    say(f"Collected {counted(len(found.new), 'submission')} from {counted(len(set(found.new)), 'student')}.{repeats}")
    _remarks("Cannot be marked", found.problems)
    if found.problems:
        say("  To take in a corrected or unnamed file: labkit course collect DIR ASSIGNMENT FILE --student ID")
    _remarks("Held until you have looked", found.held)
    if found.held:
        say("  To let one count: labkit course accept DIR ASSIGNMENT STUDENT [--attempt N]")
    _remarks("Worth a look", found.notes)
    listing("Nothing from", found.missing)


@app.command()
def gradescope(
    folder: Folder, assignment: Assignment, file: Annotated[Path, typer.Argument(metavar="ZIP", help="To write.")]
) -> None:
    """Write a Gradescope autograder for a lab, and measure the memory and time that it needs."""
    from labkit.course.intake.gradescope.package import DEFAULT_MEGABYTES, DEFAULT_MINUTES, write_autograder

    if file.suffix.lower() != ".zip":
        raise LabkitError(f"This writes a zip, so the name must end in .zip, and {file.name or file} does not.")
    course = open_course(folder)
    lab = course.lab(assignment)
    with console.status(Text("Marking the model answer")):
        needs = write_autograder(course, lab, file)
    say(f"Wrote {file}. It holds the seed and the model answer, so keep it from students.")
    say(f"Here the model answer got {needs.score:g}, and took {needs.megabytes} MB and {needs.seconds:.0f} s.")
    say("In the assignment's settings on Gradescope:")
    say(f"  Autograder points: {lab.points:g}. Turn on the leaderboard if you want one.")
    for name, wanted, default, unit in (
        ("Memory", needs.megabytes_to_set, DEFAULT_MEGABYTES, "MB"),
        ("Timeout", needs.minutes_to_set, DEFAULT_MINUTES, "minutes"),
    ):
        verdict = "is enough" if wanted <= default else "is too little"
        say(f"  {name}: at least {wanted} {unit}. The default of {default} {verdict}.")


def _remarks(heading: str, remarks: Iterable[Remark]) -> None:
    grade.remarks(heading, [(remark.subject, remark.text) for remark in remarks])
