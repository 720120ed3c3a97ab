"""The page that a student sees first: the notebooks in the course's order, and how to work in them."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import NamedTuple

NAME = "START-HERE.ipynb"
_CELL_IDS = ("notebooks", "how-to-work")


class Lesson(NamedTuple):
    name: str
    teaches: str
    needs: str
    hours: float
    marked: bool


# A test holds this to the table in docs/course-map.md, which an installed labkit does not have.
COURSE = (
    Lesson("intro-mlu", "cores, on-chip memory, copies and vector instructions", "", 2, False),
    Lesson(
        "sbc-mlu", "fusing three operators of EAST; quantising a model and editing its graph", "`intro-mlu`", 4, True
    ),
    Lesson("nms-mlu", "YOLOv3's suppression, from one tile to four cores that must agree", "`sbc-mlu`", 8, True),
    Lesson("bmm-mlu", "BERT's matrix products: padding, tiling, SRAM and double buffering", "`sbc-mlu`", 8, True),
    Lesson("intro-simt", "threads, warps, divergence, coalescing and shared memory, in eleven puzzles", "", 3, False),
    Lesson("opencl", "one launch, from the host call to the warps", "`intro-simt`", 0.5, False),
    Lesson("sbc-simt", "coalescing, divergence and work for each thread", "`intro-simt`", 3, True),
    Lesson("nms-simt", "reductions, ballots and bit masks", "`sbc-simt`", 5, True),
    Lesson("bmm-simt", "shared tiles, bank conflicts and register blocking", "`sbc-simt`", 5, True),
    Lesson("gpu-inside", "the divergence stack, warp schedulers and the compiler", "`intro-simt`", 3, True),
    Lesson("qbn", "one quantised operator on both machines", "`intro-mlu`, `intro-simt`", 2, True),
    Lesson("lenet", "how a framework runs and trains a network on a GPU", "`intro-simt`", 3, True),
    Lesson("energy", "memory plans, dataflows and what each costs in energy", "`intro-mlu`", 2, True),
    Lesson("stream", "a video pipeline: queues, back-pressure and the bottleneck", "`nms-mlu` helps", 1.5, True),
)

_HOW_TO_WORK = """\
## How to work

- **Shift+Enter** runs a cell. Go from the top down, and replace each `# YOUR CODE HERE` and the `pass` under it.
- After you change a cell, run it again, and then its check. A check sees only the cells that you have run.
- When you come back another day, choose **Run > Run All Cells** first, since Python has forgotten them all.
- `help(bang.mul_const)` describes a function. **View > Show Line Numbers** helps you find the line that an error names.
- Before you hand in a marked lab, choose **Kernel > Restart Kernel and Run All Cells**, look at the mark, and save.
- For a clean copy of a notebook, rename yours and start labkit again. It never writes over your work.

JupyterLab's *kernel* is the Python that runs your cells. A lesson's *kernel* is a function that runs on the card."""


def content(present: Collection[str]) -> bytes:
    """The page as a notebook, which JupyterLab shows as text with links. A course may hand out only some lessons."""
    lessons = [lesson for lesson in COURSE if lesson.name in present]
    rows = [
        f"| {_link(each.name)} | {each.teaches} | {each.needs} | {each.hours:g} | {_yes(each)} |" for each in lessons
    ]
    rows += [f"| {_link(name)} | | | | |" for name in sorted({*present} - {lesson.name for lesson in COURSE})]
    first = f"Begin with **{_link(lessons[0].name)}**, and go down the table" if lessons else "Choose a notebook"
    lines = [
        "# Start here",
        "",
        "You will program two simulated accelerators, an MLU and a GPU. You need NumPy, and nothing about hardware.",
        "",
        f"{first}, unless your instructor gives another order. The hours are estimates.",
        "",
        "| notebook | teaches | needs | hours | marked |",
        "|:--|:--|:--|--:|:--|",
        *rows,
    ]
    cells = [
        {"cell_type": "markdown", "id": name, "metadata": {"editable": False}, "source": text}
        for name, text in zip(_CELL_IDS, ("\n".join(lines), _HOW_TO_WORK), strict=True)
    ]
    # Without a kernel's name, JupyterLab would begin by asking the student to choose one.
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}}
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}, indent=1).encode()


def is_untouched(page: bytes) -> bool:
    """Whether this is a start page to which the student has added nothing. JupyterLab may have saved it again."""
    try:
        return [cell["id"] for cell in json.loads(page)["cells"]] == list(_CELL_IDS)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _link(name: str) -> str:
    return f"[{name}]({name}/{name}.ipynb)"


def _yes(lesson: Lesson) -> str:
    return "yes" if lesson.marked else "no"
