"""``labkit demo``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Column, Table

from labkit.cli.progress import console, step, warm_up_engine

if TYPE_CHECKING:
    from labkit.course.demo import Result


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the course.")] = Path("labkit-demo"),
) -> None:
    """Mark a small sample class through nbgrader, and write its feedback pages."""
    from labkit.course.demo import Demo

    run = Demo(folder)
    count = len(run.sample.submissions)
    warm_up_engine("[1/5] ")
    with step(f"[2/5] Making an nbgrader course in {run.course}"):
        run.make_course()
    with step(f"[3/5] nbgrader generate_assignment; {count} generated students hand in their notebooks"):
        run.release_and_collect()
    with step("[4/5] nbgrader autograde"):
        for number, submission in enumerate(run.autograde(), start=1):
            console.print(f"      marked {submission.student} ({number} of {count})")
    with step("[5/5] nbgrader generate_feedback"):
        run.write_feedback()

    results = run.results()
    for assignment in run.assignments:
        _print_marks([result for result in results if result.submission.assignment == assignment])
    faulty = next((result for result in results if result.submission.mistake), results[-1])
    console.print("\nWhere to look", style="bold")
    console.print(f"  Feedback on the best answer   {results[0].feedback}")
    console.print(f"  Feedback on a fault           {faulty.feedback}")
    console.print(f"  The course and its gradebook  {run.course}")
    console.print("\nTo try the lab yourself: labkit lab (in a checkout, ./run lab)")


def _print_marks(results: list[Result]) -> None:
    first = results[0].report
    others = [rubric for rubric in first.marks if rubric != first.rubric]
    numbers = [f"mark\n({first.rubric})", *(f"under\n{rubric}" for rubric in others), "kernel ms\n(simulated)"]
    columns = [Column(title, justify="right", no_wrap=True) for title in numbers]
    table = Table(Column("student", no_wrap=True), *columns, "what they did", box=box.SIMPLE_HEAD)
    for result in results:
        report = result.report
        table.add_row(
            result.submission.student,
            f"{result.score:g}",
            *(str(report.marks[rubric]) for rubric in others),
            "-" if report.kernel_ms is None else f"{report.kernel_ms:.3f}",
            result.submission.about,
        )
    console.print(f"\n{first.assignment}", style="bold")
    console.print(f"Edition {first.edition}; model: {first.model}; {first.sample_size} samples")
    console.print(table, soft_wrap=False)
