"""The table of the labs in the order of a term, from what each lab says of itself."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable

from labkit.errors import LabkitError
from labkit.marking.catalogue import find
from labkit.marking.lab import Lab


def in_order(names: Iterable[str]) -> dict[str, Lab | None]:
    """A notebook that is no lab, or whose lab has a mistake, comes last."""
    labs: dict[str, Lab | None] = dict.fromkeys(sorted(names))
    for name in labs:
        with contextlib.suppress(LabkitError):
            labs[name] = find(name)
    weeks = {name: lab.week if lab and lab.week is not None else math.inf for name, lab in labs.items()}
    return {name: labs[name] for name in sorted(labs, key=lambda name: (weeks[name], labs[name] is None))}


def table(labs: dict[str, Lab | None], link: Callable[[str], str] = "`{}`".format) -> list[str]:
    """The lines of a Markdown table."""
    lines = ["| week | notebook | teaches | needs | hours | marked |", "|--:|:--|:--|:--|--:|:--|"]
    for name, lab in labs.items():
        cells = ["", link(name), "", "", "", ""]
        if lab:
            week = "" if lab.week is None else str(math.floor(lab.week))
            needs, hours = ", ".join(f"`{each}`" for each in lab.needs), f"{lab.hours:g}" if lab.hours else ""
            cells = [week, link(name), lab.title.replace("|", r"\|"), needs, hours, "yes" if lab.exercises else "no"]
        lines.append(f"| {' | '.join(cells)} |")
    return lines
