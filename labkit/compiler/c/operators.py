"""C's conversions and operators on numbers, pointers and vectors: folded where they can be, and emitted where not.

A number is an operand of its own type, a pointer an operand of an `Array` type, and an aggregate a tuple. clang has
already made the promotions explicit, so both sides of an operator arrive in the type that it works in.
"""

from __future__ import annotations

from typing import Any

from labkit.compiler import arithmetic, ir, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.c.target import Target
from labkit.compiler.c.tree import CType
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Value, integer

COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_NAMES = {"+": "add", "-": "sub", "*": "mul", "/": "quot", "%": "rem", "<<": "shl", ">>": "shr"}
_NAMES |= {"&": "and", "|": "or", "^": "xor", "&&": "and", "||": "or", **COMPARISONS}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "quot": 1, "shl": 0, "shr": 0, "or": 0}
"""The right side that leaves an integer as it is."""


def constant(kind: Scalar, value: float) -> ir.Constant:
    return ir.Constant(kind, arithmetic.convert(value, kind))


def promoted(kind: Scalar) -> Scalar:
    return Scalar.INT32 if not kind.is_float and kind.size < 4 else kind


class Operators:
    def __init__(self, builder: Builder, target: Target) -> None:
        self.builder, self.target = builder, target
        self._sources: dict[ir.Operand, ir.Operand] = {}
        """The integer or bool that each of these integers was cast from."""
        self._origins: dict[ir.Operand, ir.Operand] = {}
        """The pointer that each of these integers was worked out from."""

    def cast(self, operand: Any, kind: Scalar) -> ir.Operand:
        source = self._sources.get(operand)
        # Only the low bits count, so a cast that has kept those can be passed over.
        keeps_low_bits = kind.dtype.kind in "iu" and kind.size <= operand.type.size and kind is not operand.type
        if source and (keeps_low_bits or (source.type is Scalar.BOOL and kind is not operand.type)):
            operand = source
        result = operators.cast(self.builder, self.target.before_cast(operand, kind), kind)
        if isinstance(result, ir.Register):
            if result is not operand and kind.dtype.kind in "iu" and not operand.type.is_float:
                self._sources[result] = operand
            if operand in self._origins:
                self._origins[result] = self._origins[operand]
        return result

    def apply(self, name: str, kind: Scalar, *given: Any) -> ir.Operand:
        """One operation of `arithmetic.OPERATIONS`, in the type ``kind``."""
        operands = [self.cast(each, kind) for each in given]
        constants = [each.value for each in operands if isinstance(each, ir.Constant)]
        if not kind.is_float and len(constants) < len(operands):
            if name in ("mul", "and") and 0 in constants:
                return constant(kind, 0)  # Real code cancels an unwritten value in this way.
            neutral = ir.Constant(kind, _NEUTRAL[name]) if name in _NEUTRAL else None
            if neutral and (operands[1] == neutral or (operands[0] == neutral and name in ("add", "mul"))):
                return operands[0] if operands[1] == neutral else operands[1]
        result = operators.emit(self.builder, name, kind, operands)
        origins = [self._origins[each] for each in operands if each in self._origins]
        if origins:
            self._origins[result] = origins[0]
        return result

    def select(self, condition: ir.Operand, if_true: Any, if_false: Any) -> ir.Operand:
        if isinstance(condition, ir.Constant):
            return if_true if condition.value else if_false
        return self.target.select(condition, if_true, if_false)

    def truth(self, value: Any) -> ir.Operand:
        return self.cast(self.address(value) if values.is_array(value) else value, Scalar.BOOL)

    def address(self, pointer: ir.Operand) -> ir.Operand:
        result = self.target.address(pointer)
        self._origins[result] = pointer
        return result

    def view(self, pointer: Any, element: Scalar) -> ir.Operand:
        if pointer.type == Array(element):
            return pointer
        return self.builder.compute("view", Array(element), [pointer])

    def offset(self, pointer: Any, elements: ir.Operand) -> ir.Operand:
        return pointer if elements == integer(0) else self.builder.compute("offset", pointer.type, [pointer, elements])

    def elements(self, count: ir.Operand, item: CType) -> ir.Operand:
        """So many items, counted in the elements of a pointer to them."""
        self.require_usable(item)
        return self.apply("mul", Scalar.INT64, count, integer(item.size // item.element.size))

    def require_usable(self, kind: CType) -> None:
        if kind.problem:
            raise self.builder.error(f"Device code cannot use {kind.problem}.")

    def convert(self, value: Value, source: CType, target: CType) -> Value:
        source, target = source.decayed, target.decayed
        if target.kind == "void":
            return None
        self.require_usable(target)
        if isinstance(value, str) or (source.kind == target.kind and target.kind in ("struct", "union")):
            return value
        if target.kind == "vector":
            lanes = value if source.kind == "vector" else [value] * target.count
            return tuple(self.cast(lane, target.item.scalar) for lane in lanes)
        if source.kind == "number" and target.kind == "number":
            return self.cast(value, target.scalar)
        if source.kind == "pointer" and target.kind == "number":
            return self.cast(self.address(value), target.scalar)
        if source.kind == "pointer" and target.kind == "pointer":
            return self.view(value, target.item.element)
        if source.kind == "number" and target.kind == "pointer":
            return self._from_integer(value, target.item.element)
        raise self.builder.error(f"Converting {source} to {target} is not supported.")

    def _from_integer(self, value: ir.Operand, element: Scalar) -> ir.Operand:
        if isinstance(value, ir.Constant) and value.value == 0:
            return self.target.null(element)
        if value not in self._origins:
            raise self.builder.error(
                "Casting an integer to a pointer is not supported, unless it was just worked out from a pointer. "
                "Keep the pointer, and add to it as a (char *)."
            )
        origin = self.view(self._origins[value], Scalar.UINT8)
        return self.view(self.offset(origin, self.apply("sub", Scalar.INT64, value, self.address(origin))), element)

    def unary(self, operator: str, value: Value, result: CType) -> Value:
        if isinstance(value, tuple):
            if operator == "!":
                return tuple(self._mask(self.apply("eq", each.type, each, integer(0)), result) for each in value)
            return tuple(self.unary(operator, each, result.item) for each in value)
        if operator == "!":
            return self.cast(self.apply("xor", Scalar.BOOL, self.truth(value), integer(1)), result.scalar)
        if operator == "~":
            return self.apply("xor", result.scalar, value, integer(-1))
        if operator not in ("+", "-"):
            raise self.builder.error(f"The operator {operator} is not supported.")
        return value if operator == "+" else self.apply("neg", result.scalar, value)

    def _mask(self, condition: ir.Operand, vector: CType) -> ir.Operand:
        """A vector's truth has all its bits set."""
        return self.apply("neg", vector.item.scalar, condition)

    def binary(self, operator: str, left: Value, right: Value, types: tuple[CType, CType], result: CType) -> Value:
        if operator not in _NAMES or isinstance(left, str) or isinstance(right, str):
            raise self.builder.error(f"The operator {operator} is not supported on {types[0]} and {types[1]}.")
        if isinstance(left, tuple) or isinstance(right, tuple):
            sides = (each if isinstance(each, tuple) else (each,) * result.count for each in (left, right))
            lanes = [self._on_numbers(operator, *pair) for pair in zip(*sides, strict=True)]
            return tuple(self._mask(lane, result) if lane.type is Scalar.BOOL else lane for lane in lanes)
        if values.is_array(left) or values.is_array(right):
            return self._on_pointers(operator, left, right, types, result)
        return self.cast(self._on_numbers(operator, left, right), result.scalar)

    def _on_numbers(self, operator: str, left: Any, right: Any) -> ir.Operand:
        name, kind = _NAMES[operator], left.type
        if operator in ("&&", "||"):
            return self.apply(name, Scalar.BOOL, left, right)
        if operator in ("<<", ">>") and self.target.masks_shifts:
            right = self.apply("and", kind, right, integer(8 * kind.size - 1))
        return self.apply("div" if name == "quot" and kind.is_float else name, kind, left, right)

    def _on_pointers(self, operator: str, left: Any, right: Any, types: tuple[CType, CType], result: CType) -> Value:
        if operator in COMPARISONS:
            sides = (self.address(each) if values.is_array(each) else each for each in (left, right))
            return self.cast(self.apply(COMPARISONS[operator], Scalar.INT64, *sides), result.scalar)
        if values.is_array(left) and values.is_array(right):
            size = max(types[0].item.size, 1)
            distance = self.apply("sub", Scalar.INT64, self.address(left), self.address(right))
            if size.bit_count() == 1:
                return self.apply("shr", Scalar.INT64, distance, integer(size.bit_length() - 1))
            return self.apply("quot", Scalar.INT64, distance, integer(size))
        pointer, count, kind = (left, right, types[0]) if values.is_array(left) else (right, left, types[1])
        steps = self.apply("neg", Scalar.INT64, count) if operator == "-" else count
        return self.offset(pointer, self.elements(steps, kind.item))
