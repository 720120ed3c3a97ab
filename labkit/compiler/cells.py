"""The text of an answer: the code cells of a notebook, a running session, or one file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from labkit.compiler import language, limits
from labkit.compiler.wording import Wording
from labkit.display import running_shell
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
    text = read_text(path, limits.NOTEBOOK_BYTES)
    if not text.strip():
        raise FileError(f"{path} is empty.")
    try:
        notebook = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not a whole notebook: its JSON is broken ({error}).") from None
    return notebook_cells(notebook, str(path))


def notebook_cells(notebook: Any, name: str = "The file") -> list[Cell]:
    """The code cells of a parsed notebook, numbered by their place among all its cells."""
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list):
        raise FileError(f"{name} is not a notebook in format 4: it has no list of cells.")
    found = []
    for number, cell in enumerate(cells, start=1):
        if isinstance(cell, dict) and cell.get("cell_type") == "code":
            source = cell.get("source") or ""
            parts = source if isinstance(source, list) else [source]
            if not all(isinstance(part, str) for part in parts):
                raise FileError(f"{name} is damaged: the source of cell {number} is not text.")
            found.append(Cell("".join(parts), f"cell {number}"))
    return found


def session_cells() -> list[Cell]:
    """The cells that this IPython session has run, as they were typed. A repeated cell counts where it last ran."""
    shell = running_shell()
    if shell is None or shell.history_manager is None:
        return []
    latest: dict[str, int] = {}
    for count, text in enumerate(shell.history_manager.input_hist_raw):
        latest.pop(text, None)
        latest[text] = count
    cells = [Cell(text, f"cell [{count}]") for text, count in latest.items() if text.strip()]
    return [*cells, *files_beside("this notebook", cells)]
