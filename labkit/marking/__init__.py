"""Marks an answer against a rubric, without running any of the student's Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from labkit.marking.report import Figure, Report, Tier

if TYPE_CHECKING:
    from labkit.compiler.cells import Cell

__all__ = ["PUBLIC_SEED", "Figure", "Report", "Tier", "assignments", "check", "mark"]

PUBLIC_SEED = 2015


def assignments() -> list[str]:
    """The names of the assignments that can be marked."""
    return ["sbc-mlu"]


def mark(
    assignment: str,
    cells: Sequence[Cell],
    *,
    edition: str = "builtin",
    rubric: str | Path = "textbook",
    seed: int | str = PUBLIC_SEED,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Mark the answer in `cells`. `progress` is told the name of each stage as it starts.

    Whatever is wrong with the answer ends up in the report. A LabkitError means that the installation, the data
    or the rubric is at fault, and that no mark could be given.
    """
    raise NotImplementedError


def check(
    assignment: str,
    file: str | Path | None = None,
    *,
    edition: str = "builtin",
    rubric: str | Path = "textbook",
    step: str | None = None,
) -> Report:
    """Mark a .py or .ipynb file on the public seed, or with no file, the cells run so far in this notebook.

    With `step` ("kernel", "operator", "quantisation" or "graph") it checks that step alone, and the result has
    `.passed` in place of a score.
    """
    raise NotImplementedError
