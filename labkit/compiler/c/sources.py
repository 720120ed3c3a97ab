"""Gathering a C file and the headers that it names. Nothing else is ever shown to clang."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labkit.compiler import limits
from labkit.compiler.cells import Cell
from labkit.compiler.language import CLanguage, c_languages, of_file
from labkit.errors import CompileError
from labkit.text import read_text

MOST_FILES = 64
HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".mluh", ".clh", ".inc", ".inl")

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n\0]{1,200})[">]', re.MULTILINE)
_MAGIC = re.compile(r"(\s*)%%(\w+)[ \t]*([^\r\n]*)")
_LOAD = re.compile(r"""\bload\(\s*r?["']([^"'\n\0]{1,200})["']""")
_SEARCHED = ("include", "../include")
_LEVELS_UP = 4
"""How far a header may lie above the main file."""

Finder = Callable[[str], Cell | None]
"""Gives the file at a relative path, if there is one that may be read."""


@dataclass(frozen=True)
class Sources:
    files: tuple[tuple[str, Cell], ...]
    """Each file at its place in a virtual folder, the main one first."""
    folders: tuple[str, ...]
    """Where else to look for a header that is not beside the file that names it."""

    @property
    def main(self) -> Cell:
        return self.files[0][1]


def is_c(name: str) -> bool:
    return name.lower().endswith(HEADER_SUFFIXES) or of_file(name) is not None


def tidy(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def includes(cell: Cell) -> list[str]:
    return [name.replace("\\", "/") for name in _INCLUDE.findall("\n".join(cell.lines))]


def gather(main: Cell, path: str, find: Finder, folders: Sequence[str] = ()) -> Sources:
    """``path`` is where the main file lies, as ``find`` counts paths."""
    searched = list(dict.fromkeys([posixpath.dirname(path), *folders]))
    found = {path: main}
    pending = [path]
    for parent in pending:
        for name in list(dict.fromkeys(includes(found[parent])))[: 4 * MOST_FILES]:
            for candidate in _candidates(name, [posixpath.dirname(parent), *searched]):
                if candidate not in found and (cell := find(candidate)):
                    found[candidate] = cell
                    pending.append(candidate)
                if candidate in found:
                    break
            if len(found) > MOST_FILES or sum(len(each.text) for each in found.values()) > limits.TOTAL_CHARACTERS:
                bounds = f"{MOST_FILES} files and {limits.TOTAL_CHARACTERS:,} characters"
                raise CompileError(f"There is too much code: the limits are {bounds}.", main.locate(1))
    if len(main.text) > limits.CELL_CHARACTERS:
        size = f"{len(main.text):,} characters; the limit is {limits.CELL_CHARACTERS:,}"
        raise CompileError(f"{main.name} has {size}.", main.locate(1))
    return Sources(tuple((_placed(each), cell) for each, cell in found.items()), tuple(map(_placed, searched)))


def _candidates(name: str, folders: Sequence[str]) -> Iterator[str]:
    if is_c(name) and not re.match(r"/|\w:", name):
        for folder in folders:
            path = posixpath.normpath(posixpath.join(folder, name))
            if not path.startswith("../" * (_LEVELS_UP + 1)):
                yield path


def _placed(path: str) -> str:
    return posixpath.normpath("_/" * _LEVELS_UP + path)


def on_disk(folder: Path, *, confined: bool) -> Finder:
    """Finds files by their path from ``folder``. If ``confined``, only inside it, and never through a link."""

    def find(path: str) -> Cell | None:
        try:
            file = folder.resolve() / path
            if not is_c(path) or (confined and not (file.is_relative_to(folder.resolve()) and file.resolve() == file)):
                return None
            return Cell(read_text(file, 4 * limits.CELL_CHARACTERS), path) if file.is_file() else None
        except (OSError, ValueError, RuntimeError):  # A name that no file can have, or a loop of links.
            return None

    return find


def from_file(path: Path) -> Sources:
    """A file of the user's own, with its headers."""
    main = Cell(read_text(path, 4 * limits.CELL_CHARACTERS), path.name)
    return gather(main, path.name, on_disk(path.parent, confined=False), _SEARCHED)


@dataclass(frozen=True)
class CCell:
    """A notebook cell that holds C."""

    code: Cell
    """With its magic blanked out, so that the lines keep their numbers."""
    path: str
    """The file that it stands for, or ""."""
    language: CLanguage | None = None
    """The one that running the cell compiles it as; None if it only stands for a file, such as a header."""


def as_c(cell: Cell) -> CCell | None:
    if is_c(cell.name):
        return CCell(cell, tidy(cell.name))
    magic = _MAGIC.match(cell.text)
    if not magic:
        return None
    named = magic[3].strip().strip("\"'")
    path = tidy(named) if is_c(named) and not re.match(r"[-/\\]|\w:|\.\.|.*\0", named) and len(named) <= 200 else ""
    code = Cell(magic[1] + cell.text[magic.end() :], cell.name)
    if language := next((each for each in c_languages() if each.magic == magic[2]), None):
        return CCell(code, path, language if not path or path.lower().endswith(language.suffixes[0]) else None)
    return CCell(code, path) if path and magic[2] in ("writefile", "file") else None


def own_files(cells: Sequence[Cell]) -> dict[str, Cell]:
    """The files that an answer's cells stand for, by path. The last version of each wins."""
    return {each.path: each.code for each in map(as_c, cells) if each and each.path}


def of_cell(cell: CCell, find: Finder) -> Sources:
    suffix = cell.language.suffixes[0] if cell.language else ""
    return gather(cell.code, cell.path or f"this cell{suffix}", find, _SEARCHED)


def files_beside(folder: Path, cells: Sequence[Cell]) -> list[Cell]:
    """The C files that an answer loads or includes and does not hold itself, as cells named by their paths.

    Only plain files inside ``folder`` are read.
    """
    held, disk = own_files(cells), on_disk(folder, confined=True)
    found: dict[str, Cell] = {}

    def find(path: str) -> Cell | None:
        if path not in held and path not in found and len(found) < MOST_FILES and (cell := disk(path)):
            found[path] = cell
        return held.get(path) or found.get(path)

    roots = [each for each in map(as_c, cells) if each]
    loaded = dict.fromkeys(tidy(name) for cell in cells if "load" in cell.text for name in _LOAD.findall(cell.text))
    roots += [CCell(cell, path) for path in list(loaded)[:1000] if is_c(path) and (cell := find(path))]
    for root in roots[-MOST_FILES:]:
        with suppress(CompileError):  # Compiling the answer meets it again, and reports it.
            of_cell(root, find)
    return list(found.values())
