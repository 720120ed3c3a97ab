"""``labkit demo``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Column, Table

from labkit.cli.grade import showing_progress
from labkit.cli.progress import console, say, step, warm_up_engines
from labkit.errors import LabkitError

if TYPE_CHECKING:
    from labkit.course.demo import Result


MOST_WORKERS = 4


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the course.")] = Path("labkit-demo"),
    lab: Annotated[str | None, typer.Option(help="Only this lab.")] = None,
) -> None:
    """Mark a small sample class through nbgrader, and write its feedback pages."""
    from labkit.course.demo import Demo
    from labkit.course.grading.grade import Grader
    from labkit.course.grading.workers import Workers, default_jobs
    from labkit.course.publish import CLASS_PAGE

    run = Demo(folder, lab)
    warm_up_engines("[1/4] ")
    with step(f"[2/4] Making an nbgrader course in {run.root}"):
        course = run.make_course()
    with step(f"[3/4] Releasing the labs, and collecting {len(run.submissions)} generated notebooks"):
        run.release_and_collect(course)
    with Workers(min(default_jobs(), MOST_WORKERS)) as workers:
        say(f"[4/4] Marking on {workers.jobs} workers, into nbgrader's gradebook and feedback pages")
        grader = Grader(course, workers)
        with showing_progress(grader):
            lines = grader.grade(course.labs()).lines
    if failed := next((line for line in lines if line.problem), None):
        raise LabkitError(f"{failed.student} got no mark for {failed.lab}. {failed.problem}\nTry `labkit doctor`.")

    by_lab = [run.results(course, assignment) for assignment in run.assignments]
    _print_marks(by_lab)
    faulty = next((result for result in by_lab[0] if result.submission.mistake), by_lab[0][-1])
    say("Where to look", style="bold")
    say(f"  Feedback on the best answer   {by_lab[0][0].feedback}")
    say(f"  Feedback on a fault           {faulty.feedback}")
    say(f"  The class page                {course.root / CLASS_PAGE}")
    say(f"  The course and its gradebook  {run.root}")
    say("\nTo try the labs yourself: labkit lab (in a checkout, ./run lab)")


def _print_marks(by_lab: list[list[Result]]) -> None:
    numbers = (f"mark\n({by_lab[0][0].report.rubric})", "under\ntextbook", "kernel ms\n(simulated)")
    names = [Column(title, no_wrap=True) for title in ("lab", "student")]
    columns = [Column(title, justify="right", no_wrap=True) for title in numbers]
    table = Table(*names, *columns, "what they did", box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for result in (result for results in by_lab for result in results):
        report = result.report
        table.add_row(
            report.assignment,
            result.submission.student,
            f"{result.score:g}",
            str(report.marks.get("textbook", "-")),
            "-" if report.kernel_ms is None else f"{report.kernel_ms:.3f}",
            result.submission.about,
        )
    console.print(table, soft_wrap=False)
    for report in (results[0].report for results in by_lab):
        say(f"{report.assignment}: edition {report.edition}; {report.model}; {report.sample_size} samples", style="dim")
    say("")
