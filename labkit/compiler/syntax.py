"""Parsing a cell, and refusing the constructs that the kernel language lacks."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from labkit.compiler import limits, punctuation
from labkit.compiler.cells import Cell
from labkit.compiler.values import PythonDefinition
from labkit.errors import CompileError

_CELL_MAGIC = re.compile(r"\s*%%(\w*)")
_MAGICS_THAT_RUN_PYTHON = {"time", "capture", "prun"}
_TIMED_LINE = re.compile(r"(\s*)%time\s+(?!-)(.*)")
_MAGIC_LINE = re.compile(r"(\s*)(?:[%!?]|[\w, ]{1,200}=\s*[%!]|[\w.*]{1,200}\?\??\s*$|(?:pip|conda|cd|ls) +[\w./-])")
_RETRIES = 8

_REFUSED: dict[type[ast.AST], str] = {
    ast.FunctionDef: "A function cannot be defined inside another. Move it to the top level, with its own decorator.",
    ast.AsyncFunctionDef: "There are no async functions.",
    ast.ClassDef: "There are no classes. Use tuples and plain variables.",
    ast.Lambda: "There is no lambda. Write a decorated helper function.",
    ast.Import: "Nothing can be imported inside a compiled function. Import at the top level.",
    ast.ImportFrom: "Nothing can be imported inside a compiled function. Import at the top level.",
    ast.Global: "Global names are constants and cannot be assigned. Pass a pointer, or return the value.",
    ast.Nonlocal: "Outer names are constants and cannot be assigned. Pass a pointer, or return the value.",
    ast.Delete: "There is no del. Variables and buffers last until the function ends.",
    ast.Try: "There is no try: the machine has no exceptions. Test with if.",
    ast.TryStar: "There is no try: the machine has no exceptions. Test with if.",
    ast.With: "There is no with statement.",
    ast.AsyncWith: "There is no with statement.",
    ast.AsyncFor: "There is no async for. Use for with range.",
    ast.Match: "There is no match statement. Use if and elif.",
    ast.NamedExpr: "There is no := operator. Assign on a line of its own.",
    ast.Await: "There is no await.",
    ast.Yield: "There are no generators. Write a loop.",
    ast.YieldFrom: "There are no generators. Write a loop.",
    ast.Set: "There are no sets. Use a tuple.",
    ast.SetComp: "There are no sets. Use a tuple.",
}


def refusal(node: ast.AST) -> str:
    return _REFUSED.get(type(node), f"{type(node).__name__} is not part of the kernel language.")


@lru_cache(maxsize=256)
def parse(cell: Cell) -> ast.Module:
    """The cell's syntax tree, with IPython's magics and shell escapes blanked out and line numbers kept."""
    if len(cell.text) > limits.CELL_CHARACTERS:
        size = f"{len(cell.text):,} characters; the limit is {limits.CELL_CHARACTERS:,}"
        raise CompileError(f"{cell.name} has {size}.", cell.locate(1))
    lines = _without_cell_magic(cell)
    for attempt in range(_RETRIES + 1):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse("\n".join(lines))
        except SyntaxError as error:
            number = max(1, min(error.lineno or 1, len(lines)))
            detail = f"This is not valid Python: {error.msg}.{punctuation.hint(error)}"
            problem = CompileError(detail, cell.locate(number))
            # Only a line that the parser stumbles on is taken for a magic, as "% 3" can continue an expression.
            if not _MAGIC_LINE.match(lines[number - 1]):
                break
            suspects = [number - 1] if attempt < _RETRIES - 1 else range(number - 1, len(lines))
            for index in suspects:
                lines[index] = _without_line_magic(lines[index])
        except (RecursionError, MemoryError):
            raise CompileError("The code is nested too deeply to be read.", cell.locate(1)) from None
        except ValueError:
            raise CompileError("The text holds characters that Python cannot read.", cell.locate(1)) from None
    raise problem


def parses(text: str) -> bool:
    try:
        parse(Cell(text, ""))
    except CompileError:
        return False
    return True


def _without_cell_magic(cell: Cell) -> list[str]:
    lines = list(cell.lines)
    for index, line in enumerate(lines):
        if magic := _CELL_MAGIC.match(line):
            if magic[1] not in _MAGICS_THAT_RUN_PYTHON:
                return []
            lines[index] = ""
        elif line.strip():
            # IPython accepts a cell that is indented as a whole.
            return textwrap.dedent("\n".join(lines)).split("\n") if line[0] in " \t" else lines
    return lines


def _without_line_magic(line: str) -> str:
    if timed := _TIMED_LINE.match(line):
        return timed[1] + timed[2]
    magic = _MAGIC_LINE.match(line)
    return magic[1] + "pass" if magic else line


def check(definition: PythonDefinition) -> None:
    """Refuse what could never compile, even in a branch that is never taken."""
    node = definition.node
    if node.args.vararg or node.args.kwarg or node.args.kwonlyargs:
        detail = "A compiled function takes a fixed list of plain parameters, with no * or **."
        raise CompileError(detail, definition.location)
    if len(set(definition.parameters)) < len(definition.parameters):
        raise CompileError("Two parameters have the same name.", definition.location)
    refused: list[Any] = [each for each in walk_own(node.body, through=ast.comprehension) if type(each) in _REFUSED]
    refused.sort(key=lambda each: each.lineno)
    errors = (CompileError(refusal(each), definition.locate(each.lineno)) for each in refused)
    if first := next(errors, None):
        raise first.with_others(errors)


def walk_own(nodes: Iterable[ast.AST], through: Any = ()) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it stays out of functions, classes and comprehensions, whose names are their own."""
    closed = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)
    pending = list(nodes)
    for node in pending:
        yield node
        if not isinstance(node, closed) or isinstance(node, through):
            pending.extend(ast.iter_child_nodes(node))


@lru_cache(maxsize=1024)
def assigned_names(node: ast.FunctionDef | ast.For | ast.While) -> tuple[str, ...]:
    """The variables that a function's body or a loop's turns can assign."""
    parts: list[ast.AST] = [node.target, *node.body] if isinstance(node, ast.For) else [*node.body]
    stored = (each.id for each in walk_own(parts) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    return tuple(dict.fromkeys(stored))
