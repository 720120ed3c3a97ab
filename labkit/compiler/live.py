"""Functions decorated in a running program: finding their text, and reading the globals that they use."""

from __future__ import annotations

import ast
import linecache
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import EnumMeta
from functools import lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from labkit.compiler import ir, limits, session, syntax, values
from labkit.compiler.cells import Cell
from labkit.compiler.language import LANGUAGES, PythonLanguage
from labkit.compiler.module import Module
from labkit.compiler.types import Scalar
from labkit.compiler.values import NAMESPACES, Builtin, Compiled, PythonDefinition, Special, Unusable, Value
from labkit.compiler.wording import PYTHON, Wording
from labkit.display import running_shell
from labkit.errors import CompileError, KernelWarning


def lift(thing: object, depth: int = 0) -> Value:
    """A Python object as the compiler sees it."""
    if thing is None or isinstance(thing, str | Compiled | Builtin | Special | values.Namespace):
        return thing
    if isinstance(thing, type) and issubclass(thing, Exception):
        return thing
    if isinstance(thing, bool | np.bool_):
        return ir.Constant(Scalar.BOOL, bool(thing))
    if isinstance(thing, np.integer):
        return ir.Constant(Scalar(thing.dtype.name), int(thing))
    if isinstance(thing, int):
        return values.integer(int(thing)) if -(2**63) <= thing < 2**64 else Unusable("does not fit in 64 bits.")
    if isinstance(thing, float | np.floating):
        return ir.Constant(Scalar.of(np.dtype(type(thing))) or Scalar.FLOAT64, float(thing))
    for language in LANGUAGES:
        if isinstance(language, PythonLanguage) and (known := language.lift(thing)) is not None:
            return known
    if isinstance(thing, EnumMeta):
        members: dict[str, Any] = dict(thing.__members__)
        return _enumeration(thing.__name__, tuple((name, lift(each, depth + 1)) for name, each in members.items()))
    if isinstance(thing, np.dtype) and (scalar := Scalar.of(thing)):
        return scalar
    if isinstance(thing, tuple | list | dict | np.ndarray):
        return _lift_container(thing, depth)
    if isinstance(thing, Module) and thing._namespace:
        return thing._namespace
    if isinstance(thing, ModuleType):
        return NAMESPACES.get(thing.__name__) or _of_module(thing)
    if type(thing).__module__.startswith("numba.") and (scalar := Scalar.named(str(thing))):
        return scalar
    home = NAMESPACES.get(getattr(thing, "__module__", None) or "")
    if home and (member := home.members.get(getattr(thing, "__name__", ""))):
        return member
    if isinstance(thing, FunctionType):
        return Unusable(values.UNDECORATED)
    return Unusable(f"is a {type(thing).__name__}, which compiled code cannot use.")


class _Members(dict[str, Value]):
    """A module's attributes, each lifted when it is read."""

    def __getitem__(self, name: str) -> Value:
        return lift(super().__getitem__(name))


@lru_cache(maxsize=256)
def _of_module(module: ModuleType) -> values.Namespace:
    """As in Numba, a running program's kernel may use another module's helpers and constants."""
    return values.Namespace(module.__name__, _Members(vars(module)))


@lru_cache(maxsize=256)
def _enumeration(name: str, members: tuple[tuple[str, Value], ...]) -> values.Namespace:
    return values.Namespace(name, dict(members))


def _lift_container(thing: Any, depth: int) -> Value:
    if isinstance(thing, np.ndarray) and not (thing.ndim and 0 < thing.size <= limits.VALUE_ITEMS):
        return Unusable("is a NumPy array on the host. Pass it to the kernel as an argument.")
    if depth >= limits.VALUE_DEPTH or len(thing) > limits.VALUE_ITEMS:
        return Unusable("is too large to be a constant. Pass it to the kernel as an array.")
    lifted: Value
    if isinstance(thing, dict):
        lifted = {lift(key, depth + 1): lift(item, depth + 1) for key, item in thing.items()}
    else:
        kind = tuple if isinstance(thing, tuple) else values.List if isinstance(thing, list) else values.Table
        lifted = (values.named(thing._fields) if hasattr(thing, "_fields") else kind)(
            lift(item, depth + 1) for item in thing
        )
    return next((leaf for leaf in values.leaves(lifted) if isinstance(leaf, Unusable)), lifted)


class LiveScope(values.Scope):
    """The closure and globals of a Python function, as they are at the moment of asking."""

    def __init__(self, function: FunctionType, cell: Cell) -> None:
        self._globals = function.__globals__
        self._closure = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self._cell = cell
        self._top_level = function.__qualname__ == function.__name__
        self._warned: set[tuple[str, str]] = set()

    def lookup(self, name: str) -> Value:
        if name not in self._closure:
            return lift(self._globals[name])
        try:
            return lift(self._closure[name].cell_contents)
        except ValueError:
            raise KeyError(name) from None

    def names(self) -> list[str]:
        return [*self._closure, *self._globals]

    @property
    def cells(self) -> Sequence[Cell]:
        """The text that a grader would read in place of running this program."""
        return session.session_cells() if _in_session(self._globals) else [self._cell]

    def warn_if_unfoldable(self, definition: PythonDefinition) -> None:
        """Warn of each global of the function that a grader, who only reads the text, would see differently."""
        if not self._top_level or self._globals.get("__name__") != "__main__":
            return
        try:
            module = _read(tuple(self.cells))
        except CompileError:
            return
        own = {*syntax.assigned_names(definition.node), *definition.parameters}
        for node in (each for statement in definition.node.body for each in ast.walk(statement)):
            if not isinstance(node, ast.Name) or node.id in own or node.id not in self._globals:
                continue
            problem = _disagreement(module, node.id, self.lookup(node.id))
            if problem and (node.id, problem) not in self._warned:
                self._warned.add((node.id, problem))
                location = definition.locate(node.lineno)
                message = f"{location} works here, but it would not when marked.\n{location.quoted}\n{problem}"
                warnings.warn_explicit(message, KernelWarning, location.source, location.line)


def check_current(definitions: Iterable[values.Definition]) -> None:
    """Refuse a function whose cell now has an error, which leaves the old function in place. Warn of other edits."""
    for definition in definitions if running_shell() else ():
        if isinstance(definition, PythonDefinition) and _named_in_session(definition) is definition:
            now = session.present_version(definition.cell)
            if now and now.text != definition.cell.text:
                _compare(definition, now)


def _compare(old: PythonDefinition, now: Cell) -> None:
    try:
        nodes = _functions_named(now, old.name)
        for node in nodes:
            syntax.check(PythonDefinition(node, now, old.scope))
    except CompileError as error:
        detail = f"{error.detail}\nFix this, and run the cell again. Until then {old.name} is an older version."
        raise CompileError(detail, error.location) from None
    if ast.dump(old.node) not in map(ast.dump, nodes):
        message = f"This runs an older {old.name}, from {old.cell.name}. That cell has been changed: run it again."
        warnings.warn_explicit(message, KernelWarning, old.location.source, old.location.line)


def _named_in_session(definition: values.Definition) -> values.Definition | None:
    """The function that the session has under this one's name, if this is one of the session's."""
    scope = getattr(definition, "scope", None)
    if not (isinstance(scope, LiveScope) and scope._top_level and _in_session(scope._globals)):
        return None
    return getattr(scope._globals.get(definition.name), "definition", None)


def with_latest_functions(declaration: dict[str, Any], name: str) -> dict[str, Any]:
    """If this is the session's variable ``name``, it follows each function whose cell has been run again since."""
    shell = running_shell()
    if shell is None or shell.user_global_ns.get(name) is not declaration:
        return declaration
    return {
        key: shell.user_global_ns[each.__name__]
        if isinstance(each, Compiled) and _named_in_session(each.definition)
        else each
        for key, each in declaration.items()
    }


def warn_if_unfoldable(definitions: Iterable[values.Definition]) -> None:
    for definition in definitions:
        if isinstance(definition, PythonDefinition) and isinstance(definition.scope, LiveScope):
            definition.scope.warn_if_unfoldable(definition)


@lru_cache(maxsize=1)
def _read(cells: tuple[Cell, ...]) -> Module:
    return Module(cells)


def _disagreement(module: Module, name: str, live: Value) -> str:
    is_own_module = isinstance(live, values.Namespace) and isinstance(live.members, _Members)
    if isinstance(live, Unusable | values.Namespace | values.Struct | Builtin | type) and not is_own_module:
        return ""
    try:
        folded = module.value(name)
    except CompileError as error:
        return error.detail.partition("\n\n")[0]
    if any(isinstance(leaf, Compiled) for leaf in values.leaves(live)) or _equal(folded, live):
        return ""
    return f"{name} has been changed since {module.location(name)} set it, and only that value counts."


def _equal(folded: Value, live: Value) -> bool:
    """Integers may differ in width, as NumPy keeps a narrow type where the reader widens it."""
    if values.is_integer(folded) and values.is_integer(live):
        return bool(folded.value == live.value)
    return values.same(folded, live)


def _in_session(namespace: dict[str, Any]) -> bool:
    shell = running_shell()
    return shell is not None and namespace is shell.user_global_ns


def define(function: Callable[..., Any], wording: Wording = PYTHON) -> PythonDefinition:
    """The text of a function that is being decorated, checked as far as it can be without argument types."""
    definition = read(function, wording)
    syntax.check(definition)
    warn_if_unfoldable([definition])
    return definition


def read(function: Callable[..., Any], wording: Wording) -> PythonDefinition:
    if not isinstance(function, FunctionType):
        raise CompileError("This decorator goes directly above a function written with def, and takes no arguments.")
    cell, node = _find_lambda(function) if function.__name__ == "<lambda>" else _find(function)
    return PythonDefinition(node, cell, LiveScope(function, cell), wording)


def _stored(function: FunctionType) -> Cell:
    name = function.__code__.co_filename
    if name == "<string>" and sys.argv[:1] == ["-c"] and function.__module__ == "__main__":
        return Cell(sys.orig_argv[-len(sys.argv)], "the command")
    linecache.checkcache(name)
    return Cell("".join(linecache.getlines(name, function.__globals__)), Path(name).name)


def _find_lambda(function: FunctionType) -> tuple[Cell, ast.FunctionDef]:
    """As a function that returns the expression. The positions in its bytecode tell it from others on its line."""
    cell, code = _stored(function), function.__code__
    starts = {(line, column) for line, _, column, end in code.co_positions() if end}
    found = [
        node
        for node in ast.walk(syntax.parse(cell))
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        if any((getattr(part, "lineno", 0), getattr(part, "col_offset", 0)) in starts for part in ast.walk(node.body))
    ]
    if not found:
        raise CompileError(
            "The source of this lambda cannot be found. Write it with def, in a file or a notebook cell."
        )
    node: Any = ast.copy_location(ast.parse("def f(): pass").body[0], found[0])
    node.name, node.args, node.body = "lambda", found[0].args, [ast.copy_location(ast.Return(found[0].body), node)]
    return cell, node


def _find(function: FunctionType) -> tuple[Cell, ast.FunctionDef]:
    stored, code = _stored(function), function.__code__
    found = [node for node in _functions_named(stored, code.co_name) if _first_line(node) == code.co_firstlineno]
    if _in_session(function.__globals__):
        # IPython compiles a rewritten cell, and keeps no text under %%time. Line numbers come from the typed cell.
        for cell in reversed(session.typed_cells()):
            with suppress(CompileError):
                typed = _functions_named(cell, code.co_name)
                typed.sort(key=lambda node: abs(_first_line(node) - code.co_firstlineno))
                for node in typed:
                    if not found or ast.dump(node) == ast.dump(found[0]):
                        return cell, node
    if not found:
        raise CompileError(f"The source of {code.co_name} cannot be found. Define it in a file or a notebook cell.")
    return stored, found[0]


def _functions_named(cell: Cell, name: str) -> list[ast.FunctionDef]:
    return [node for node in ast.walk(syntax.parse(cell)) if isinstance(node, ast.FunctionDef) and node.name == name]


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno
