"""From C text to a `tree.Unit`.

clang runs in a process of its own, on a virtual file system that holds labkit's headers and the given files and
nothing else. So no spelling of ``#include`` can reach another file, and a bomb ends only that process.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from labkit.compiler.c import messages, tree
from labkit.compiler.c.sources import Sources, safe_from_macros
from labkit.compiler.c.tree import CType, Node, Unit
from labkit.compiler.cells import Cell
from labkit.compiler.language import CLanguage
from labkit.compiler.types import Scalar
from labkit.errors import CompileError, LabkitError

PARSE_SECONDS = 3
"""Of the processor's time. A long kernel takes a twentieth of a second."""
MEMORY_BYTES = 512 * 2**20
MOST_NODES = 100_000
"""Of one file's device code, after macros and templates."""
NESTING = 200

_WALL_SECONDS = 300
_EXHAUSTED = 77
_START = "import sys; sys.path += sys.argv[1:]; from reader.main import main; main()"
_COMMON_OPTIONS = ("-nostdinc", "-fno-builtin", "-Wno-everything", "-ferror-limit=0", "-ftemplate-depth=256")
_NO_CLOCK = tuple(f'-D__{name}__="?"' for name in ("DATE", "TIME", "TIMESTAMP"))
"""The same text must always compile to the same code."""


class Exhausted(CompileError):
    """clang was stopped, or crashed."""


def parse(language: CLanguage, sources: Sources, options: tuple[str, ...] = (), instance: str = "") -> Unit:
    """``instance`` names an instance of a function template to add, such as ``"nms<float>"``."""
    parsed = _parsed(language, sources, options, instance)
    if isinstance(parsed, CompileError):
        raise type(parsed)(parsed.detail, parsed.location, parsed.others)
    return parsed


@lru_cache(maxsize=64)
def _parsed(language: CLanguage, sources: Sources, options: tuple[str, ...], instance: str) -> Unit | CompileError:
    """Refusals are kept too, so that a bomb costs its seconds once."""
    with tempfile.TemporaryDirectory(prefix="labkit-c-") as temporary:
        folder = Path(temporary).resolve()
        cells, arguments = _lay_out(folder, language, sources, instance)
        request = {
            "file": next(iter(cells)),
            "arguments": [*_COMMON_OPTIONS, *_NO_CLOCK, *language.options, *options, *arguments],
            "own_headers": (folder / "labkit").as_posix(),
            "parse_seconds": PARSE_SECONDS,
            "memory_bytes": MEMORY_BYTES,
            "has_host_code": language.has_host_code,
            "lacks_headers": bool(sources.libraries),
            "has_instance": bool(instance),
            "most_nodes": MOST_NODES,
            "deepest": NESTING,
        }
        try:
            reply = _ask(request, folder, sources.main)
            return _Reply(reply, cells, sources, folder, language).unit()
        except CompileError as error:
            return error


def _lay_out(folder: Path, language: CLanguage, sources: Sources, instance: str) -> tuple[dict[str, Cell], list[str]]:
    """Write the files. Gives each one's cell by its virtual path, the main one first, and clang's options.

    A file is stored under a number, so that nothing on the real disk is named by a student's text.
    """
    headers = dict(language.headers(sources))
    headers |= dict.fromkeys(_stand_ins(language, sources) - set(headers), "")
    cells = {(folder / "source" / path).as_posix(): cell for path, cell in sources.files}
    cells |= {
        (folder / "labkit" / name).as_posix(): Cell(safe_from_macros(text), name) for name, text in headers.items()
    }
    roots = []
    for number, (path, cell) in enumerate(cells.items()):
        text = "\n".join(cell.lines)
        if instance and number == 0:
            text += f"\n\nauto __labkit_instance = &{instance};"
        (folder / str(number)).write_bytes(f"{text}\n".encode(errors="replace"))
        roots.append({"type": "file", "name": path, "external-contents": str(folder / str(number))})
    overlay = {"version": 0, "redirecting-with": "redirect-only", "use-external-names": False, "case-sensitive": True}
    (folder / "overlay").write_bytes(
        json.dumps(overlay | {"roots": roots}, ensure_ascii=False).encode(errors="replace")
    )
    searched = [folder / "labkit", *(folder / "source" / each for each in sources.folders)]
    prelude = (folder / "labkit" / next(iter(headers))).as_posix()
    return cells, [
        f"-fmacro-prefix-map={folder.as_posix()}=",
        "-ivfsoverlay",
        str(folder / "overlay"),
        "-include",
        prelude,
        *(f"-I{each.as_posix()}" for each in searched),
    ]


def _stand_ins(language: CLanguage, sources: Sources) -> set[str]:
    """The headers of libraries that only host code can use. They are read as empty."""
    return set(sources.libraries) if language.has_host_code else set()


def _home_of(package: str) -> str:
    found = find_spec(package)
    if found is None or not found.origin:
        raise LabkitError(f"Compiling C needs the Python package {package}, which is missing. Install labkit again.")
    return str(Path(found.origin).parents[1])


def _ask(request: dict[str, Any], folder: Path, main: Cell) -> dict[str, Any]:
    command = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        _START,
        str(Path(__file__).parent),
        *map(_home_of, ("clang", "psutil")),
    ]
    inherited = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    environment = inherited | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
    try:
        done = subprocess.run(
            command,
            input=json.dumps(request).encode(),
            capture_output=True,
            cwd=folder,
            env=environment,
            timeout=_WALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise LabkitError(
            f"Reading {main.name} was given up after {_WALL_SECONDS} s. Is this computer overloaded?"
        ) from None
    if done.returncode == 0:
        return dict(json.loads(done.stdout))
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if re.search(r"LibclangError|ImportError|ModuleNotFoundError|AssertionError", last_words):
        raise LabkitError(f"libclang does not work here: {last_words}")
    if b"Traceback" in done.stderr:
        raise CompileError(f"The code has a construct that labkit cannot read ({last_words[:200]}).", main.locate(1))
    if done.returncode == _EXHAUSTED:
        problem = f"takes more than {PARSE_SECONDS} s or {MEMORY_BYTES >> 20} MB to read"
    else:
        problem = "is more than clang can read"
    detail = (
        f"The code {problem}. Look for a macro, template or #include that expands without end, or very deep nesting."
    )
    raise Exhausted(detail, main.locate(1))


class _Reply:
    """Builds the tree from the reader's JSON."""

    def __init__(
        self, reply: dict[str, Any], cells: Mapping[str, Cell], sources: Sources, folder: Path, language: CLanguage
    ) -> None:
        self._reply, self._folder, self._files = reply, folder, tuple(cells.values())
        self._lacking = sorted(_stand_ins(language, sources) - set(language.headers(sources)))
        self._is_library = [path.startswith((folder / "labkit").as_posix()) for path in reply["files"]]
        self._addressed = set(reply["addressed"])
        main, wording = sources.main, language.wording
        by_path = {os.path.normpath(path): cell for path, cell in cells.items()}
        self._cells = [by_path.get(os.path.normpath(path), main) for path in reply["files"]]
        self._locate = lru_cache(maxsize=None)(lambda file, line, name: self._cells[file].locate(line, name, wording))
        self._types = [CType(row.get("kind", "other"), self._tidy(row["name"]), row["size"]) for row in reply["types"]]
        for built, row in zip(self._types, reply["types"], strict=True):
            built.scalar = Scalar(row["scalar"]) if "scalar" in row else None
            built.item = self._types[row["item"]] if "item" in row else None
            built.count, built.enumerators = row.get("count", 0), row.get("enumerators", {})
            built.space, built.problem = row.get("space", ""), self._tidy(row.get("problem", ""))
            built.alignment, built.is_volatile = row.get("alignment", 1), row.get("is_volatile", False)
            built.is_restricted = row.get("is_restricted", False)
        for built, row in zip(self._types, reply["types"], strict=True):
            built.fields = tuple(tree.Field(name, self._stored(each), at) for name, each, at in row.get("fields", ()))

    def _stored(self, number: int) -> CType:
        """A member that is a reference is kept as a pointer."""
        kind = self._types[number]
        return replace(kind, kind="pointer", is_reference=True) if kind.kind == "reference" else kind

    def _tidy(self, text: str) -> str:
        return re.sub(rf"{re.escape(self._folder.as_posix())}/\w+/", "", text)[:500]

    def unit(self) -> Unit:
        reply = self._reply
        if reply["error"]:
            raise self._error(**reply["error"])
        variables = [self._node(row, "") for row in reply["globals"]]
        return Unit(
            prototypes=tuple(map(self._prototype, reply["prototypes"])),
            constants=reply["constants"],
            functions={row["number"]: self._function(row) for row in reply["functions"]},
            globals={each.detail.number: each for each in variables},
            instance=reply.get("instance"),
        )

    def _error(self, message: str, place: tuple[int, int], others: Sequence[dict[str, Any]] = ()) -> CompileError:
        detail = messages.explained(self._tidy(message), self._cells[place[0]], place[1], self._files)
        detail += messages.on_lacking(message, self._lacking)
        return CompileError(detail, self._locate(*place, ""), [self._error(**each) for each in others])

    def _prototype(self, row: dict[str, Any]) -> tree.Prototype:
        file, line = row.pop("place")
        row["error"] = row["error"] and self._error(**row["error"])
        parameters = tuple(tree.Parameter(**each) for each in row.pop("parameters"))
        return tree.Prototype(**row, parameters=parameters, location=self._locate(file, line, row["name"]))

    def _function(self, row: dict[str, Any]) -> tree.Function:
        name, (file, first) = row["name"], row["place"]
        last = min(max(row["last_line"], first), len(self._cells[file].lines)) if row["body"] else first
        shown = () if self._is_library[file] else range(min(first, last), last + 1)
        return tree.Function(
            name=name,
            result=self._types[row["result"]],
            parameters=tuple(self._node(each, name) for each in row["parameters"]),
            owner=None if row["owner"] is None else self._types[row["owner"]],
            signature=row["signature"] if row["number"] in self._addressed else "",
            body=row["body"] and self._node(row["body"], name),
            lines=tuple(self._locate(file, line, name) for line in shown),
        )

    def _node(self, row: list[Any], function: str) -> Node:
        kind, type_number, file, line, detail, children = row
        return Node(
            kind,
            self._types[type_number],
            self._locate(file, line, function),
            tree.Variable(**detail) if kind == "declare" else detail,
            tuple([self._node(child, function) for child in children]),
            self._is_library[file],
        )
