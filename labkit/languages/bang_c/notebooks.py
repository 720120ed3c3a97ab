"""``%%bangc`` cells: the magic that runs them, and the reader that gives a grader the same functions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labkit.compiler.c import sources
from labkit.compiler.c.parsing import Exhausted
from labkit.compiler.c.sources import CCell, Sources
from labkit.compiler.cells import Cell, session_cells
from labkit.compiler.module import OtherCode
from labkit.compiler.values import Compiled, Namespace, Value
from labkit.errors import CompileError, LabkitError
from labkit.languages.bang_c.functions import members

MOST_UNITS = 16
"""The cells and files of one answer that are compiled. Earlier versions of a cell do not count."""

_DEFINED = re.compile(r"__mlu_(?:entry|global|func|device)__[^;{}()]{0,200}?(\w+)\s*\(")


class AnswerC(OtherCode):
    """The BANG C of one answer."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._files = sources.own_files(cells)
        self._compiled: set[Sources] = set()
        self._bomb: CompileError | None = None
        self._cells: dict[Cell, dict[str, Value] | CompileError] = {}
        redefined: set[str] = set()
        for cell in reversed(cells):
            if cell in self._cells or (code := sources.as_c(cell)) is None:
                continue
            names = self.names_in(cell)
            self._cells[cell] = {}
            if code.is_compiled and not (names and redefined.issuperset(names)):
                try:
                    self._cells[cell] = defined = self._members(code, with_constants=False)
                    redefined.update(defined)
                except CompileError as error:
                    self._cells[cell] = error

    def _members(self, code: CCell, *, with_constants: bool) -> dict[str, Value]:
        gathered = sources.of_cell(code, self._files.get)
        if gathered not in self._compiled:
            if self._bomb:
                raise self._bomb
            if len(self._compiled) == MOST_UNITS:
                raise CompileError(f"An answer can have {MOST_UNITS} cells and files of C.", code.code.locate(1))
        try:
            self._compiled.add(gathered)
            return members(gathered, with_constants=with_constants)
        except Exhausted as error:
            self._bomb = error
            raise

    def read(self, cell: Cell) -> dict[str, Value] | None:
        outcome = self._cells.get(cell)
        if isinstance(outcome, CompileError):
            raise outcome
        return outcome

    def names_in(self, cell: Cell) -> list[str]:
        return _DEFINED.findall(cell.text)

    def load(self, path: str) -> Namespace | None:
        path = sources.tidy(path)
        if path not in self._files or not path.lower().endswith(".mlu"):
            return None
        return Namespace(path, self._members(CCell(self._files[path], path, True), with_constants=True))


def register(shell: Any) -> None:
    """Add the magic to an IPython shell."""

    def bangc(line: str, text: str) -> None:
        """Compile the cell as BANG C, and define its kernels and device functions.

        With a header's name, as in ``%%bangc macro.h``, other cells can include it instead.
        """
        cells = session_cells()
        typed = (each for each in reversed(cells) if each.text.lstrip().startswith("%%bangc"))
        cell = next((each for each in typed if each.text.rstrip().endswith(text.rstrip())), None)
        if cell is None:  # The cell is run from Python, or history is off.
            cell = Cell(f"%%bangc {line}\n{text}", "this cell")
            cells = [*cells, cell, *sources.files_beside(Path.cwd(), [*cells, cell])]
        code = sources.as_c(cell)
        assert code
        if line.strip() and not code.path:
            raise LabkitError(
                f"%%bangc takes nothing, or a file's name such as macro.h, but it is given {line.strip()}."
            )
        if code.is_compiled:
            defined = members(sources.of_cell(code, sources.own_files(cells).get), with_constants=False)
            shell.user_ns.update({name: each for name, each in defined.items() if isinstance(each, Compiled)})

    shell.register_magic_function(bangc, "cell")
