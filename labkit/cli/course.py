"""``labkit course``: an instructor's work on a standard nbgrader folder."""

from __future__ import annotations

import shlex
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from labkit.cli import authoring, grade, intake, marks
from labkit.cli.course_arguments import Assignment, Folder, StudentId, changing, open_course
from labkit.cli.progress import console, listing, say, step
from labkit.errors import LabkitError
from labkit.text import counted

app = typer.Typer(no_args_is_help=True, help="Run a class: from a roster and a zip of submissions to the marks.")


def _require_zip(file: Path | None) -> None:
    if file is not None and file.suffix.lower() != ".zip":
        raise LabkitError(f"This writes a zip, so the name must end in .zip, and {file.name or file} does not.")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    rubric: Annotated[str, typer.Option(help="textbook or strict.")] = "textbook",
    edition: Annotated[str, typer.Option(help="builtin, or full for the published models and data.")] = "builtin",
    lab: Annotated[list[str] | None, typer.Option(help="Only this lab. It may be repeated.")] = None,
    variant: Annotated[bool, typer.Option("--variant", help="Draw problems that no published answer solves.")] = False,
    language: Annotated[str, typer.Option(help="en, or zh for the MLU lessons in Chinese.")] = "en",
) -> None:
    """Make a course, with a new secret seed, its own copy of the rubrics, and its models pinned."""
    from labkit.course.folder import create_course
    from labkit.course.translations import ENGLISH, file_of

    with console.status(Text("Pinning the models and their samples")):
        course = create_course(folder, lab or (), rubric, edition, variant, language)
    say(f"Made the course {course.root}, with the {rubric} rubric and the {edition} edition.")
    if rubric == "textbook":
        say(
            "The textbook's limits are loose: a kernel 75 times slower than the best can get 90. With rubric = "
            '"strict", each tier takes one more idea.'
        )
    if variant:
        say("The main labs have problems of their own. Their answers are in variants/, which students never get.")
    else:
        say("labkit's published answers get 100 in this course. They would not in one made with --variant.")
    if language != ENGLISH:
        translated = [name for name in course.unreleased_labs() if file_of(name, language).is_file()]
        say(f"Machine-translated: {', '.join(translated) or 'none of these labs'}. All else is in English.")
    say("Its settings are in labkit.toml. Back up secret-seed.txt, and keep it from students.")
    say("Next: labkit course roster DIR FILE, and labkit course release DIR ASSIGNMENT")


app.registered_commands += intake.app.registered_commands  # The help lists them here, in the order of a term.


@app.command()
def release(
    folder: Folder,
    assignment: Assignment,
    due: Annotated[str | None, typer.Option(metavar="TIME", help='Such as "2027-03-14 18:00 +08:00".')] = None,
    bundle: Annotated[Path | None, typer.Option(metavar="ZIP", help="Also write a zip for students.")] = None,
    with_data: Annotated[bool, typer.Option("--with-data", help="Put the real models and data in the zip.")] = False,
) -> None:
    """Write the students' version of an assignment, and put it into the exchange if the course has one."""
    from labkit.course.grading import rulings
    from labkit.course.grading.ledger import Ledger
    from labkit.course.intake import exchange, times
    from labkit.course.release import release

    if with_data and not bundle:
        raise LabkitError("--with-data needs --bundle ZIP.")
    _require_zip(bundle)
    due_time = times.parse_time(due) if due else None
    building = step("Building the students' bundle (about a minute the first time)") if bundle else nullcontext()
    with changing(folder) as course, building:
        released = release(course, assignment, due_time, bundle, with_data=with_data)
        if due_time and (lab := course.assignments()[assignment]):
            with Ledger(course, lab) as ledger:
                rulings.set_due(ledger, due_time)
    say(f"Wrote {released}")
    if due_time:
        past = due_time.replace(tzinfo=UTC) < datetime.now(UTC)
        say(f"It is due at {times.shown(due_time)}" + ", which has passed already" * past + ".")
    if place := exchange.root(course):
        say(f"Students can fetch it from the exchange, {place}")
    if bundle:
        say(f"Wrote {bundle} ({bundle.stat().st_size / 1e6:.1f} MB): the released labs, and labkit without solutions.")


app.registered_commands += authoring.app.registered_commands
app.command("grade")(grade.grade)
app.registered_commands += marks.app.registered_commands


@app.command()
def explain(folder: Folder, assignment: Assignment, student: StudentId) -> None:
    """Replay one mark for an appeal: the failing input, the expected and actual output, and the fault's view."""
    from labkit.course.reports.explain import explain

    course = open_course(folder)
    with console.status(Text("Marking it again")):
        found = explain(course, course.lab(assignment), course.student(student))
    say(found.title, style="bold")
    for heading, lines in found.sections:
        say(f"\n{heading}", style="bold")
        say("\n".join(f"  {line}" for line in lines))
    if found.report:
        say(f"\n{found.report.to_text()}")
    say("\nWrote " + " and ".join(map(str, found.files)))


@app.command()
def viva(folder: Folder, assignment: Assignment, student: StudentId) -> None:
    """Write five questions about one student's own kernel, and the simulator's answers on a second page."""
    from labkit.course.reports.viva import QUESTIONS, viva

    course = open_course(folder)
    with console.status(Text("Running their code")):
        found = viva(course, course.lab(assignment), course.student(student))
    if len(found.questions) < QUESTIONS:
        say(f"So little of the answer runs that it gives only {len(found.questions)} of the {QUESTIONS} questions.")
    say(f"The questions, to show the student: {found.pages[0]}\nThe answers, for you: {found.pages[1]}")


@app.command()
def feedback(
    folder: Folder,
    assignment: Assignment,
    file: Annotated[Path | None, typer.Argument(metavar="[ZIP]", help="Without it, they go to the exchange.")] = None,
) -> None:
    """Hand back the feedback pages, with the marks and comments that you have given so far."""
    from labkit.course.intake import exchange
    from labkit.course.publish import publish
    from labkit.course.reports import handback

    course = open_course(folder)
    lab = course.lab(assignment)
    _require_zip(file)
    with course.writing():
        standings = next(each.standings for each in publish(course) if each.lab == lab)
        if not (pages := handback.pages(course, lab, standings)):
            raise LabkitError(f"{lab.name} has no feedback pages yet. First collect it, and: labkit course grade DIR")
        if file is None:
            sent = exchange.release_feedback(course, lab, pages)
            say(f"Put {counted(len(sent), 'page')} into the exchange.")
            listing("Their work did not come that way, so name a zip for", sorted(pages.keys() - set(sent)))
        else:
            handback.write_zip(file, pages)
            say(f"Wrote {counted(len(pages), 'page')} to {file}")
    listing("No page for", [name for name, each in standings.items() if each.attempts and name not in pages])
    listing("Written answers are not all marked for", [each for each in pages if standings[each].unmarked_answers])


@app.command()
def export(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="The .csv or .xlsx file to write.")],
    kind: Annotated[str, typer.Option("--format", help="nbgrader, canvas, moodle or totals.")] = "nbgrader",
    assignment: Annotated[str | None, typer.Option(help="Only this one.")] = None,
    out_of: Annotated[
        float | None, typer.Option(help="For Canvas or Moodle, scale each score to this maximum.")
    ] = None,
) -> None:
    """Write the marks: in nbgrader's columns, as an import for Canvas or Moodle, or as weighted totals."""
    from labkit.course.publish import refresh
    from labkit.course.records import transaction
    from labkit.course.reports.export import export

    course = open_course(folder)
    with transaction():
        warnings = export(course, file, kind, assignment, out_of)
        refresh(course)
    say("\n".join([f"Wrote {file}", *warnings]))
    if warnings:
        say(f"For what to do about these: labkit course status {shlex.quote(course.typed)}")


@app.command()
def similarity(folder: Folder, assignment: Assignment) -> None:
    """Report which answers compile to much the same code. It is evidence for you, and changes no mark."""
    from labkit.course.course import REPORTS
    from labkit.course.records import write_whole
    from labkit.course.reports.pages import render
    from labkit.course.reports.similarity import class_similarities

    course = open_course(folder)
    with console.status(Text("Compiling")) as status:
        found = class_similarities(course, course.lab(assignment), lambda name: status.update(Text(name)))
    page = course.root / REPORTS / f"similarity-{assignment}.html"
    write_whole(page, render("similarity", lab=assignment, found=found).encode())
    typical = f" Two are typically {found.typical:.0%} alike." if found.compared > 1 else ""
    say(f"Compared {counted(found.compared, 'answer')}.{typical}")
    for program in found.identical[:10]:
        listing("The same compiled code", program.names)
    for match in [*found.pairs[:10], *found.published[:10]]:
        say(f"{match.score:>4.0%}  {', '.join(match.first.names[:5])} and {', '.join(match.second.names[:5])}")
    say(f"Wrote {page}, which has them all, with their code side by side.")


@app.command()
def pin(folder: Folder) -> None:
    """Accept the models and samples that this computer has now, as after an upgrade. Marks may change."""
    from labkit.course.grading.terms import pin

    course = open_course(folder)
    with course.writing():
        labs = {lab.name: lab.task for lab in course.labs()}
        for name, task in ({name: name for name in course.unreleased_labs()} | labs).items():
            pinned = pin(course.root, task, course.settings(name))
            say(f"{name}: {pinned['model']}; {pinned['samples']} samples; {pinned['hash'][:12]}")
    say("To see what that changes: labkit course grade DIR --preview")
