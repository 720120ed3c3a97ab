"""The instruction set: what each instruction means, which unit runs it, and what it costs.

Registers are 32 bits wide, so an instruction on 64-bit numbers stands for several machine instructions, and a
division or a maths function for a whole routine. The counts are those of NVIDIA's code for the same work, rounded.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from labkit.compiler.types import Scalar


class Unit(IntEnum):
    INTEGER = 0
    FLOAT = 1
    DOUBLE = 2
    SPECIAL = 3
    MEMORY = 4
    CONTROL = 5
    TENSOR = 6


@dataclass(frozen=True)
class Cost:
    slots: int
    """Machine instructions."""
    depth: int = 1
    """Its latency, as a number of simple instructions that depend on each other in a row."""
    special: int = 0
    """How many go to the special-function unit, one after the other."""


@dataclass(frozen=True)
class Row:
    meaning: str
    operands: int
    narrow: Cost
    """On numbers of up to 32 bits."""
    wide: Cost
    flops: int = 0


_ONE, _TWO = Cost(1), Cost(2, 2)
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

ON_INTEGERS: dict[str, Row] = {
    "mov": Row("a", 1, _ONE, Cost(2)),
    "select": Row("b if a else c", 3, _ONE, Cost(2)),
    "add": Row("a + b", 2, _ONE, _TWO),
    "sub": Row("a - b", 2, _ONE, _TWO),
    "mul": Row("a * b", 2, _ONE, Cost(4, 4)),
    "mad": Row("a * b + c", 3, _ONE, Cost(5, 4)),
    "next": Row("a + b, as a range with run-time ends steps its position and its count", 2, _ONE, Cost(5, 2)),
    "wrap": Row("a + b if a < 0 else a: Python's negative index", 2, Cost(3, 3), Cost(5, 4)),
    "floordiv": Row("a // b", 2, Cost(26, 24, 3), Cost(38, 40, 3)),
    "mod": Row("a % b", 2, Cost(24, 22, 3), Cost(32, 34, 3)),
    "quot": Row("a / b towards zero, as in C", 2, Cost(20, 18, 3), Cost(26, 26, 3)),
    "rem": Row("what that leaves", 2, Cost(20, 18, 3), Cost(26, 26, 3)),
    "pow": Row("a ** b", 2, Cost(20, 12), Cost(50, 24)),
    "shl": Row("a << b", 2, _ONE, Cost(2)),
    "shr": Row("a >> b", 2, _ONE, Cost(2)),
    "and": Row("a & b", 2, _ONE, Cost(2)),
    "or": Row("a | b", 2, _ONE, Cost(2)),
    "xor": Row("a ^ b", 2, _ONE, Cost(2)),
    "min": Row("the smaller", 2, _ONE, Cost(4, 3)),
    "max": Row("the larger", 2, _ONE, Cost(4, 3)),
    "neg": Row("-a", 1, _ONE, _TWO),
    "abs": Row("the size of a", 1, _ONE, Cost(5, 3)),
    "popc": Row("the number of set bits", 1, Cost(1, 0, 1), Cost(3, 1, 2)),
    "clz": Row("the number of leading zeros", 1, Cost(2, 1, 1), Cost(5, 3, 1)),
    "ffs": Row("the lowest set bit, from 1", 1, Cost(3, 1, 2), Cost(8, 4, 2)),
    "brev": Row("the bits reversed", 1, Cost(1, 0, 1), Cost(2, 0, 2)),
    "range": Row("count the turns of a range whose step is a", 1, Cost(45, 22, 3), Cost(45, 22, 3)),
    "in_range": Row("whether a range at a, with stop b and step c, goes on", 3, _TWO, _TWO),
    **{name: Row(f"a {sign} b", 2, _ONE, _TWO) for name, sign in _COMPARISONS.items()},
}

BY_CONSTANT: dict[str, Row] = {
    "mul": Row("a * b", 2, _ONE, Cost(3, 3)),
    "mad": Row("a * b + c", 3, _ONE, Cost(4, 3)),
    "floordiv": Row("a // b", 2, Cost(8, 6), Cost(24, 18)),
    "mod": Row("a % b", 2, Cost(8, 6), Cost(22, 17)),
    "quot": Row("a / b", 2, Cost(3, 3), Cost(12, 7)),
    "rem": Row("a % b", 2, Cost(4, 4), Cost(15, 9)),
}
"""Cheaper forms for a constant b. A division becomes a multiplication."""
LONG_DIVISION = Cost(67, 52)
"""What a 64-bit division by a variable takes besides, if an operand of any lane does not fit in 32 bits."""
FLOORED_SHIFT = Cost(8, 6)
"""Numba's ``//`` or ``%`` by a power of two, of a signed number."""
AGGREGATED_ATOMIC = Cost(7)
"""An atomic on one address for the whole warp, with the vote and the shuffle around it."""
COUNTING_TURNS = Cost(22, 12)
"""Before an unrolled loop over a ``range``, in Numba's code."""
SCALING = Cost(2, 2)
"""``mul`` or ``mad`` of a 64-bit number by a power of two."""
WIDENING_PRODUCT = Cost(1, 1)
"""``mul`` or ``mad`` of two 32-bit numbers, with a 64-bit result."""

ON_FLOATS: dict[str, Row] = {
    "add": Row("a + b", 2, _ONE, _ONE, 1),
    "sub": Row("a - b", 2, _ONE, _ONE, 1),
    "mul": Row("a * b", 2, _ONE, _ONE, 1),
    "fma": Row("a * b + c, rounded once", 3, _ONE, _ONE, 2),
    "fms": Row("a * b - c, rounded once", 3, _ONE, _ONE, 2),
    "fnma": Row("c - a * b, rounded once", 3, _ONE, _ONE, 2),
    "div": Row("a / b", 2, Cost(11, 10, 1), Cost(15, 13, 1), 1),
    "floordiv": Row("a // b", 2, Cost(50, 30, 2), Cost(60, 36, 2), 1),
    "mod": Row("a % b", 2, Cost(40, 24, 1), Cost(50, 30, 1), 1),
    "min": Row("the smaller, passing over a NaN", 2, _ONE, Cost(4, 2), 1),
    "max": Row("the larger, passing over a NaN", 2, _ONE, Cost(4, 2), 1),
    "neg": Row("-a", 1, _ONE, _ONE),
    "abs": Row("the size of a", 1, _ONE, _ONE),
    **{name: Row(f"a {sign} b", 2, _ONE, _ONE) for name, sign in _COMPARISONS.items()},
}


def _functions(names: str, operands: int, narrow: Cost, wide: Cost) -> dict[str, Row]:
    return {name: Row(f"{name} as in math", operands, narrow, wide, 1) for name in names.split()}


FUNCTIONS: dict[str, Row] = {
    **_functions("floor ceil trunc rint", 1, Cost(1, 0, 1), Cost(1, 0, 1)),
    **_functions("fast_exp2 fast_log2 fast_rcp fast_rsqrt", 1, Cost(1, 0, 1), Cost(1, 0, 1)),
    **_functions("fast_sin fast_cos", 1, Cost(2, 1, 1), Cost(2, 1, 1)),
    **_functions("rsqrt", 1, Cost(4, 3, 1), Cost(12, 8, 1)),
    **_functions("sqrt", 1, Cost(10, 9, 1), Cost(16, 9, 1)),
    **_functions("exp exp2", 1, Cost(8, 5, 1), Cost(28, 16)),
    **_functions("log log2 log10 log1p expm1", 1, Cost(26, 16), Cost(45, 22, 1)),
    **_functions("sin cos", 1, Cost(28, 14, 2), Cost(40, 18, 2)),
    **_functions("tanh sinh cosh erf cbrt", 1, Cost(20, 10, 2), Cost(50, 24, 1)),
    **_functions("tan asin acos atan", 1, Cost(30, 16, 2), Cost(55, 28, 2)),
    **_functions("asinh acosh atanh erfc gamma lgamma", 1, Cost(50, 28, 2), Cost(100, 50, 2)),
    **_functions("atan2 hypot fmod remainder", 2, Cost(40, 22, 2), Cost(60, 30, 2)),
    **_functions("pow", 2, Cost(65, 36, 2), Cost(130, 60, 2)),
    **_functions("copysign", 2, _ONE, _ONE),
}
"""A ``fast_`` form is the special-function unit's approximation. Here it is as exact as the plain form."""
WITH_BRANCHES = ("div", "floordiv", "mod", "fmod", "remainder", "sqrt", "sin", "cos", "tan", "pow")
"""On floats, these test their operands for a slow path."""

MMA_FLOPS = 2 * 16 * 8 * 16
"""For the whole warp."""
CONVERSION = Row("a in another type", 1, _ONE, Cost(1, 0, 1))
"""The second cost is for a conversion that needs the special-function unit."""

OTHERS: dict[str, str] = {
    "enter": "the thread starts, and loads the launch's parameters",
    "turns": "count the turns of a loop, and those that its unrolled part leaves over",
    "cvt": "a in another type",
    "bitcast": "the bits of a, as another type",
    "mma": "multiply two tiles and add a third, on the tensor core",
    "commit": "close a group of asynchronous copies",
    "wait_copies": "wait for all such groups but the last a",
    "sreg": "the thread's or block's number, or the lane's",
    "ld": "load from address a + b",
    "st": "store c at address a + b",
    "atom": "update the element at a + b with c (and d), and give its old value",
    "shfl": "b of another lane of mask a",
    "vote": "combine b over the lanes of mask a",
    "activemask": "the lanes that are running",
    "syncwarp": "wait for the lanes of mask a",
    "bar": "wait for the block",
    "fence": "order this thread's writes",
    "print": "print numbers",
    "bra": "branch: go to one block or the other, splitting the warp if its lanes disagree",
    "jump": "go to a block",
    "exit": "the thread ends",
    "leave": "the thread ends early, and barriers no longer wait for it",
}


def row_of(operation: str, kind: Scalar) -> Row:
    if kind.is_float and operation not in ("mov", "select"):
        return ON_FLOATS.get(operation) or FUNCTIONS[operation]
    return ON_INTEGERS[operation]


def suffix(kind: Scalar) -> str:
    """How the listing writes a type: s32, u64, f16 or pred."""
    return "pred" if kind is Scalar.BOOL else f"{kind.dtype.kind.replace('i', 's')}{8 * kind.size}"
