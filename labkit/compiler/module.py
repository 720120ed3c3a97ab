"""The top level of an answer, read without running it: imports, foldable constants and decorated functions."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from labkit.compiler import ir, limits, syntax, values
from labkit.compiler.builder import Budget, Builder
from labkit.compiler.c.notebooks import CCode, names_in
from labkit.compiler.c.sources import defines
from labkit.compiler.cells import Cell
from labkit.compiler.dialect import ConstantsDialect
from labkit.compiler.expressions import Expressions, suggestion
from labkit.compiler.language import c_languages
from labkit.compiler.statements import Caller, Lowering
from labkit.compiler.values import NAMESPACES, Compiled, Namespace, PythonDefinition, Unusable, Value
from labkit.compiler.wording import PYTHON, Wording
from labkit.errors import CompileError, LabkitError, Location

_USUAL_IMPORTS = {"np": "numpy", "math": "math", "labkit": "labkit", "bang": "labkit.bang", "cuda": "labkit.cuda"}
_MUTATORS = frozenset("append clear extend fill insert pop popitem remove reverse setdefault sort update".split())  # noqa: SIM905
_DEFINITION = re.compile(r"^(?:def +(\w+)|(\w+) *[=:])", re.MULTILINE)
_ADVICE = "Answers are read, not run, so set it once at the top level, from literals and other such constants."


@dataclass(frozen=True)
class Decorator:
    """A name such as ``bang.kernel``, as an answer's text sees it."""

    make: Callable[..., Compiled]
    """Takes the definition."""
    wording: Wording = PYTHON
    takes_options: bool = False
    """Whether it may be called. ``make`` then also gets the text of each argument, and the value of each keyword."""


class _AnswerDialect(ConstantsDialect):
    def __init__(self, c_code: CCode) -> None:
        self.c_code = c_code


def _load(builder: Builder, path: Value, include: Value = (), define: Value = None) -> Value:
    dialect, folders = builder.dialect, include if isinstance(include, tuple) else (include,)
    macros = {} if define is None else define
    if not isinstance(macros, dict) or not all(isinstance(each, str) for each in folders):
        raise builder.error("labkit.load takes a list of folders as include, and a dict of macros as define.")
    try:
        options = defines({name: getattr(value, "value", value) for name, value in macros.items()})
    except LabkitError as error:
        raise builder.error(str(error)) from None
    is_named = isinstance(dialect, _AnswerDialect) and isinstance(path, str)
    loaded = dialect.c_code.load(path, folders, options) if is_named else None  # type: ignore[attr-defined]
    if loaded is None:
        suffixes = " or ".join(each.suffixes[0] for each in c_languages())
        raise builder.error(
            f"At the top level of an answer, labkit.load takes the name of a {suffixes} file that is in the answer's "
            "own folder, or that a %%writefile cell writes. There is no such file here."
        )
    return loaded


NAMESPACES.setdefault("labkit", Namespace("labkit", {})).members["load"] = values.Builtin("labkit.load", _load)


class Globals(values.Scope):
    """The names that an answer has bound so far. This is the `Scope` of its functions."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = tuple(cells)
        self.c_code = CCode(cells)
        self.values: dict[str, Value] = {}
        self.locations: dict[str, Location] = {}
        self.hidden: dict[str, CompileError] = {}
        """The names that cells with a syntax error seem to define, and that error."""

    def lookup(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        if name in self.hidden:
            return Unusable("is defined in a cell that cannot be read.", self.hidden[name])
        return NAMESPACES[_USUAL_IMPORTS[name]]

    def names(self) -> list[str]:
        return list(self.values)

    def functions(self) -> list[PythonDefinition]:
        definitions = (each.definition for each in self.values.values() if isinstance(each, Compiled))
        return [each for each in definitions if isinstance(each, PythonDefinition)]


class Module:
    """What a file or notebook defines. The last definition of a name wins, as it would if the cells ran in order."""

    _namespace: Namespace | None = None

    def __init__(self, cells: Sequence[Cell]) -> None:
        if len(cells) > limits.CELLS or sum(len(cell.text) for cell in cells) > limits.TOTAL_CHARACTERS:
            bounds = f"{limits.CELLS:,} code cells and {limits.TOTAL_CHARACTERS:,} characters"
            raise CompileError(f"There is too much code: the limits are {bounds}.")
        self._globals = Globals(cells)
        self.problems: list[CompileError] = []
        """The syntax errors of the cells that were skipped."""
        work_left: float = limits.WORK
        for cell in cells:
            try:
                if (defined := self._globals.c_code.read(cell)) is not None:
                    self._define(defined)
                    continue
                tree = syntax.parse(cell)
            except CompileError as error:
                self.problems.append(error)
                self._globals.hidden |= {function or name: error for function, name in _DEFINITION.findall(cell.text)}
                self._globals.hidden |= dict.fromkeys(names_in(cell), error)
                continue
            for statement in tree.body:
                budget = Budget(max(min(work_left, limits.CONSTANT_WORK), 0))
                _TopLevel(self._globals, cell, statement, budget).read()
                work_left -= budget.steps - max(budget.left, 0)

    @classmethod
    def of(cls, namespace: Namespace) -> Module:
        """What a file in another language defines. Compiled code can reach its members too."""
        module = cls([])
        module._define(namespace.members)
        module._namespace = namespace
        return module

    def _define(self, defined: dict[str, Value]) -> None:
        self._globals.values |= defined
        functions = {name: each for name, each in defined.items() if isinstance(each, Compiled)}
        self._globals.locations |= {name: each.definition.location for name, each in functions.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._globals.values

    def __iter__(self) -> Iterator[str]:
        return iter(self._globals.names())

    def __getitem__(self, name: str) -> Any:
        """A compiled function, or a constant as a plain Python object."""
        return values.plain(self.value(name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._globals.names()]

    def value(self, name: str) -> Value:
        """The name's meaning to the compiler."""
        if name not in self:
            hint = suggestion(name, self._globals.names())
            raise self._globals.hidden.get(name) or CompileError(f"{name} is not defined.{hint}")
        value = self._globals.values[name]
        if isinstance(value, Unusable):
            cause = f"\n\n{value.cause}" if value.cause else ""
            raise CompileError(f"{name} {value.reason}{cause}", self.location(name))
        return value

    def location(self, name: str) -> Location | None:
        """Where the name was last set."""
        return self._globals.locations.get(name)


class _TopLevel:
    """Reads one top-level statement."""

    def __init__(self, scope: Globals, cell: Cell, node: ast.stmt, budget: Budget) -> None:
        self._scope, self._cell, self._node, self._budget = scope, cell, node, budget
        self._location = cell.locate(node.lineno)

    def read(self) -> None:
        node = self._node
        try:
            if isinstance(node, ast.Import | ast.ImportFrom):
                bound = dict(_imported(node))
            elif isinstance(node, ast.FunctionDef):
                bound = {node.name: self._function(node)}
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                bound = self._assignment(node)
            else:
                bound = self._spoiled(None)
        except CompileError as error:
            bound = self._spoiled(error)
        except RecursionError:
            bound = self._spoiled(CompileError("The code is nested too deeply.", self._location))
        self._scope.values.update(bound)
        self._scope.locations.update(dict.fromkeys(bound, self._location))

    def _expressions(self) -> Expressions:
        builder = Builder(_AnswerDialect(self._scope.c_code), self._location, self._budget)
        return Expressions(builder, self._scope, self._cell.locate, Caller(builder, Lowering()).inline)

    def _function(self, node: ast.FunctionDef) -> Value:
        written = node.decorator_list[0] if len(node.decorator_list) == 1 else None
        call = written if isinstance(written, ast.Call) else None
        decorator = written and self._expressions().evaluate(call.func if call else written)
        if not isinstance(decorator, Decorator) or (call and not decorator.takes_options):
            return Unusable(values.UNDECORATED)
        definition = PythonDefinition(node, self._cell, self._scope, decorator.wording)
        if not call:
            return decorator.make(definition)
        options = {each.arg or "": values.plain(self._expressions().evaluate(each.value)) for each in call.keywords}
        return decorator.make(definition, [self._text_of(each) for each in call.args], options)

    def _text_of(self, node: ast.expr) -> str:
        known = self._expressions().evaluate(node) if isinstance(node, ast.Name | ast.Constant) else None
        return known if isinstance(known, str) else ast.unparse(node)

    def _assignment(self, node: ast.Assign | ast.AnnAssign | ast.AugAssign) -> dict[str, Value]:
        if node.value is None:
            return {}
        expressions = self._expressions()
        value = expressions.evaluate(node.value)
        if isinstance(node, ast.AugAssign):
            value = expressions.operation(node.op, expressions.evaluate(node.target), value)
        builder = expressions.builder
        if any(block.instructions for block in builder.blocks) or any(
            isinstance(leaf, ir.Register | ir.Unset) for leaf in values.leaves(builder.bounded(value))
        ):
            raise builder.error("This does not work out to a constant.")
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            expressions.bind(target, value)
        return expressions.variables

    def _spoiled(self, cause: CompileError | None) -> dict[str, Value]:
        """Whatever a statement that cannot be followed might change."""
        if cause and self._budget.left < 0:
            cause = CompileError("Working out this constant, or those before it, takes too many steps.", cause.location)
        # A cause quotes the causes before it, so a long chain of constants would grow without this cut.
        cause = cause and CompileError(cause.detail[:1500], cause.location)
        unusable = Unusable(f"has no value that the compiler can work out ({self._location}). {_ADVICE}", cause)
        return dict.fromkeys(_changed_names(self._node), unusable)


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Value]]:
    def unknown(module: str) -> Unusable:
        return Unusable(f"comes from {module}, which compiled code cannot use. Imports are not followed.")

    for alias in node.names:
        if isinstance(node, ast.Import):
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias.asname or module, NAMESPACES.get(module) or unknown(module)
            continue
        source = NAMESPACES.get(node.module or "") if not node.level else None
        members = source.members if source else {}
        if alias.name == "*":
            yield from members.items()
        else:
            yield alias.asname or alias.name, members.get(alias.name) or unknown(node.module or "this folder")


def _changed_names(statement: ast.stmt) -> Iterator[str]:
    for node in syntax.walk_own([statement]):
        changed: ast.AST | None = None
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed = node
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATORS:
            changed = node.func.value
        while isinstance(changed, ast.Subscript):
            changed = changed.value
        if isinstance(changed, ast.Name) and changed.id not in _USUAL_IMPORTS:
            yield changed.id
