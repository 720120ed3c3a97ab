"""``labkit course grade``."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import progress

from labkit.cli.course_arguments import open_course
from labkit.cli.marks import print_items
from labkit.cli.progress import console, say
from labkit.errors import LabkitError

if TYPE_CHECKING:
    from labkit.course.course import Course, Lab
    from labkit.course.grading.grade import Grader, Line, Summary

WATCH_SECONDS = 2


def grade(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The course's folder.")],
    assignment: Annotated[str | None, typer.Argument(help="Without it, every lab.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Local workers. One a core by default.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use a Dask cluster's workers.")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only show which marks would change.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Mark again even what has not changed.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Go on collecting and marking until Ctrl-C.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Let an upgrade of labkit change given marks.")] = False,
) -> None:
    """Mark whatever is new or has changed, and write the gradebook, the feedback pages and the class page.

    It can be stopped at any moment, and carries on when run again. It exits with 1 if a readable file got no mark.
    """
    from labkit.course.grading.grade import Grader
    from labkit.course.grading.workers import Workers
    from labkit.course.publish import CLASS_PAGE

    if watch and (preview or force or accept):
        raise LabkitError("--watch cannot be used with --preview, --force or --accept.")
    course = open_course(folder)
    labs = course.labs(assignment)
    if assignment is None:
        for name in (name for name, lab in course.assignments().items() if lab is None):
            say(f"{name} is an ordinary assignment, which runs students' code. To mark it: nbgrader autograde {name}")
    if not labs and not watch:
        raise LabkitError("No lab has been released yet. First: labkit course release DIR ASSIGNMENT")
    with Workers(jobs, scheduler) as workers:
        grader = Grader(course, workers, preview=preview, force=force, accept=accept)
        if watch:
            _watch(grader, assignment)
        with showing_progress(grader):
            summary = grader.grade(labs)
    _print_summary(course, labs, summary, preview)
    if not preview:
        say(f"\nFeedback is in {course.folder('feedback', '', '')}, and the class page is {course.root / CLASS_PAGE}")
    raise typer.Exit(int(any(line.flagged and not line.by_hand for line in summary.lines)))


@contextmanager
def showing_progress(grader: Grader) -> Iterator[None]:
    """A line for each mark, and in a terminal a bar under them."""
    columns = (progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn())
    with progress.Progress(
        *columns, progress.TimeRemainingColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)

        def on_mark(line: Line) -> None:
            bar.advance(task)
            count = f"{bar.tasks[0].completed:.0f} of {bar.tasks[0].total:.0f}"
            say(f"      {count}  {line.lab}  {line.student}  {'no mark' if line.problem else _mark(line.after)}")

        grader.on_start, grader.on_mark = lambda count: bar.update(task, total=count), on_mark
        yield


def _watch(grader: Grader, assignment: str | None) -> None:
    from labkit.course.intake import exchange
    from labkit.course.records import signature

    course, seen, told = grader.course, None, set()
    say("Marking work as it arrives. To stop, press Ctrl-C.")
    while True:
        try:
            labs = course.labs(assignment)
            exchanged = labs if exchange.is_open(course) else []
            files = [
                course.root / "gradebook.db",
                *(path for lab in labs for path in course.files_in("submitted", lab.name)),
            ]
            arrivals = [exchange.inbound(course, lab) for lab in exchanged], [(path, signature(path)) for path in files]
            problems, seen = _collect_and_mark(grader, exchanged, labs) if arrivals != seen else [], arrivals
        except LabkitError as error:  # Another command may be at work, or a rubric half edited.
            problems = [("trying again", str(error))]
        remarks("No mark", [each for each in dict.fromkeys(problems) if each not in told])
        told.update(problems)
        time.sleep(WATCH_SECONDS)


def _collect_and_mark(grader: Grader, exchanged: Sequence[Lab], labs: Sequence[Lab]) -> list[tuple[str, str]]:
    from labkit.course.intake.collect import collect

    problems = [(each.subject, each.text) for lab in exchanged for each in collect(grader.course, lab).problems]
    with showing_progress(grader):
        problems += [(line.student, line.problem) for line in grader.grade(labs).lines if line.problem]
    grader.retry = False
    return problems


def _print_summary(course: Course, labs: Sequence[Lab], summary: Summary, preview: bool) -> None:
    from labkit.course.reports.status import HELD, NOTES, UNCLAIMED

    if not summary.lines:
        say("Nothing has been handed in yet. First: labkit course collect DIR ASSIGNMENT PATH")
    for lab in labs:
        lines, status = [line for line in summary.lines if line.lab == lab.name], summary.status[lab.name]
        if not lines and not status.unclaimed:
            continue
        marked = [line for line in lines if not line.problem]
        fresh = sum(line.fresh for line in marked)
        changed = [line for line in marked if line.after != line.before and (preview or line.before is not None)]
        if preview:
            say(f"\n{lab.name}: {len(changed)} of {len(marked)} marks would change. Nothing was written.", style="bold")
        else:
            say(f"\n{lab.name}: {fresh} marked now, {len(marked) - fresh} unchanged.", style="bold")
        spread = sorted(Counter(line.after or 0 for line in marked).items(), reverse=True)
        say("  " + ", ".join(f"{count} with {mark:g}" for mark, count in spread))
        remarks("Would change" if preview else "Changed", [(line.student, _change(line)) for line in changed])
        if proposed := [
            (line.student, f"{_mark(line.before)} -> {_mark(line.proposed)}")
            for line in lines
            if line.proposed is not None
        ]:
            remarks("Not changed yet: the same work gets another mark, now that the marking code has changed", proposed)
            say("  To apply these, run the same command with --accept.")
        if preview:
            remarks("No mark", [(line.student, line.problem) for line in lines if line.problem and not line.by_hand])
            continue
        sections = status.sections(course)
        for heading in (HELD, UNCLAIMED, NOTES):
            print_items(heading, [each for each in sections.get(heading, []) if not each.command.endswith("--accept")])


def _change(line: Line) -> str:
    return f"{_mark(line.before)} -> {_mark(line.after)}" + "; the mark that you set by hand stands" * line.by_hand


def _mark(points: float | None) -> str:
    return "none" if points is None else f"{points:g}"


def remarks(heading: str, rows: Sequence[tuple[str, str]]) -> None:
    if rows:
        say(f"\n{heading} ({len(rows)})", style="bold")
    for subject, text in rows:
        say(f"  {subject}: {text}".replace("\n", "\n    "))
