"""Python's built-ins and ``math`` as Numba types them on a GPU."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from labkit.compiler import ir, library, operators, values
from labkit.compiler.arithmetic import MATHS_FUNCTIONS
from labkit.compiler.builder import Builder
from labkit.compiler.operators import apply, cast
from labkit.compiler.types import Scalar
from labkit.compiler.values import Builtin, Value
from labkit.simt.isa import FUNCTIONS


def float_type(builder: Builder, *numbers: Value) -> Scalar:
    """The type in which a function of these numbers is worked out."""
    kind = operators.common_type(builder, [builder.need_scalar(each, "The argument") for each in numbers])
    return kind if kind.is_float else Scalar.FLOAT64


def of_floats(name: str, builder: Builder, *numbers: Value) -> ir.Operand:
    kind = float_type(builder, *numbers)
    operands = [cast(builder, each, kind) for each in numbers]
    if name in MATHS_FUNCTIONS or name in ("abs", "pow"):
        return apply(builder, name, *operands)
    return builder.compute(name, kind, operands)


def _of_one(name: str) -> Callable[..., Value]:
    return lambda builder, x: of_floats(name, builder, x)


def _of_two(name: str) -> Callable[..., Value]:
    return lambda builder, x, y: of_floats(name, builder, x, y)


def _scaled(factor: float) -> Callable[..., Value]:
    return lambda builder, x: apply(builder, "mul", x, cast(builder, _double(factor), float_type(builder, x)))


def _double(value: float) -> ir.Constant:
    return ir.Constant(Scalar.FLOAT64, value)


def _pow(builder: Builder, x: Value, y: Value) -> Value:
    if values.is_scalar(y) and y.type is Scalar.INT32:
        y = cast(builder, y, float_type(builder, x))
    return of_floats("pow", builder, x, y)


def _int(builder: Builder, x: Value) -> Value:
    return x if values.is_integer(x) and x.type is not Scalar.BOOL else library.convert(builder, Scalar.INT64, x)


def _float(builder: Builder, x: Value) -> Value:
    return x if values.is_scalar(x) and x.type.is_float else library.BUILTINS["float"].lower(builder, x)


def _round(builder: Builder, number: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return library.BUILTINS["round"].lower(builder, number)
    scale = apply(builder, "pow", _double(10.0), builder.need_integer(ndigits, "The number of digits"))
    kind = float_type(builder, number)
    whole = apply(builder, "rint", apply(builder, "mul", number, scale))
    return cast(builder, apply(builder, "div", whole, scale), kind)


def _is_finite(builder: Builder, x: Value) -> Value:
    size = of_floats("abs", builder, x)
    return apply(builder, "lt", size, cast(builder, _double(math.inf), float_type(builder, x)))


def _modf(builder: Builder, x: Value) -> Value:
    whole = of_floats("trunc", builder, x)
    return of_floats("fmod", builder, x, cast(builder, _double(1.0), float_type(builder, x))), whole


def _ldexp(builder: Builder, x: Value, i: Value) -> Value:
    scale = of_floats("exp2", builder, cast(builder, builder.need_integer(i, "The exponent"), Scalar.FLOAT64))
    return cast(builder, apply(builder, "mul", x, scale), float_type(builder, x))


def _log(builder: Builder, x: Value, base: Value = None) -> Value:
    natural = of_floats("log", builder, x)
    return natural if base is None else apply(builder, "div", natural, of_floats("log", builder, base))


_MATH: dict[str, Callable[..., Value]] = {
    **{name: _of_one(name) for name in MATHS_FUNCTIONS if hasattr(math, name)},
    **{
        name: (_of_one if row.operands == 1 else _of_two)(name)
        for name, row in FUNCTIONS.items()
        if hasattr(math, name)
    },
    "degrees": _scaled(180 / math.pi),
    "radians": _scaled(math.pi / 180),
    "fabs": _of_one("abs"),
    "isfinite": _is_finite,
    "ldexp": _ldexp,
    "log": _log,
    "modf": _modf,
    "pow": _pow,
}

LIBRARY: dict[str, Callable[..., Value]] = {
    **{f"math.{name}": lower for name, lower in _MATH.items()},
    "int": _int,
    "float": _float,
    "round": _round,
}


def _refuse(name: str, builder: Builder, *arguments: Any) -> None:
    raise builder.error(f"{name} is not available in compiled code, except on the GPU.")


for _name in _MATH:
    values.NAMESPACES["math"].members.setdefault(_name, Builtin(f"math.{_name}", partial(_refuse, f"math.{_name}")))
