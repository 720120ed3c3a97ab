"""Reads a request on standard input, and prints the reply. `parsing` has the other end."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil
from clang import cindex
from clang.cindex import Cursor

from . import libclang
from .libclang import kind
from .nodes import Nodes, TooLarge

EXHAUSTED = 77
"""The exit status when the time or the memory has run out."""
INSTANCE = "__labkit_instance"
"""A variable whose value is the address of a function template's instance."""
_SWIZZLE_SAMPLE = "__labkit_swizzle"
_SECONDS_PER_NODE = 2e-4
"""About five times what one takes."""
_SCOPES = ("Namespace", "LinkageSpec", "UnexposedDecl")
_TEMPLATE_PARAMETER = re.compile(r"(?:const |volatile )*type-parameter-0-(\d+) ?(\*|\[\])?")


class _Watchdog(threading.Thread):
    """Ends the process. It counts the processor's time, so a busy computer gives the same answer as an idle one."""

    def __init__(self, seconds: float, memory_bytes: int) -> None:
        super().__init__(daemon=True)
        self._deadline, self._memory_bytes = time.process_time() + seconds, memory_bytes
        self.allowance: Callable[[], float] = lambda: 0
        """Further seconds, earned by the work done so far."""

    def run(self) -> None:
        process = psutil.Process()
        while (
            time.process_time() < self._deadline + self.allowance() and process.memory_info().rss < self._memory_bytes
        ):
            time.sleep(0.01)
        os._exit(EXHAUSTED)


def _top_level(scope: Cursor, prefix: str = "") -> Iterator[tuple[str, Cursor]]:
    """Each declaration, with the namespaces that lead to it."""
    for cursor in scope.get_children():
        if kind(cursor) in _SCOPES:
            yield from _top_level(cursor, prefix + (f"{cursor.spelling}::" if cursor.spelling else ""))
        else:
            yield prefix, cursor


def _body(function: Cursor) -> Cursor | None:
    return next((each for each in function.get_children() if kind(each) == "CompoundStmt"), None)


def _parameters(function: Cursor) -> list[Cursor]:
    if kind(function) == "FunctionTemplate":
        return [each for each in function.get_children() if kind(each) == "ParmDecl"]
    return list(function.get_arguments())


def _function(nodes: Nodes, cursor: Cursor) -> dict[str, Any]:
    body = _body(cursor)
    return {
        "number": nodes.number(cursor),
        "name": cursor.spelling,
        "result": nodes.layouts.number(cursor.result_type),
        "parameters": [nodes.variable(each) for each in _parameters(cursor)],
        "is_method": kind(cursor) == "CXXMethod" and not cursor.is_static_method(),
        "body": nodes.node(body) if body else None,
        "place": nodes.place(cursor.location),
        "last_line": cursor.extent.end.line,
    }


def _prototype(nodes: Nodes, prefix: str, cursor: Cursor, marks: list[str]) -> dict[str, Any]:
    """What Python needs to know of a function before it has the types of a call's arguments."""
    parameters = []
    for each in _parameters(cursor):
        written = each.type.get_canonical()
        by_reference = libclang.type_kind(written) == "LValueReference"
        pattern = _TEMPLATE_PARAMETER.match(written.spelling)
        parameters.append(
            {
                "name": each.spelling,
                "is_result": by_reference and not re.search(r"^const |\*|\[", written.spelling),
                "settles": int(pattern[1]) if pattern else None,
                "default": libclang.constant(values[-1]) if (values := _default(each)) else None,
            }
        )
    body = _body(cursor)
    return {
        "name": cursor.spelling,
        "path": prefix + cursor.spelling,
        "marks": marks,
        "number": nodes.number(cursor, wanted=True) if kind(cursor) == "FunctionDecl" else None,
        "parameters": parameters,
        "is_empty": body is not None and not list(body.get_children()),
        "place": nodes.place(cursor.location),
    }


def _default(parameter: Cursor) -> list[Cursor]:
    """The other expression that a parameter can hold is an array's size."""
    return [] if "[" in parameter.type.spelling else libclang.operands(parameter)


def _errors(unit: Any, nodes: Nodes, ignored: list[Cursor], own_headers: str) -> Iterator[dict[str, Any]]:
    spans = [(each.extent.start.file.name, each.extent.start.line, each.extent.end.line) for each in ignored]
    for problem in unit.diagnostics:
        if problem.severity < problem.Error:
            continue
        places = [each.location for each in (problem, *problem.children) if each.location.file]
        place = next((each for each in places if not each.file.name.startswith(own_headers)), problem.location)
        name = place.file.name if place.file else ""
        if problem.severity == problem.Fatal or not any(name == f and a <= place.line <= b for f, a, b in spans):
            yield {"message": problem.spelling, "place": nodes.place(place)}


def _read(request: dict[str, Any], watchdog: _Watchdog) -> dict[str, Any]:
    unit = cindex.Index.create().parse(request["file"], request["arguments"])
    declarations = list(_top_level(unit.cursor))
    sample = next((_body(each) for _, each in declarations if each.spelling == _SWIZZLE_SAMPLE), None)
    swizzle_class = None
    if sample:
        [swizzle, _] = libclang.operands(next(sample.get_children()))
        swizzle_class = libclang.node_class(swizzle)
    nodes = Nodes(request["most_nodes"], request["deepest"], swizzle_class)
    watchdog.allowance = lambda: _SECONDS_PER_NODE * nodes.count
    reply: dict[str, Any] = {"prototypes": [], "constants": {}, "functions": [], "globals": [], "errors": []}
    host_code: list[Cursor] = []
    try:
        for prefix, cursor in declarations:
            if cursor.location.file and not cursor.location.file.name.startswith(request["own_headers"]):
                _take(nodes, prefix, cursor, reply, host_code)
        for cursor in nodes.wanted:  # It grows on the way.
            if kind(cursor) == "VarDecl":
                reply["globals"].append(nodes.variable(cursor))
            else:
                reply["functions"].append(_function(nodes, cursor))
    except TooLarge as problem:
        reply["errors"].append({"message": problem.detail, "place": nodes.place(problem.cursor.location)})
    except (AttributeError, IndexError, ValueError):
        # After an error, clang leaves a tree with parts missing.
        if not any(problem.severity >= problem.Error for problem in unit.diagnostics):
            raise
        host_code = []
    used = {libclang.identity(each) for each in nodes.wanted}
    unused = [each for each in host_code if request["has_host_code"] and libclang.identity(each) not in used]
    first_error = next(_errors(unit, nodes, unused, request["own_headers"]), None)
    reply["errors"] = [first_error] if first_error else reply["errors"]
    return reply | {"types": nodes.layouts.rows, "files": list(nodes.files)}


def _take(nodes: Nodes, prefix: str, cursor: Cursor, reply: dict[str, Any], host_code: list[Cursor]) -> None:
    name = kind(cursor)
    if name in ("FunctionDecl", "FunctionTemplate") and _body(cursor):
        if marks := libclang.marks(cursor):
            reply["prototypes"].append(_prototype(nodes, prefix, cursor, marks))
        elif name == "FunctionDecl":
            host_code.append(cursor)
    elif name == "EnumDecl":
        members = (each for each in cursor.get_children() if kind(each) == "EnumConstantDecl")
        reply["constants"] |= {each.spelling: each.enum_value for each in members}
    elif name == "VarDecl" and cursor.spelling == INSTANCE:
        named = (each.referenced for each in cursor.walk_preorder() if kind(each) == "DeclRefExpr")
        instance = next((each for each in named if each is not None and kind(each) == "FunctionDecl"), None)
        reply["instance"] = None if instance is None else nodes.number(instance, wanted=True)
    elif name == "VarDecl" and cursor.type.is_const_qualified() and (value := libclang.constant(cursor)) is not None:
        reply["constants"][cursor.spelling] = value


def main() -> None:
    request = json.loads(sys.stdin.buffer.read())
    sys.setrecursionlimit(10 * request["deepest"])
    watchdog = _Watchdog(request["parse_seconds"], request["memory_bytes"])
    watchdog.start()
    sys.stdout.write(json.dumps(_read(request, watchdog)))
    sys.stdout.flush()
    os._exit(0)  # Freeing clang's tree would only take time.
