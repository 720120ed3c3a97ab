"""What an expression can stand for while it is compiled.

A value is an IR operand, a string, None, a `Scalar` used as a dtype, a tuple or dict of values, or one of
the classes below. Only operands exist at run time.
"""

from __future__ import annotations

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from labkit.compiler import ir, limits
from labkit.compiler.cells import Cell
from labkit.compiler.types import Array, Scalar
from labkit.compiler.wording import PYTHON, Wording
from labkit.errors import CompileError, LabkitError, Location

if TYPE_CHECKING:
    from labkit.compiler.builder import Builder

Value = Any

UNDECORATED = (
    "is an ordinary Python function. To use it in a kernel, decorate it with @bang.func, "
    "or for the GPU with @cuda.jit(device=True)."
)


class List(tuple):
    """Written with square brackets. It cannot be changed, so it differs from a tuple only when read back."""


class Table(tuple):
    """A NumPy array of constants, or of further tables. It can be indexed, but takes no arithmetic."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *(self[0].shape if self and isinstance(self[0], Table) else ()))


class Named(tuple):
    """A named tuple. `named` gives the class for some names."""

    fields: tuple[str, ...]


@cache
def named(fields: tuple[str, ...]) -> type[Named]:
    return type("tuple", (Named,), {"fields": fields})


class Struct(tuple):
    """A kind of value that a language builds from others, such as a complex number. It has its own operations."""

    words: ClassVar[str]

    @classmethod
    def of_number(cls, number: Value, zero: Value) -> Value:
        """What a plain number becomes where its path meets one of these. By default it stays as it is."""
        return number

    def attribute(self, builder: Builder, name: str) -> Value:
        raise builder.error(f"This is {self.words}, which has no attribute {name} in compiled code.")

    def item(self, builder: Builder, index: Value) -> Value:
        raise builder.error(f"This is {self.words}, so it cannot be indexed.")

    def store(self, builder: Builder, index: Value, value: Value) -> None:
        """The index is text for an attribute."""
        raise builder.error(f"This is {self.words}, which cannot be changed.")

    def operate(self, builder: Builder, name: str, *operands: Value) -> Value:
        """One of `arithmetic.OPERATIONS`, or "truth". This value is among the operands."""
        raise builder.error(f"This operator does not work on {self.words}.")


class Raised(str):
    """The message of the assertion that a ``raise`` becomes."""

    kind: Any
    """The exception's class, if it is known."""


@dataclass(frozen=True)
class Range:
    start: ir.Operand
    stop: ir.Operand
    step: ir.Operand


@dataclass(frozen=True)
class Iteration:
    """``zip``, ``enumerate`` or ``reversed`` of something whose length is known only at run time."""

    length: ir.Operand
    item: Callable[[ir.Operand], Value]


@dataclass(frozen=True, eq=False)
class Namespace:
    """A module that kernels may use. It lists its members, so nothing else in the real module can be reached."""

    name: str
    members: dict[str, Value] = field(repr=False)


NAMESPACES: dict[str, Namespace] = {}
"""By the name under which each is imported."""


def namespace(name: str, members: dict[str, Value]) -> Namespace:
    """Register a module or add to one, as a member of its package too."""
    module = NAMESPACES.setdefault(name, Namespace(name, {}))
    module.members.update(members)
    package, _, member = name.rpartition(".")
    if package:
        NAMESPACES.setdefault(package, Namespace(package, {})).members[member] = module
    return module


class Builtin:
    """A function that the compiler knows. ``lower`` takes the builder and then the call's arguments."""

    def __init__(self, name: str, lower: Callable[..., Value], doc: str = "") -> None:
        self.name = name
        self.lower = lower
        self.__doc__ = doc

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise LabkitError(f"{self.name} works only inside a compiled function, such as a kernel.")

    def __repr__(self) -> str:
        return f"<{self.name}>"


@dataclass(frozen=True)
class Special:
    """A name whose value only the machine knows, such as the number of the running task."""

    name: str
    lower: Callable[..., Value] = field(repr=False)


@dataclass(frozen=True)
class Unusable:
    """What a name is bound to when reading it would be an error."""

    reason: str
    """Completes a sentence that starts with the name."""
    cause: CompileError | None = None


FAILED = Unusable("was not set, because of an earlier error.")
"""What a statement that did not compile leaves in its variables."""


class Scope(Protocol):
    """The global names that a function sees."""

    def lookup(self, name: str) -> Value:
        """The name's value, or raise KeyError."""

    def names(self) -> list[str]: ...

    def functions(self) -> list[PythonDefinition]:
        """Those whose errors are reported together."""
        return []


class Definition(ABC):
    """A function in any of the languages: its signature and its lines."""

    location: Location
    exit: Location
    """The line that its final return counts for."""
    parameters: Sequence[str]
    defaults: Mapping[str, Any]
    is_empty: bool
    """Whether its body does nothing, as in a stub."""
    doc: str | None = None

    @property
    def name(self) -> str:
        return self.location.function

    @abstractmethod
    def lines(self) -> Iterator[Location]: ...


class PythonDefinition(Definition):
    """A decorated function, as text. Its defaults are syntax trees."""

    def __init__(self, node: ast.FunctionDef, cell: Cell, scope: Scope, wording: Wording = PYTHON) -> None:
        self.node, self.cell, self.scope, self._wording = node, cell, scope, wording
        self.location, self.exit = self.locate(node.lineno), self.locate(node.end_lineno or node.lineno)
        self.doc = ast.get_docstring(node)
        self.parameters = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
        self.defaults = dict(zip(reversed(self.parameters), reversed(node.args.defaults), strict=False))
        self.is_empty = all(
            isinstance(line, ast.Pass) or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            for line in node.body
        )

    def locate(self, line: int) -> Location:
        return self.cell.locate(line, self.node.name, self._wording)

    def lines(self) -> Iterator[Location]:
        return map(self.locate, range(self.location.line, self.exit.line + 1))


class ForeignDefinition(Definition):
    """A function that another front end lowers. Its defaults are constants."""

    @abstractmethod
    def lower(self, builder: Builder, arguments: Sequence[Value]) -> Value:
        """Build its body where the builder stands, and give what it returns."""


class Compiled:
    """A function that is compiled and never run as Python. Each decorator has a subclass."""

    decorator = ""
    example_brackets = ""
    """What a launch might have in its brackets; "" if this is not a kernel."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.__name__ = definition.name
        self.__doc__ = definition.doc
        self.parameters = list(definition.parameters)

    def as_call(self, arguments: list[Value]) -> tuple[Compiled, list[Value]]:
        """What is lowered when this is compiled. A kernel whose arguments were taken apart puts them together here."""
        return self, arguments

    def declared_types(self, builder: Builder, arguments: Sequence[Value]) -> Sequence[Value]:
        """What a signature says of the result and then of each parameter, for this call. None leaves one as it is."""
        return ()

    def __repr__(self) -> str:
        return f"<@{self.decorator} {self.__name__}({', '.join(self.parameters)})>"


def integer(value: int) -> ir.Constant:
    return ir.Constant(Scalar.INT64 if value < 2**63 else Scalar.UINT64, value)


def is_operand(value: Value) -> bool:
    return isinstance(value, ir.Register | ir.Constant | ir.Unset)


def is_scalar(value: Value) -> bool:
    return is_operand(value) and isinstance(value.type, Scalar)


def is_array(value: Value) -> bool:
    return is_operand(value) and isinstance(value.type, Array)


def is_integer(value: Value) -> bool:
    return is_scalar(value) and not value.type.is_float


def same(left: Value, right: Value) -> bool:
    """Equality that tells 0.0 from -0.0 and a list from a tuple, and lets NaN equal itself."""
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        return same(tuple(left.items()), tuple(right.items()))
    if isinstance(left, tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, ir.Constant):
        return left.type is right.type and repr(left.value) == repr(right.value)
    return bool(left == right)


def weight(value: Value, depth: int = 0) -> float:
    """How many items a value holds, or infinity as soon as it is seen to be past the limits."""
    if isinstance(value, str):
        return 1 + len(value) // 10
    if not isinstance(value, tuple | dict):
        return 1
    total = 1.0 if depth < limits.VALUE_DEPTH else math.inf
    for item in (*value, *value.values()) if isinstance(value, dict) else value:
        if total > limits.VALUE_ITEMS:
            return math.inf
        total += weight(item, depth + 1)
    return total


def leaves(value: Value) -> Iterator[Value]:
    """Everything in a value that is not itself a tuple or dict."""
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def plain(value: Value) -> Any:
    """A constant value as the Python object that its source text would have made."""
    if isinstance(value, ir.Constant):
        return value.value
    if isinstance(value, Scalar):
        return value.dtype
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return (list if isinstance(value, List | Table) else tuple)(map(plain, value))
    return value


def describe(value: Value, wording: Wording = PYTHON) -> str:
    """A few words for a value, to follow "it is"."""
    if is_array(value):
        return f"{getattr(value.type, 'words', 'a pointer to')} {wording.type(value.type.element)}"
    if is_operand(value):
        sized = f"{'an' if str(value.type).startswith('i') else 'a'} {wording.type(value.type)} number"
        return {Scalar.INT64: "an integer", Scalar.FLOAT64: "a float"}.get(value.type, sized)
    if isinstance(value, Compiled):
        return f"the @{value.decorator} function {value.__name__}"
    if isinstance(value, Builtin):
        return f"the function {value.name}"
    if isinstance(value, Namespace):
        if list(value.members) == ["x", "y", "z"]:
            return f"all three axes of {value.name}, not one such as {value.name}.x"
        return f"the module {value.name}"
    if isinstance(value, Scalar):
        return f"the type {value}"
    if isinstance(value, Struct):
        return value.words
    if isinstance(value, tuple):
        return f"a {type(value).__name__.lower()} of {len(value)}"
    return {str: "text", dict: "a dict", Range: "a range", type(None): "None"}.get(type(value), "not a number")
