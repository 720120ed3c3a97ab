"""``labkit course new`` and ``labkit course verify``."""

from __future__ import annotations

import textwrap
from typing import Annotated

import typer

from labkit.cli.course_arguments import Folder
from labkit.cli.progress import say

app = typer.Typer()
Name = Annotated[str, typer.Argument(metavar="NAME", help="The lab's name, such as softmax.")]


@app.command()
def new(folder: Folder, name: Name, machine: Annotated[str, typer.Option(help="gpu or mlu.")] = "gpu") -> None:
    """Write a small working lab to DIR/labs/NAME, for you to turn into your own."""
    from labkit.course.authoring import new_lab
    from labkit.course.course import checked_path

    say(f"Wrote {new_lab(checked_path(folder), name, machine)}")
    say("lab.py is the problem, lesson.py the notebook, strict.toml the tiers, and answers/ has an answer for each.")
    say(f"Edit them, and then: labkit course verify DIR {name}")


@app.command()
def verify(
    folder: Folder,
    name: Name,
    variant: Annotated[str | None, typer.Option(metavar="CODE", help="Another variant than the course's.")] = None,
) -> None:
    """Exit with 0 if each of a lab's answers gets its mark, the blank notebook gets 0, and nothing leaks."""
    from labkit.course import authoring
    from labkit.course.course import checked_path

    failures = 0
    for holds, words in authoring.verify(checked_path(folder), name, variant):
        say(("ok      " if holds else "FAILED  ") + textwrap.indent(words, " " * 8).lstrip())
        failures += not holds
    if failures:
        raise typer.Exit(1)
    say(f"Next: labkit course release DIR {name} --bundle students.zip")
