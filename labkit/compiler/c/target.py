"""What the C front end asks of a machine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from labkit.compiler import ir
from labkit.compiler.builder import Builder
from labkit.compiler.c.tree import CType, Node
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Value

if TYPE_CHECKING:
    from labkit.compiler.c.places import Memory, Place, Storage

STACK = "stack"
"""The space of a local variable that cannot stay in registers."""
CONSTANT = "constant"
"""The space of a table whose initialiser is worked out at compile time."""


@dataclass(frozen=True)
class BuiltinCall:
    """A call of a function that has no body."""

    name: str
    arguments: Sequence[Value]
    types: Sequence[CType]
    labels: Sequence[str | None]
    """For each argument, the variable that was passed, for use in messages."""
    result: CType
    storage: Storage


class Target(ABC):
    """Made afresh for each C function that is launched, or called from Python."""

    masks_shifts: ClassVar[bool] = False
    """Whether a shift counts only the low bits of its right side."""
    most_picked: ClassVar[int] = 0
    """The longest array of numbers that stays in registers even if its index is not constant."""
    access: ClassVar[object] = None
    """The ``detail`` of a load or store through a C pointer."""

    casts_bits: ClassVar[bool] = False
    """Whether it has `cast_bits`, so that a variable can stay in registers when its address is cast."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    @abstractmethod
    def space_of(self, declaration: Node) -> str | None:
        """The memory that a variable was declared to be in, or None if it may stay in registers."""

    @abstractmethod
    def allocate(self, name: str, space: str, element: Scalar, count: int) -> ir.Operand: ...

    @abstractmethod
    def call(self, call: BuiltinCall) -> Value:
        """NotImplemented if there is no such built-in function."""

    def element_of(self, kind: CType) -> Scalar:
        """What the buffer for a variable is declared to hold."""
        return kind.element

    def variable(self, declaration: Node, storage: Storage) -> Place | None:
        """The place of a global variable that the launch provides."""
        return None

    def access_to(self, place: Memory) -> object:
        return self.access

    def before_cast(self, number: ir.Operand, kind: Scalar) -> ir.Operand:
        """The number in a form for which the machine's cast to that type is C's."""
        return number

    def cast_bits(self, number: ir.Operand, kind: Scalar) -> ir.Operand:
        raise NotImplementedError

    def table(self, name: str, contents: np.ndarray) -> ir.Operand:
        """Memory in the space `CONSTANT`, which holds these elements from the start."""
        raise NotImplementedError

    def return_early(self) -> None:
        """Called at each ``return`` of the outermost function, unless it is the last statement."""
        return

    def special(self, name: str) -> Value:
        """The value of a built-in variable, or None."""
        return None

    def assembly(self, text: str, operands: Sequence[Value]) -> None:
        """The text names its operands as ``%0``, ``%1`` and so on."""
        raise self.builder.error("Inline assembly is not supported.")

    def null(self, element: Scalar) -> ir.Operand:
        return self.builder.compute("null", Array(element), [])

    def address(self, pointer: ir.Operand) -> ir.Operand:
        """As an int64 that is 0 only for the null pointer, and that counts bytes within a buffer."""
        return self.builder.compute("address", Scalar.INT64, [pointer])

    def select(self, condition: ir.Operand, if_true: ir.Operand, if_false: ir.Operand) -> ir.Operand:
        index = self.builder.compute("cast", Scalar.INT64, [condition])
        return self.builder.compute("pick", if_true.type, [index, if_false, if_true])

    def clear(self, pointer: ir.Operand, count: int) -> int:
        """Zero as many of the first ``count`` elements as there is a quick way for. Gives how many that is."""
        return 0

    def enumerator(self, value: ir.Operand, of: CType) -> ir.Operand:
        """What an integer that Python passes for a parameter of an enum type means there."""
        return value
