"""Kernels and constants from a file or from cells, which are read and compiled but never run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from labkit import bang, cuda  # noqa: F401 (they register the names that an answer can import)
from labkit.compiler.c import sources
from labkit.compiler.cells import Cell, read_cells, running_shell
from labkit.compiler.module import Module, OtherCode
from labkit.compiler.values import Namespace
from labkit.languages.bang_c import functions, notebooks

OtherCode.reader = notebooks.AnswerC
if (_shell := running_shell()) is not None:
    notebooks.register(_shell)


def load(path: str | Path) -> Module:
    """What a ``.py``, ``.ipynb``, ``.mlu`` or ``.cl`` file defines, by name: ``load("gemm.mlu").gemm16Kernel``."""
    path = Path(path)
    if path.suffix.lower() in (".mlu", ".h"):
        return Module.of(Namespace(path.name, functions.members(sources.from_file(path))))
    if path.suffix.lower() == ".cl":
        from labkit.languages.opencl_c import kernels  # Few programs need it.

        return Module.of(Namespace(path.name, kernels.members(sources.from_file(path))))
    cells = read_cells(path)
    module = Module(cells)
    if path.suffix.lower() == ".py" and module.problems:
        raise module.problems[0]
    return module


def load_cells(cells: Sequence[Cell]) -> Module:
    """What these cells define. A cell with a syntax error is skipped, and listed in the result's ``problems``."""
    return Module(cells)
