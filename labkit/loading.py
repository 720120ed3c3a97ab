"""Kernels and constants from a file or from cells, which are read and compiled but never run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from labkit import languages  # noqa: F401 (it fills the table)
from labkit.compiler import language, session
from labkit.compiler.c import functions, notebooks, sources
from labkit.compiler.cells import Cell, read_cells
from labkit.compiler.module import Module
from labkit.compiler.values import Namespace
from labkit.display import running_shell
from labkit.errors import LabkitError

if (_shell := running_shell()) is not None:
    notebooks.register(_shell)
    session.watch(_shell)


def load(
    path: str | Path, include: Sequence[str | Path] | str | Path = (), define: Mapping[str, object] | None = None
) -> Module:
    """What a ``.py``, ``.ipynb``, ``.mlu``, ``.cu`` or ``.cl`` file defines, by name: ``load("gemm.mlu").kernel``.

    For C, ``include`` lists folders of headers and ``define`` gives macros, as a compiler's ``-I`` and ``-D`` do.
    """
    path = Path(path)
    if written_in := language.of_file(path.name):
        files = sources.from_file(path, [include] if isinstance(include, str | Path) else include)
        return Module.of(Namespace(path.name, functions.members(written_in, files, sources.defines(define or {}))))
    if include or define:
        raise LabkitError(f"include and define are for C, but {path.name} is not a file of C.")
    cells = read_cells(path)
    module = Module(cells)
    if path.suffix.lower() == ".py" and module.problems:
        raise module.problems[0]
    return module


def load_cells(cells: Sequence[Cell]) -> Module:
    """What these cells define. A cell with a syntax error is skipped, and listed in the result's ``problems``."""
    return Module(cells)
