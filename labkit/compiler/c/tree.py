"""A translation unit after clang: macros expanded, templates instantiated, and every conversion spelt out.

The kinds of node, with what ``detail`` and the children hold:

    number, string        the value
    local, global         the variable's number
    this
    cast                  x
    reinterpret           x, as an lvalue of another type
    unary, binary         the operator; its operands. "x++" and "++x" differ
    assign                the operator without its "="; target, value
    conditional           condition, a, b
    subscript             base, index
    member, swizzle       the name, or a member's position; its owner
    call                  the function's number; the arguments, after the object if it is a method
    invoke                the signature; a pointer to a function, which is its number plus 1, and the arguments
    construct             the constructor's number; the arguments
    closure               what a lambda captures
    list                  the items of an initialiser. In a union's, a `designated` one has its path and a value
    each                  the initialiser of every item of an array
    default               a member's default value, in which ``this`` is the member's owner
    unset                 the initialiser of an object that gets no value
    statements            GNU's ({ ... })

    block, declarations   statements, with and without a scope
    declare               a `Variable`; its initialiser, if any
    initialise            a member, or ``this``, and its first value
    if                    condition, statement, [condition, statement ...] [else]
    loop                  condition, step, body. An empty block stands for a part that was left out
    do                    body, condition
    switch                value, then statements among which are `case` nodes with their values
    label, goto           the label
    break, continue, return, assembly
    unsupported           a few words for the construct
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from labkit.compiler.types import Scalar
from labkit.errors import CompileError, Location


class Field(NamedTuple):
    name: str
    """It is "" for a base, for a union or struct with no name, and for what a lambda captures."""
    type: CType
    offset: int


@dataclass(eq=False)
class CType:
    kind: str
    """void, number, pointer, reference, array, vector, struct, union or other."""
    name: str
    size: int
    scalar: Any = None
    """A number's `Scalar`."""
    item: Any = None
    """The `CType` that is pointed to, or that an array or vector holds."""
    count: int = 0
    fields: tuple[Field, ...] = ()
    enumerators: Mapping[str, int] = field(default_factory=dict)
    space: str = ""
    problem: str = ""
    """Why no variable can have this type, in words that follow "cannot use"."""
    alignment: int = 1
    """Of a struct or union."""
    is_volatile: bool = False
    is_restricted: bool = False
    is_reference: bool = False
    """Whether this pointer is a member that was declared as a reference."""

    def __str__(self) -> str:
        return self.name

    @property
    def is_aggregate(self) -> bool:
        return self.kind in ("array", "vector", "struct", "union")

    @cached_property
    def decayed(self) -> CType:
        """The type of its value: an array's is a pointer to its first item."""
        return CType("pointer", f"{self.item} *", 8, item=self.item) if self.kind == "array" else self

    @cached_property
    def element(self) -> Scalar:
        """What a pointer to this type counts in the IR. Pointers to structs and to void count bytes."""
        if self.kind in ("array", "vector"):
            return Scalar(self.item.element)
        return Scalar(self.scalar) if self.kind == "number" else Scalar.UINT8

    @property
    def members(self) -> list[CType]:
        """The types of an aggregate's parts."""
        return [self.item] * self.count if self.item else [each.type for each in self.fields]

    @cached_property
    def leaves(self) -> int:
        """How many numbers and pointers it holds. What holds none counts as one, since it is work all the same."""
        if self.kind in ("array", "vector"):
            return max(int(self.count * self.item.leaves), 1)
        if self.kind == "union":
            return self.size
        return max(sum(each.type.leaves for each in self.fields), 1)

    @cached_property
    def only_scalar(self) -> Scalar | None:
        """The type of all its numbers, if they have one type and there is nothing else."""
        if not self.is_aggregate:
            return self.scalar if self.kind == "number" else None
        found = {each.only_scalar for each in ([self.item] if self.item else self.members)}
        return found.pop() if len(found) == 1 else None

    def path_to(self, wanted: Callable[[CType], int | None]) -> list[int] | None:
        """The positions that lead, through members with no name, to a type in which ``wanted`` finds a position."""
        if (position := wanted(self)) is not None:
            return [position]
        for position, each in enumerate(self.fields):
            if not each.name and (rest := each.type.path_to(wanted)):
                return [position, *rest]
        return None

    def holds(self, kind: str) -> bool:
        return kind in self._kinds

    @cached_property
    def _kinds(self) -> frozenset[str]:
        inner = [self.item] if self.kind == "array" else [each.type for each in self.fields]
        return frozenset({self.kind}).union(*(each._kinds for each in inner))


@dataclass(frozen=True)
class Variable:
    number: int
    name: str
    marks: list[str]
    """The qualifiers that labkit's headers define, such as "nram"."""
    constant: bool
    defined: bool
    """False for a name that is only declared ``extern``."""


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    type: CType
    location: Location
    detail: Any
    children: tuple[Node, ...]
    is_library: bool = False
    """Whether it is in one of labkit's headers. Its work then counts for the line that led there."""

    def walk(self) -> Iterator[Node]:
        pending = [self]
        for node in pending:
            yield node
            pending += node.children


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    result: CType
    parameters: tuple[Node, ...]
    owner: CType | None
    """The class of a method or a constructor."""
    signature: str
    """Its type, if a pointer may point to it; otherwise ""."""
    body: Node | None
    """None for a built-in function, and for one that is declared but not defined."""
    lines: tuple[Location, ...]


@dataclass(frozen=True)
class Parameter:
    name: str
    is_result: bool
    """Whether it is a reference to a number that the function may change."""
    is_pack: bool
    settles: int | None
    """The template parameter that an argument here gives a type to."""
    default: float | None


@dataclass(frozen=True)
class Prototype:
    """A function or function template that Python can launch or call."""

    name: str
    path: str
    """Its name with its namespaces."""
    marks: list[str]
    number: int | None
    """None for a template."""
    parameters: tuple[Parameter, ...]
    is_empty: bool
    location: Location
    error: CompileError | None
    """What is wrong with it, or with something that it uses."""


@dataclass(frozen=True, eq=False)
class Unit:
    prototypes: tuple[Prototype, ...]
    constants: Mapping[str, float]
    """Enumerators, and the numbers that are declared ``const`` at the top level."""
    functions: Mapping[int, Function]
    globals: Mapping[int, Node]
    instance: int | None
    """The number of the template's instance that was asked for."""
