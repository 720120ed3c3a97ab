"""Where paths meet: giving each variable one type and one register after an ``if`` or around a loop.

The *shape* of a value is what must agree between paths: a type for an operand, a tuple of shapes for a
tuple, and the value itself (in a `Fixed`) for anything that exists only at compile time.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from labkit.compiler import ir, operators, ssa, values
from labkit.compiler.builder import Builder
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Unusable, Value

Variables = dict[str, Value]
Shape = Any

_ABSENT = object()


@dataclass(frozen=True, eq=False)
class Fixed:
    value: Value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and values.same(self.value, other.value)


def shape_of(value: Value) -> Shape:
    if values.is_operand(value):
        return value.type
    if isinstance(value, tuple):
        return type(value)(map(shape_of, value))
    return value if isinstance(value, Unusable) else Fixed(value)


def widen(builder: Builder, left: Shape, right: Shape) -> Shape:
    """The narrowest shape that can hold both. It is `Unusable` if there is none."""
    builder.spend(0.25)
    for shape in (left, right):
        if isinstance(shape, Unusable):
            return shape
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return left if left is right else builder.dialect.common_type(left, right)
    if isinstance(left, Scalar) and isinstance(right, values.Struct):
        left = right.of_number(left, left)
    if isinstance(right, Scalar) and isinstance(left, values.Struct):
        right = left.of_number(right, right)
    is_mixed = type(left) is not type(right) and any(isinstance(each, values.Struct) for each in (left, right))
    if isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right) and not is_mixed:
        items = [widen(builder, *pair) for pair in zip(left, right, strict=True)]
        return next((each for each in items if isinstance(each, Unusable)), type(left)(items))
    if left == right and not is_mixed:
        return left
    one, other = _describe(left), _describe(right)
    return Unusable(
        f"is {one} on one path to this line and {'something else' if one == other else other} on another. "
        "Give it the same kind of value on every path."
    )


def _describe(shape: Shape) -> str:
    if isinstance(shape, Scalar | Array):
        return values.describe(ir.Unset(shape, ""))
    return values.describe(shape.value if isinstance(shape, Fixed) else shape)


def receive(builder: Builder, block: ir.Block, shape: Shape) -> Value:
    """A value of this shape, made of new parameters of the block."""
    builder.spend(0.25)
    if isinstance(shape, Scalar | Array):
        block.parameters.append(builder.new_register(shape))
        return block.parameters[-1]
    if isinstance(shape, tuple):
        return type(shape)(receive(builder, block, each) for each in shape)
    return shape.value if isinstance(shape, Fixed) else shape


def jump(builder: Builder, target: ir.Block, shapes: dict[str, Shape], variables: Variables) -> None:
    """End the block by passing variables to a block that `receive`s these shapes."""
    passed = [
        operand
        for name, shape in shapes.items()
        for operand in _send(builder, name, shape, variables.get(name, _ABSENT))
    ]
    builder.finish(ir.Jump(target, tuple(passed), builder.location))


def _send(builder: Builder, name: str, shape: Shape, value: Value) -> list[ir.Operand]:
    if isinstance(shape, values.Struct) and values.is_scalar(value):
        value = shape.of_number(value, values.integer(0))
    if isinstance(shape, tuple):
        items = value if value is not _ABSENT else [_ABSENT] * len(shape)
        return [operand for pair in zip(shape, items, strict=True) for operand in _send(builder, name, *pair)]
    if not isinstance(shape, Scalar | Array):
        return []
    builder.spend(0.25)
    if value is _ABSENT:
        return [ir.Unset(shape, name)]
    return [operators.cast(builder, value, shape) if isinstance(shape, Scalar) else value]


class Join(ssa.Join):
    cost = 1 / 8

    def arrive(self, variables: Variables) -> None:
        self.add(self.builder.block, variables)

    def receive(self, target: ir.Block, key: str, states: list[Variables]) -> Value:
        candidates = [variables[key] for variables in states if key in variables]
        if len(candidates) == len(states) and all(values.same(candidates[0], each) for each in candidates):
            return candidates[0]
        value = receive(self.builder, target, reduce(partial(widen, self.builder), map(shape_of, candidates)))
        self.builder.name(value, key)
        return value

    def send(self, key: str, state: Variables, received: Value) -> list[ir.Operand]:
        return _send(self.builder, key, shape_of(received), state.get(key, _ABSENT))
