"""Cells of C: the magics that run them, and the reader that gives a grader the same functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from labkit.compiler.c import sources
from labkit.compiler.c.functions import members
from labkit.compiler.c.parsing import Exhausted
from labkit.compiler.c.sources import CCell, Sources
from labkit.compiler.cells import Cell
from labkit.compiler.language import CLanguage, c_languages, of_file
from labkit.compiler.session import session_cells
from labkit.compiler.values import Compiled, Namespace, Value
from labkit.errors import CompileError, LabkitError

MOST_UNITS = 16
"""The cells and files of one answer that are compiled. Earlier versions of a cell do not count."""


def names_in(cell: Cell) -> list[str]:
    """What a cell seems to define, even if it does not compile."""
    qualifiers = "|".join(each.qualifiers for each in c_languages())
    return re.findall(rf"(?:{qualifiers})[^;{{}}()]{{0,200}}?(\w+)\s*\(", cell.text)


class CCode:
    """The C of one answer."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._files = sources.own_files(cells)
        self._compiled: set[tuple[Sources, tuple[str, ...]]] = set()
        self._bomb: CompileError | None = None
        self._cells: dict[Cell, dict[str, Value] | CompileError] = {}
        redefined: set[str] = set()
        for cell in reversed(cells):
            if cell in self._cells or (code := sources.as_c(cell)) is None:
                continue
            names = names_in(cell)
            self._cells[cell] = {}
            if code.language and not (names and redefined.issuperset(names)):
                try:
                    self._cells[cell] = defined = self._members(code, with_constants=False)
                    redefined.update(defined)
                except CompileError as error:
                    self._cells[cell] = error

    def _members(
        self, code: CCell, include: Sequence[str] = (), options: tuple[str, ...] = (), *, with_constants: bool
    ) -> dict[str, Value]:
        assert code.language
        gathered = sources.of_cell(code, self._files.get, include)
        if (gathered, options) not in self._compiled:
            if self._bomb:
                raise self._bomb
            if len(self._compiled) == MOST_UNITS:
                raise CompileError(f"An answer can have {MOST_UNITS} cells and files of C.", code.code.locate(1))
        try:
            self._compiled.add((gathered, options))
            return members(code.language, gathered, options, with_constants=with_constants, is_answer=True)
        except Exhausted as error:
            self._bomb = error
            raise

    def read(self, cell: Cell) -> dict[str, Value] | None:
        """What the cell defines, or None if it is Python."""
        defined = self._cells.get(cell)
        if isinstance(defined, CompileError):
            raise defined
        return defined

    def load(self, path: str, include: Sequence[str] = (), options: tuple[str, ...] = ()) -> Namespace | None:
        """What one of the answer's own files defines, or None if it has no such file."""
        path = sources.tidy(path)
        language = of_file(path)
        if path not in self._files or not language:
            return None
        code = CCell(self._files[path], path, language)
        return Namespace(path, self._members(code, include, options, with_constants=True))


def register(shell: Any) -> None:
    """Add each language's magic to an IPython shell."""
    for language in c_languages():
        if language.magic:
            shell.register_magic_function(_magic(shell, language), "cell", language.magic)


def _magic(shell: Any, language: CLanguage) -> Callable[[str, str], None]:
    name = f"%%{language.magic}"

    def magic(line: str, text: str) -> None:
        cells = session_cells()
        typed = (each for each in reversed(cells) if each.text.lstrip().startswith(name))
        cell = next((each for each in typed if each.text.rstrip().endswith(text.rstrip())), None)
        if cell is None:  # The cell is run from Python, or history is off.
            cell = Cell(f"{name} {line}\n{text}", "this cell")
            cells = [*cells, cell, *sources.files_beside(Path.cwd(), [*cells, cell])]
        code = sources.as_c(cell)
        assert code
        if line.strip() and not code.path:
            raise LabkitError(
                f"{name} takes nothing, or a file's name such as macro.h, but it is given {line.strip()}."
            )
        if code.language:
            defined = members(language, sources.of_cell(code, sources.own_files(cells).get), with_constants=False)
            shell.user_ns.update({name: each for name, each in defined.items() if isinstance(each, Compiled)})

    magic.__doc__ = (
        f"Compile the cell as {language.name}, and define its kernels and device functions.\n\n"
        f"With a header's name, as in {name} macro.h, other cells can include it instead."
    )
    return magic
