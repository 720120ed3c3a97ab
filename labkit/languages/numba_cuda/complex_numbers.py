"""Complex numbers, as pairs of floats."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labkit.compiler import ir, library, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.types import Scalar
from labkit.compiler.values import Builtin, Struct, Value
from labkit.languages.numba_cuda import maths, prelude


class Complex(Struct):
    words = "a complex number"

    @classmethod
    def of_number(cls, number: Value, zero: Value) -> Value:
        return cls((number, zero))

    def attribute(self, builder: Builder, name: str) -> Value:
        if name == "conjugate":
            return Builtin(name, lambda builder: Complex((self[0], operators.apply(builder, "neg", self[1]))))
        return self[name == "imag"] if name in ("real", "imag") else super().attribute(builder, name)

    def operate(self, builder: Builder, name: str, *operands: Value) -> Value:
        if name not in _OPERATORS:
            return super().operate(builder, name)
        if name == "pow" and isinstance(operands[1], ir.Constant) and operands[1].value == 2:
            return call(_OPERATORS["mul"], builder, self, self)
        return call(_OPERATORS[name], builder, *operands)


class ComplexType(Builtin):
    """It names an array's type, and converts what it is called with."""

    def __init__(self, part: Scalar) -> None:
        super().__init__(f"complex{16 * part.size}", lambda builder, *parts: make(builder, *parts, part=part))
        self.part, self.dtype = part, np.dtype(self.name)

    def __str__(self) -> str:
        return self.name


TYPES = {each.name: each for each in map(ComplexType, (Scalar.FLOAT32, Scalar.FLOAT64))}


def _part_type(builder: Builder, *numbers: Value) -> Scalar:
    parts = [part for each in numbers for part in (each if isinstance(each, Complex) else (each,))]
    return Scalar.FLOAT64 if maths.float_type(builder, *parts) is Scalar.FLOAT64 else Scalar.FLOAT32


def make(builder: Builder, *parts: Value, part: Scalar | None = None) -> Complex:
    """From a complex number, a real one, or a real and an imaginary part."""
    if len(parts) > 2:
        raise builder.error("A complex number is made from a real part and an imaginary part.")
    part = part or (_part_type(builder, *parts) if parts else Scalar.FLOAT64)
    pair = parts[0] if len(parts) == 1 and isinstance(parts[0], Complex) else (*parts, *[values.integer(0)] * 2)[:2]
    return Complex(operators.cast(builder, builder.need_scalar(each, "Each part"), part) for each in pair)


def call(function: Builtin, builder: Builder, *numbers: Value) -> Value:
    """The arguments become complex numbers of one type, and so does a complex result."""
    part = _part_type(builder, *numbers)
    result = function.lower(builder, *(make(builder, each, part=part) for each in numbers))
    return make(builder, result, part=part) if isinstance(result, Complex) else result


def _divide(a: Any, b: Any) -> Any:
    """Smith's method, which does not overflow on the way."""
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        size = b.real + b.imag * ratio
        return complex((a.real + a.imag * ratio) / size, (a.imag - a.real * ratio) / size)
    ratio = b.real / b.imag
    size = b.real * ratio + b.imag
    return complex((a.real * ratio + a.imag) / size, (a.imag * ratio - a.real) / size)


def _power(a: Any, b: Any) -> Any:
    if not (a and b):
        return complex(b == 0)
    size, angle = abs(a), cmath.phase(a)
    return cmath.rect(size**b.real / math.exp(angle * b.imag), angle * b.real + b.imag * math.log(size))


def written(**functions: Callable[..., Any]) -> dict[str, Builtin]:
    return {name: prelude.builtin(function) for name, function in functions.items()}


_OPERATORS = written(
    add=lambda a, b: complex(a.real + b.real, a.imag + b.imag),
    sub=lambda a, b: complex(a.real - b.real, a.imag - b.imag),
    mul=lambda a, b: complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real),
    div=_divide,
    pow=_power,
    neg=lambda a: complex(-a.real, -a.imag),
    eq=lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    truth=lambda a: (a.real != 0) | (a.imag != 0),
)


def _abs(builder: Builder, x: Value) -> Value:
    return (
        maths.of_floats("hypot", builder, *x) if isinstance(x, Complex) else library.BUILTINS["abs"].lower(builder, x)
    )


LIBRARY: dict[str, Callable[..., Value]] = {
    "abs": _abs,
    "np.abs": _abs,
    "complex": lambda builder, *parts: make(builder, *parts),
    "number.real": lambda builder, x: x,
    "number.imag": lambda builder, x: operators.cast(builder, values.integer(0), x.type),
    "number.conjugate": lambda builder, x: Builtin("conjugate", lambda builder: x),
}
library.BUILTINS["complex"] = Builtin("complex", partial(maths.refuse, "complex"))
values.NAMESPACES["numpy"].members.update(TYPES)
