"""The page that a student sees first: the notebooks in the course's order, and how to work in them."""

from __future__ import annotations

import json
from collections.abc import Collection

NAME = "START-HERE.ipynb"
_CELL_IDS = ("notebooks", "how-to-work")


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
    from labkit.marking import course_map

    labs = course_map.in_order(present)
    first = f"Begin with **{_link(next(iter(labs)))}**, and go down the table" if labs else "Choose a notebook"
    lines = [
        "# Start here",
        "",
        "You will program two simulated accelerators, an MLU and a GPU. You need NumPy, and nothing about hardware.",
        "",
        f"{first}, unless your instructor gives another order. The hours are estimates.",
        "",
        *course_map.table(labs, _link),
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
