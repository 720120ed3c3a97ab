"""Python's operators on values: typed, folded where the operands are constant, and emitted where not."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from labkit.compiler import arithmetic, ir, values
from labkit.compiler.arithmetic import OPERATIONS, ArithmeticFault
from labkit.compiler.builder import Builder
from labkit.compiler.types import Scalar
from labkit.compiler.values import Table, Value, describe

TOO_LARGE = "This number does not fit in 64 bits."


def cast(builder: Builder, operand: Any, target: Scalar) -> ir.Operand:
    if operand.type is target:
        return operand
    may_fault = operand.type.is_float and not target.is_float and target is not Scalar.BOOL
    if isinstance(operand, ir.Constant):
        try:
            return ir.Constant(target, arithmetic.convert(operand.value, target))
        except ArithmeticFault:
            pass  # It is a fault only if this line runs.
    return builder.compute("cast", target, [operand], pure=not may_fault)


def held(builder: Builder, operand: Any) -> ir.Operand:
    """A number just loaded or cast, in the type that the dialect computes with."""
    return cast(builder, operand, builder.dialect.register_type(operand.type))


def adopted(builder: Builder, constant: ir.Constant) -> ir.Operand:
    """A literal or a global constant, in the type that the dialect computes with."""
    result = held(builder, constant)
    if constant.type is Scalar.UINT64 and isinstance(result, ir.Constant) and result.value != constant.value:
        raise builder.error(TOO_LARGE)
    return result


def truth(builder: Builder, value: Value) -> ir.Operand:
    if isinstance(value, values.Struct):
        return value.operate(builder, "truth", value)
    if value is None or isinstance(value, str | dict | tuple) and not isinstance(value, Table):  # noqa: RUF021
        return ir.Constant(Scalar.BOOL, bool(value))
    return cast(builder, builder.need_scalar(value, "A condition"), Scalar.BOOL)


def negation(builder: Builder, value: Value) -> ir.Operand:
    return apply(builder, "xor", truth(builder, value), ir.Constant(Scalar.BOOL, True))


def common_type(builder: Builder, operands: Sequence[Any]) -> Scalar:
    return reduce(builder.dialect.common_type, (operand.type for operand in operands))


def apply(builder: Builder, name: str, *operands: Any) -> ir.Operand:
    """One operation of `arithmetic.OPERATIONS` on numbers."""
    operation = OPERATIONS[name]
    kind = builder.dialect.operand_type(name, [operand.type for operand in operands])
    if kind.is_float and not operation.on_floats:
        raise builder.error("Bitwise operators and shifts need integers. Convert with int().")
    if not kind.is_float and not operation.on_integers:
        kind = Scalar.FLOAT64
    elif kind is Scalar.BOOL and name not in ("and", "or", "xor"):
        kind = Scalar.INT64
    if name == "pow" and not kind.is_float and isinstance(operands[1], ir.Constant) and operands[1].value < 0:
        kind = Scalar.FLOAT64
    typed = [cast(builder, operand, kind) for operand in operands]
    exact, result = arithmetic.fold(name, kind, typed), emit(builder, name, kind, typed)
    has_wrapped = isinstance(result, ir.Constant) and not kind.is_float and result.value != exact
    if has_wrapped and (name == "pow" or not builder.dialect.integers_wrap):
        raise builder.error(TOO_LARGE)
    return result


def emit(builder: Builder, name: str, kind: Scalar, operands: Sequence[ir.Operand]) -> ir.Operand:
    """The same in any language, once the operands have the type ``kind``."""
    operation = OPERATIONS[name]
    result_type = Scalar.BOOL if operation.compares else kind
    if (exact := arithmetic.fold(name, kind, operands)) is not None:
        return ir.Constant(result_type, arithmetic.convert(exact, result_type))
    return builder.compute(name, result_type, operands, pure=kind.is_float or not operation.integers_may_fault)


def binary(builder: Builder, name: str, left: Value, right: Value) -> Value:
    if values.is_scalar(left) and values.is_scalar(right):
        return apply(builder, name, left, right)
    if struct := next((each for each in (left, right) if isinstance(each, values.Struct)), None):
        return struct.operate(builder, name, left, right)
    if values.is_array(left) or values.is_array(right):
        raise builder.error(
            f"Operators work on single numbers, not on pointers or whole arrays. {builder.dialect.for_whole_arrays}"
        )
    sequences = (str, tuple, values.List)
    if name == "add" and type(left) is type(right) and type(left) in sequences:
        return builder.bounded(type(left)(left + right))
    sequence, count = (left, right) if type(left) in sequences else (right, left)
    if name == "mul" and type(sequence) in sequences and values.is_integer(count):
        times = max(builder.need_constant(count, "A repeat count"), 0) if sequence else 0
        builder.reserve(times * len(sequence) / (10 if isinstance(sequence, str) else 1))
        return builder.bounded(type(sequence)(sequence * times))
    raise builder.error(f"This operator cannot combine {describe(left)} with {describe(right)}.")


def compare(builder: Builder, name: str, left: Value, right: Value) -> ir.Operand:
    """``name`` is one of the six comparisons, "is" or "in"."""
    builder.spend()
    if name == "in":
        if not isinstance(right, tuple | dict):
            raise builder.error(f"The right side of in must be a tuple, but it is {describe(right)}.")
        return combine(builder, "or", [compare(builder, "eq", left, item) for item in right])
    if name == "is":
        if values.is_operand(left) and values.is_operand(right):
            raise builder.error("Compare numbers with == or !=, not with is.")
        return ir.Constant(Scalar.BOOL, values.same(left, right))
    if name == "ne" and not (values.is_scalar(left) and values.is_scalar(right)):
        return negation(builder, compare(builder, "eq", left, right))
    if name == "eq" and type(left) is type(right) and type(left) in (tuple, values.List):
        if len(left) != len(right):
            return ir.Constant(Scalar.BOOL, False)
        return combine(builder, "and", [compare(builder, "eq", *pair) for pair in zip(left, right, strict=True)])
    if name == "eq" and all(side is None or isinstance(side, str | Scalar) for side in (left, right)):
        if isinstance(left, Scalar) or isinstance(right, Scalar):
            left, right = (Scalar.named(side) if isinstance(side, str) else side for side in (left, right))
        return ir.Constant(Scalar.BOOL, left == right)
    return binary(builder, name, left, right)


def combine(builder: Builder, name: str, conditions: list[ir.Operand]) -> ir.Operand:
    if not conditions:
        return ir.Constant(Scalar.BOOL, name == "and")
    return reduce(lambda left, right: apply(builder, name, left, right), conditions)


def item(builder: Builder, container: Value, index: Value) -> Value:
    """``container[index]`` for a tuple or dict."""
    if isinstance(container, dict):
        if not isinstance(index, str | ir.Constant) or index not in container:
            raise builder.error("The dict has no such key. Its keys must be known at compile time.")
        return container[index]
    if isinstance(index, slice):
        parts = (index.start, index.stop, index.step)
        start, stop, step = (None if part is None else builder.need_constant(part, "A tuple's slice") for part in parts)
        if step == 0:
            raise builder.error("A slice's step cannot be 0.")
        return builder.bounded(type(container)(container[start:stop:step]))
    position = builder.need_integer(index, "An index")
    if isinstance(position, ir.Constant):
        if not -len(container) <= position.value < len(container):
            raise builder.error(f"The index is {position.value}, but there are only {len(container)} items.")
        return container[int(position.value)]
    return _pick(builder, cast(builder, position, Scalar.INT64), container)


def _pick(builder: Builder, position: ir.Operand, items: tuple[Value, ...]) -> Value:
    builder.spend(len(items))
    if items and all(map(values.is_scalar, items)):
        kind = common_type(builder, items)
        return builder.compute("pick", kind, [position, *(cast(builder, each, kind) for each in items)], pure=False)
    if items and all(values.is_array(each) and each.type == items[0].type for each in items):
        return builder.compute("pick", items[0].type, [position, *items], pure=False)
    if items and all(isinstance(each, tuple) and _is_like(each, items[0]) for each in items):
        kind_of_row = type(items[0]) if isinstance(items[0], values.Struct | values.Named) else tuple
        return kind_of_row(_pick(builder, position, column) for column in zip(*items, strict=True))
    raise builder.error("To be chosen from at run time, a tuple must hold only numbers, or only pointers of one type.")


def _is_like(row: tuple[Value, ...], first: tuple[Value, ...]) -> bool:
    return len(row) == len(first) and (type(row) is type(first) or not isinstance(first, values.Struct))
