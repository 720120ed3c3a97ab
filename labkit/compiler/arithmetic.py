"""What each scalar operation means. Constant folding and the host's interpreter both compute with this table."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.compiler.ir import Constant, Number
from labkit.compiler.types import Scalar


class ArithmeticFault(Exception):
    """The operation has no result for these operands."""


@dataclass(frozen=True)
class Operation:
    on_integers: Callable[..., Any] | None
    """Exact, on Python integers; None if the operation takes none."""
    on_floats: Callable[..., Any] | None
    """In double precision, to be rounded to the result's type; None if the operation takes no floats."""
    compares: bool = False
    """Whether the result is a bool."""
    integers_may_fault: bool = False


def _checked_division(divide: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def checked(left: int, right: int) -> int:
        if right == 0:
            raise ArithmeticFault(f"{left} is divided by zero.")
        return divide(left, right)

    return checked


def _quotient(left: int, right: int) -> int:
    """C's division, which rounds towards zero."""
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def _checked_shift(shift: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def checked(value: int, places: int) -> int:
        if places < 0:
            raise ArithmeticFault(f"The shift is by {places} places, but it must not be negative.")
        return shift(value, min(places, 64))

    return checked


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ArithmeticFault(f"The integer {base} is raised to the negative power {exponent}. Use a float base.")
    if abs(base) < 2 or exponent <= 64:
        return int(base**exponent)
    # Far too large to write out: keep its low 64 bits, and one more so that it still does not fit.
    return pow(base, exponent, 2**64) + 2**64


MATHS_FUNCTIONS = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tanh", "floor", "ceil", "trunc", "rint")

OPERATIONS: dict[str, Operation] = {
    "add": Operation(operator.add, np.add),
    "sub": Operation(operator.sub, np.subtract),
    "mul": Operation(operator.mul, np.multiply),
    "div": Operation(None, np.divide),
    "floordiv": Operation(_checked_division(operator.floordiv), np.floor_divide, integers_may_fault=True),
    "mod": Operation(_checked_division(operator.mod), np.mod, integers_may_fault=True),
    "quot": Operation(_checked_division(_quotient), None, integers_may_fault=True),
    "rem": Operation(_checked_division(lambda a, b: a - b * _quotient(a, b)), np.fmod, integers_may_fault=True),
    "pow": Operation(_power, np.power, integers_may_fault=True),
    "shl": Operation(_checked_shift(operator.lshift), None, integers_may_fault=True),
    "shr": Operation(_checked_shift(operator.rshift), None, integers_may_fault=True),
    "and": Operation(operator.and_, None),
    "or": Operation(operator.or_, None),
    "xor": Operation(operator.xor, None),
    "min": Operation(min, min),
    "max": Operation(max, max),
    "neg": Operation(operator.neg, np.negative),
    "abs": Operation(abs, np.abs),
    **{
        name: Operation(getattr(operator, name), getattr(operator, name), compares=True)
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    },
    **{name: Operation(None, getattr(np, name)) for name in MATHS_FUNCTIONS},
}


def exact(name: str, operand_type: Scalar, operands: Sequence[Number]) -> Number:
    """The result before it is wrapped or rounded to a type."""
    operation = OPERATIONS[name]
    if not operand_type.is_float:
        assert operation.on_integers
        return int(operation.on_integers(*map(int, operands)))
    assert operation.on_floats
    with np.errstate(all="ignore"):
        return float(operation.on_floats(*operands))


def fold(name: str, kind: Scalar, operands: Sequence[object]) -> Number | None:
    """The exact result if the operands are constants. None too if it is a fault, which counts only if the line runs."""
    constants = [each.value for each in operands if isinstance(each, Constant)]
    try:
        return exact(name, kind, constants) if len(constants) == len(operands) else None
    except ArithmeticFault:
        return None


def convert(value: Number, target: Scalar) -> Number:
    """A cast: integers wrap, floats round to nearest, and a float loses its fraction to become an integer."""
    if target is Scalar.BOOL:
        return bool(value)
    if target is Scalar.FLOAT64:
        return float(value)
    if target.is_float:
        with np.errstate(all="ignore"):
            return float(target.dtype.type(float(value)))
    if isinstance(value, float) and not (math.isfinite(value) and abs(value) < 2**63):
        raise ArithmeticFault(f"{value} does not fit in an integer.")
    bits = 8 * target.size
    lowest = -(1 << bits - 1) if target.is_signed else 0
    return (int(value) - lowest) % (1 << bits) + lowest
