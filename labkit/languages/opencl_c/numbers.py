"""OpenCL's functions of numbers. Most work on one lane at a time, and a number beside a vector stands in every lane."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from labkit.compiler import ir
from labkit.compiler.arithmetic import OPERATIONS
from labkit.compiler.c import library
from labkit.compiler.c.operators import Operators, constant
from labkit.compiler.c.target import BuiltinCall
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value
from labkit.simt.isa import FUNCTIONS

_ROUNDINGS = {"_rte": "rint", "_rtp": "ceil", "_rtn": "floor"}


def _method(name: str) -> Callable[..., Lane]:
    return lambda x, *others: x.apply(name, *others)


@dataclass(frozen=True)
class Lane:
    """A number under construction, with operators so that the table below reads as formulae."""

    operators: Operators
    operand: Any

    @property
    def type(self) -> Scalar:
        return Scalar(self.operand.type)

    def like(self, other: Lane | float) -> Any:
        """Another number, as an operand of this one's type."""
        return self.operators.cast(other.operand, self.type) if isinstance(other, Lane) else constant(self.type, other)

    def apply(self, name: str, *others: Lane | float) -> Lane:
        operands = [self.operand, *map(self.like, others)]
        if name in OPERATIONS:
            return Lane(self.operators, self.operators.apply(name, self.type, *operands))
        return Lane(self.operators, self.operators.builder.compute(name, self.type, operands))

    def to(self, kind: Scalar) -> Lane:
        return Lane(self.operators, self.operators.cast(self.operand, kind))

    def number(self, value: float) -> Lane:
        return Lane(self.operators, self.like(value))

    def where(self, condition: Lane, otherwise: Lane | float) -> Lane:
        return Lane(self.operators, self.operators.select(condition.operand, self.operand, self.like(otherwise)))

    def clamp(self, low: Lane | float, high: Lane | float) -> Lane:
        return self.apply("max", low).apply("min", high)

    @property
    def unsigned(self) -> Lane:
        return self.to(Scalar(f"uint{8 * self.type.size}"))

    @property
    def wide(self) -> Lane:
        """With room for a sum or product of two."""
        if self.type.size == 8:
            raise self.operators.builder.error("This function is supported on integers of up to 32 bits.")
        return self.to(Scalar.INT64)

    @property
    def top_bit(self) -> Lane:
        return self.to(Scalar(f"int{8 * self.type.size}")) < 0

    def saturated(self, kind: Scalar) -> Lane:
        limits = np.iinfo(kind.dtype)
        if not self.type.is_float:
            own = np.iinfo(self.type.dtype)
            return self.clamp(max(limits.min, own.min), min(limits.max, own.max)).to(kind)
        real = self.to(Scalar.FLOAT64)
        inside = real.clamp(limits.min, min(limits.max, math.nextafter(2.0**63, 0))).where(real.apply("eq", real), 0)
        whole = inside.to(kind)
        return whole.number(limits.max).where(real >= limits.max, whole)

    __add__ = _method("add")
    __sub__ = _method("sub")
    __mul__ = _method("mul")
    __truediv__ = _method("div")
    __and__ = _method("and")
    __or__ = _method("or")
    __xor__ = _method("xor")
    __lshift__ = _method("shl")
    __rshift__ = _method("shr")
    __lt__ = _method("lt")
    __gt__ = _method("gt")
    __ge__ = _method("ge")


def _classifier(name: str) -> Callable[..., Lane]:
    return lambda x: Lane(x.operators, library.CLASSIFIERS[name](x.operators, x.operand))


def _smoothstep(low: Lane, high: Lane, x: Lane) -> Lane:
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * (t.number(3) - t * 2)


def _rotate(x: Lane, places: Lane) -> Lane:
    mask = 8 * x.type.size - 1
    return (x.unsigned << (places & mask)) | (x.unsigned >> (places.apply("neg") & mask))


def _high_half(a: Lane, b: Lane) -> Lane:
    product = a.wide * b
    return (product if a.type.is_signed else product.unsigned) >> 8 * a.type.size


def _bitselect(a: Lane, b: Lane, c: Lane) -> Lane:
    if a.type.is_float:
        raise a.operators.builder.error("bitselect is supported on integers. Use as_int and as_float around it.")
    return a ^ ((a ^ b) & c)


_BY_LANE: dict[str, Callable[..., Lane]] = {
    **{name: _method(name) for name in (*FUNCTIONS, "min", "max", "fma")},
    **{name: _method(same) for name, same in {"fabs": "abs", "fmin": "min", "fmax": "max", "tgamma": "gamma"}.items()},
    **{name: _method(same) for name, same in {"pown": "pow", "powr": "pow", "mad": "fma", "mul24": "mul"}.items()},
    **{name: _classifier(name) for name in library.CLASSIFIERS},
    "isequal": _method("eq"),
    "isnotequal": _method("ne"),
    "isless": _method("lt"),
    "islessequal": _method("le"),
    "isgreater": _method("gt"),
    "isgreaterequal": _method("ge"),
    "signbit": lambda x: x.number(1).apply("copysign", x) < 0,
    "divide": operator.truediv,
    "recip": lambda x: x.number(1) / x,
    "rsqrt": lambda x: x.number(1) / x.apply("sqrt"),
    "exp10": lambda x: x.number(10).apply("pow", x),
    "sinpi": lambda x: (x * math.pi).apply("sin"),
    "cospi": lambda x: (x * math.pi).apply("cos"),
    "ldexp": lambda x, n: x.to(Scalar.FLOAT64) * n.to(Scalar.FLOAT64).apply("exp2"),
    "round": lambda x: Lane(x.operators, library.rounded_away(x.operators, x.operand)),
    "fdim": lambda x, y: (x - y).apply("max", 0),
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "clamp": Lane.clamp,
    "mix": lambda x, y, a: x + (y - x) * a,
    "sign": lambda x: x.number(1).apply("copysign", x).where(x.apply("abs") > 0, 0),
    "step": lambda edge, x: x.number(0).where(x < edge, 1),
    "smoothstep": _smoothstep,
    "abs": _method("abs"),
    "abs_diff": lambda x, y: x.apply("max", y) - x.apply("min", y),
    "add_sat": lambda x, y: (x.wide + y).saturated(x.type),
    "sub_sat": lambda x, y: (x.wide - y).saturated(x.type),
    "hadd": lambda x, y: (x & y) + ((x ^ y) >> 1),
    "rhadd": lambda x, y: (x | y) - ((x ^ y) >> 1),
    "mad24": lambda x, y, z: x * y + z,
    "mul_hi": _high_half,
    "mad_hi": lambda x, y, z: _high_half(x, y).to(x.type) + z,
    "rotate": _rotate,
    "clz": lambda x: x.unsigned.apply("clz"),
    "popcount": lambda x: x.unsigned.apply("popc"),
    "bitselect": _bitselect,
}


def _dot(a: list[Lane], b: list[Lane]) -> Lane:
    return reduce(operator.add, map(operator.mul, a, b))


def _length(a: list[Lane]) -> Lane:
    return _dot(a, a).apply("sqrt")


def _normalize(a: list[Lane]) -> list[Lane]:
    length = _length(a)
    return [(each / length).where(length > 0, each) for each in a]


def _cross(a: list[Lane], b: list[Lane]) -> list[Lane]:
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))] + [each.number(0) for each in a[3:]]


_OF_WHOLE_VECTORS: dict[str, Callable[..., Any]] = {
    "dot": _dot,
    "length": _length,
    "distance": lambda a, b: _length(list(map(operator.sub, a, b))),
    "normalize": _normalize,
    "cross": _cross,
    "any": lambda a: reduce(operator.or_, (each.top_bit for each in a)),
    "all": lambda a: reduce(operator.and_, (each.top_bit for each in a)),
}

WITH_A_SECOND_RESULT: dict[str, tuple[Callable[..., Lane], Callable[..., Lane]]] = {
    "sincos": (_method("sin"), _method("cos")),
    "modf": (lambda x: x - x.apply("trunc"), _method("trunc")),
    "fract": (
        lambda x: (x - x.apply("floor")).apply("min", 1 - float(np.finfo(x.type.dtype).epsneg)),
        _method("floor"),
    ),
}
"""What each returns, and what it stores through its pointer."""


def _converted(kind: Scalar, saturates: bool, rounding: str, x: Lane) -> Lane:
    if kind.is_float:
        if rounding not in ("", "_rte"):
            raise x.operators.builder.error("A conversion to a float is supported only with rounding to nearest.")
        return x
    if x.type.is_float and rounding in _ROUNDINGS:
        x = x.apply(_ROUNDINGS[rounding])
    return x.saturated(kind) if saturates else x


def by_lane(call: BuiltinCall, function: Callable[..., Lane], arguments: Any = None) -> Value:
    operators, result = call.storage.operators, call.result
    given = call.arguments if arguments is None else arguments
    if result.kind != "vector":
        return function(*(Lane(operators, each) for each in given)).to(result.scalar).operand
    rows = (each if isinstance(each, tuple) else (each,) * result.count for each in given)
    lanes = [function(*(Lane(operators, each) for each in column)) for column in zip(*rows, strict=True)]
    kind = result.item.scalar
    # A vector's truth has all its bits set.
    return tuple((each.to(kind).apply("neg") if each.type is Scalar.BOOL else each.to(kind)).operand for each in lanes)


def lower(call: BuiltinCall) -> Value:
    """NotImplemented if there is no such function."""
    name = re.sub(r"^(native|half|fast)_", "", call.name)
    if conversion := re.fullmatch(r"convert_[a-z]+\d*(_sat)?(_rt[enpz])?", name):
        return by_lane(call, partial(_converted, call.result.element, bool(conversion[1]), conversion[2] or ""))
    if name == "select":
        is_vector = call.result.kind == "vector"
        return by_lane(call, lambda a, b, c: b.where(c.top_bit if is_vector else c.to(Scalar.BOOL), a))
    if name in _BY_LANE:
        return by_lane(call, _BY_LANE[name])
    if name not in _OF_WHOLE_VECTORS:
        return NotImplemented
    operators = call.storage.operators
    found = _OF_WHOLE_VECTORS[name](*([Lane(operators, each) for each in lanes_of(value)] for value in call.arguments))
    lanes = tuple(each.to(call.result.element).operand for each in (found if isinstance(found, list) else [found]))
    return lanes if call.result.kind == "vector" else lanes[0]


def lanes_of(value: Value) -> tuple[ir.Operand, ...]:
    return value if isinstance(value, tuple) else (value,)
