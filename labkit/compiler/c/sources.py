"""Gathering a C file and the headers that it names. Nothing else is ever shown to clang."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labkit.compiler import limits
from labkit.compiler.cells import Cell
from labkit.compiler.language import CLanguage, c_languages, of_file
from labkit.errors import CompileError, LabkitError
from labkit.text import read_text

MOST_FILES = 64
HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".mluh", ".cuh", ".clh", ".inc", ".inl")

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n\0]{1,200})[">]', re.MULTILINE)
_PLAIN_NAME = re.compile(r"\w[\w+-]*(/\w[\w+-]*)*(\.\w+)?", re.ASCII)
_STANDARD = re.compile(
    r"(sys/\w+|assert|ctype|errno|fcntl|float|inttypes|limits|malloc|math|memory|omp|pthread|signal|std\w+|strings?"
    r"|time|unistd)\.h|[a-z_]+"
)
_VENDORS = re.compile(r"(cn(_api|rt|ml|nl|drv|dev|plugin)|cu(da|blas|rand|fft|sparse|dnn)|bang)\w*\.h")
_MAGIC = re.compile(r"(\s*)%%(\w+)[ \t]*([^\r\n]*)")
_LOAD = re.compile(r"""\bload\(\s*r?["']([^"'\n\0]{1,200})["']""")
_LOADED_FOLDERS = re.compile(r"\binclude\s*=\s*[\[(]([^\])]{1,1000})")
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
    libraries: tuple[str, ...] = ()
    """The headers that were not found, but that a system or a toolkit may have."""

    @property
    def main(self) -> Cell:
        return self.files[0][1]


def is_c(name: str) -> bool:
    return name.lower().endswith(HEADER_SUFFIXES) or of_file(name) is not None


def tidy(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def is_standard(header: str) -> bool:
    return bool(_STANDARD.fullmatch(header) or _VENDORS.fullmatch(header))


def gather(main: Cell, path: str, find: Finder, folders: Sequence[str] = ()) -> Sources:
    """``path`` is where the main file lies, as ``find`` counts paths."""
    searched = list(dict.fromkeys([posixpath.dirname(path), *folders]))
    found = {path: main}
    libraries: dict[str, None] = {}
    pending = [path]
    for parent in pending:
        for bracket, written in list(dict.fromkeys(_INCLUDE.findall("\n".join(found[parent].lines))))[: 4 * MOST_FILES]:
            name = written.replace("\\", "/")
            for candidate in _candidates(name, [posixpath.dirname(parent), *searched]):
                if candidate not in found and (cell := find(candidate)):
                    found[candidate] = cell
                    pending.append(candidate)
                if candidate in found:
                    break
            else:
                if _PLAIN_NAME.fullmatch(name) and (bracket == "<" or is_standard(name)):
                    libraries[name] = None
            if len(found) > MOST_FILES or sum(len(each.text) for each in found.values()) > limits.TOTAL_CHARACTERS:
                bounds = f"{MOST_FILES} files and {limits.TOTAL_CHARACTERS:,} characters"
                raise CompileError(f"There is too much code: the limits are {bounds}.", main.locate(1))
    if len(main.text) > limits.CELL_CHARACTERS:
        size = f"{len(main.text):,} characters; the limit is {limits.CELL_CHARACTERS:,}"
        raise CompileError(f"{main.name} has {size}.", main.locate(1))
    files = tuple((_placed(each), cell) for each, cell in found.items())
    return Sources(files, tuple(map(_placed, searched)), tuple(libraries)[: 4 * MOST_FILES])


def _candidates(name: str, folders: Sequence[str]) -> Iterator[str]:
    if is_c(name) and not re.match(r"/|\w:", name):
        for folder in folders:
            path = posixpath.normpath(posixpath.join(folder, name))
            if not path.startswith("../" * (_LEVELS_UP + 1)):
                yield path


def _placed(path: str) -> str:
    return posixpath.normpath("_/" * _LEVELS_UP + path)


def safe_from_macros(header: str) -> str:
    """One of labkit's headers, with reserved names for its templates' parameters. Users often define N or T."""
    return re.sub(r"""\b([A-Z])\b(?!")""", r"_\1_", header)


def defines(macros: Mapping[str, object]) -> tuple[str, ...]:
    """clang's options for them. None stands for a macro that is given no value, which is 1 as with ``-D``."""
    options = []
    for name, value in macros.items():
        text = str(int(value) if isinstance(value, bool) else 1 if value is None else value)
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(name)) or not text.isprintable():
            raise LabkitError(f"{name!r} cannot be defined as {text!r}. A macro has a name, and a value of one line.")
        options.append(f"-D{name}={text}")
    return tuple(options)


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


def from_file(path: Path, include: Sequence[str | Path] = ()) -> Sources:
    """A file of the user's own, with its headers. Each has its whole path, so that two routes to it are one file."""
    main, home = Cell(read_text(path, 4 * limits.CELL_CHARACTERS), path.name), path.parent.resolve()
    root = Path(home.anchor)
    disk = on_disk(root, confined=False)
    for folder in map(Path, include):
        if not folder.is_dir() or not folder.resolve().is_relative_to(root):
            raise LabkitError(f"The folder of headers {folder} does not exist, or it is on another drive.")

    def find(name: str) -> Cell | None:
        cell = disk(name)
        return cell and Cell(cell.text, tidy(os.path.relpath(root / name, home)))

    folders = [*(Path(each).resolve() for each in include), *(home / each for each in _SEARCHED)]
    start, *searched = (tidy(str(each.relative_to(root))) for each in (home / path.name, *folders))
    return gather(main, start, find, searched)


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


def of_cell(cell: CCell, find: Finder, include: Sequence[str] = ()) -> Sources:
    folders = [each for each in map(tidy, include[:MOST_FILES]) if not re.match(r"/|\w:|\.\.|.*\0", each)]
    suffix = cell.language.suffixes[0] if cell.language else ""
    return gather(cell.code, cell.path or f"this cell{suffix}", find, [*folders, *_SEARCHED])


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
    lists = [each for cell in cells if "load" in cell.text for each in _LOADED_FOLDERS.findall(cell.text)]
    folders = [name for each in lists for name in re.findall(r"""["']([^"'\n]+)["']""", each)]
    for root in roots[-MOST_FILES:]:
        with suppress(CompileError):  # Compiling the answer meets it again, and reports it.
            of_cell(root, find, folders)
    return list(found.values())
