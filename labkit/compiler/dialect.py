"""What differs between the languages that share this front end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, ClassVar

from labkit.compiler import ir
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Compiled, Table, Value, describe

if TYPE_CHECKING:
    from labkit.compiler.builder import Builder


class Dialect:
    """The base of each machine's language.

    Numbers behave as Python's own do beside NumPy scalars: integers have 64 bits, and a plain float or an
    integer takes the type of the half or float32 that it meets.
    """

    integers_wrap = False
    """If not, a constant expression that leaves 64 bits is an error, as Python's own result would differ."""

    for_whole_arrays = "Write p[i] for one element and p[n:] for the part from n on. For all, loop or use an intrinsic."
    """What to do in place of NumPy's arithmetic on arrays."""

    library: ClassVar[Mapping[str, Callable[..., Value]]] = {}
    """Its own ways to lower built-in functions, by their full names."""

    _RANKS = (Scalar.BOOL, Scalar.INT64, Scalar.FLOAT64, Scalar.FLOAT16, Scalar.FLOAT32)

    def register_type(self, stored: Scalar) -> Scalar:
        """The type in which a number is held after it is loaded or cast."""
        return stored if stored in self._RANKS else Scalar.INT64

    def parameter_type(self, argument: Type) -> Type:
        """How a kernel receives a tensor or a number of host code."""
        return Array(argument.element) if isinstance(argument, Array) else argument

    def common_type(self, left: Scalar, right: Scalar) -> Scalar:
        """The type in which two numbers are combined, and that of a variable which may hold either."""
        return max(self.register_type(left), self.register_type(right), key=self._RANKS.index)

    def operand_type(self, operation: str, types: Sequence[Scalar]) -> Scalar:
        """The type to which an operation of `arithmetic.OPERATIONS` converts its operands."""
        return reduce(self.common_type, types)

    def inverted(self, kind: Scalar) -> ir.Constant:
        """What ``~x`` flips."""
        return ir.Constant(Scalar.INT64, -1)

    def leave_early(self, builder: Builder) -> None:
        """Called at each ``return`` of the outermost function, unless it is the last statement."""

    def table(self, builder: Builder, table: Table) -> Value:
        """What is indexed when a table's index is not one constant."""
        return table

    def inlines(self, function: Compiled) -> bool:
        """Whether code in this language may call the function."""
        return function.decorator.endswith(".func")

    def subscript(self, builder: Builder, array: ir.Operand, index: Value) -> Value:
        """``array[index]``, where the index is a value or a `slice` of values."""
        raise builder.error("Arrays cannot be indexed here.")

    def store(self, builder: Builder, array: ir.Operand, index: Value, value: Value) -> None:
        raise builder.error("Arrays cannot be written here.")

    def attribute(self, builder: Builder, array: ir.Operand, name: str) -> Value:
        raise builder.error(f"An array has no attribute {name} here.")

    def configure(self, builder: Builder, function: Compiled, configuration: Value) -> Value:
        """``kernel[configuration]``."""
        raise builder.error(f"Only host code can launch, and this is {describe(function)}.")


class ConstantsDialect(Dialect):
    """The rules of top-level constants. They keep their NumPy types, which matter to the GPU."""

    def register_type(self, stored: Scalar) -> Scalar:
        return stored

    def common_type(self, left: Scalar, right: Scalar) -> Scalar:
        if Scalar.UINT64 in (left, right) and not (left.is_float or right.is_float):
            return Scalar.UINT64
        return Dialect().common_type(left, right)

    def operand_type(self, operation: str, types: Sequence[Scalar]) -> Scalar:
        return reduce(self.common_type, types, Scalar.BOOL)
