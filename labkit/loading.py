"""Kernels and constants from a file or from cells, which are read and compiled but never run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from labkit import bang  # noqa: F401 (registers the names that an answer can import)
from labkit.compiler.cells import Cell, read_cells
from labkit.compiler.module import Module


def load(path: str | Path) -> Module:
    """What a ``.py`` file or a notebook defines, by name: ``load("answer.py").sbc``."""
    cells = read_cells(path)
    module = Module(cells)
    if len(cells) == 1 and module.problems:
        raise module.problems[0]
    return module


def load_cells(cells: Sequence[Cell]) -> Module:
    """What these cells define. A cell with a syntax error is skipped, and listed in the result's ``problems``."""
    return Module(cells)
