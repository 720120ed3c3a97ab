"""The text of an answer: the cells of a notebook, or one file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from labkit.compiler import language, limits
from labkit.compiler.wording import Wording
from labkit.errors import Location
from labkit.text import FileError, read_text, unix_line_ends


@dataclass(frozen=True)
class Cell:
    text: str
    name: str
    """How messages refer to it, such as ``cell 7`` or ``answer.py``."""

    @cached_property
    def lines(self) -> list[str]:
        return unix_line_ends(self.text).split("\n")

    def locate(self, line: int, function: str = "", wording: Wording | None = None) -> Location:
        line = max(1, min(line, len(self.lines)))
        # A lone surrogate, which JSON allows, could not be printed.
        text = self.lines[line - 1][:1000].encode(errors="replace").decode()
        return Location(self.name, line, text, function, wording)


def read_cells(path: str | Path) -> list[Cell]:
    """The code of a ``.py`` file as one cell, or the code cells of a ``.ipynb`` file; then the C files that it uses."""
    cells = _own_cells(Path(path))
    return [*cells, *files_beside(path, cells)]


def files_beside(path: str | Path, cells: Sequence[Cell]) -> list[Cell]:
    """The C files in the folder of the answer at ``path`` that its cells load or include, as further cells."""
    from labkit.compiler.c import sources  # It needs this module.

    return sources.files_beside(Path(path).parent, cells)


def _own_cells(path: Path) -> list[Cell]:
    if path.suffix.lower() == ".py":
        return [Cell(read_text(path, 4 * limits.CELL_CHARACTERS), path.name)]
    if language.of_file(path.name):
        raise FileError(
            f'An answer is a .py file or a notebook. Load {path.name} there, with labkit.load("{path.name}").'
        )
    if path.suffix.lower() != ".ipynb":
        raise FileError(f"{path} is neither a .py file nor a .ipynb notebook.")
    return code_cells(read_notebook(path))


@dataclass(frozen=True)
class SavedCell:
    """The little that is taken from a cell of a student's file."""

    kind: str
    """The cell type that the file gives."""
    text: str
    claims: tuple[str, ...] = ()
    """Its grade id and its cell id. They have no effect on a file's mark."""
    line: int = 0
    """In a script, how many lines stand above it."""


def read_notebook(path: Path) -> list[SavedCell]:
    return saved_cells(parse_notebook(read_text(path, limits.NOTEBOOK_BYTES), str(path)))


def parse_notebook(text: str, name: str) -> dict[str, Any]:
    if not text.strip():
        raise FileError(f"{name} is empty.")
    try:
        notebook = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FileError(f"{name} is not a whole notebook: its JSON is broken ({error}).") from None
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise FileError(f"{name} is not a notebook in format 4: it has no list of cells.")
    for number, cell in enumerate(notebook["cells"], start=1):
        source = cell.get("source") or "" if isinstance(cell, dict) and cell.get("cell_type") == "code" else ""
        if not all(isinstance(part, str) for part in (source if isinstance(source, list) else [source])):
            raise FileError(f"{name} is damaged: the source of cell {number} is not text.")
    return notebook


def saved_cells(notebook: dict[str, Any]) -> list[SavedCell]:
    """One for each entry of the file, whatever it holds."""
    return [_saved_cell(cell) if isinstance(cell, dict) else SavedCell("raw", "") for cell in notebook["cells"]]


def _saved_cell(cell: dict[str, Any]) -> SavedCell:
    source = cell.get("source")
    lines = source if isinstance(source, list) else [source]
    text = unix_line_ends("".join(line for line in lines if isinstance(line, str)))
    claim: Any = cell
    for key in ("metadata", "nbgrader", "grade_id"):
        claim = claim.get(key) if isinstance(claim, dict) else None
    claims = tuple(each for each in (claim, cell.get("id")) if isinstance(each, str))
    return SavedCell(str(cell.get("cell_type")), text, claims)


def code_cells(saved: Sequence[SavedCell]) -> list[Cell]:
    """Numbered by their place among all the cells."""
    return [Cell(cell.text, f"cell {number}") for number, cell in enumerate(saved, start=1) if cell.kind == "code"]
