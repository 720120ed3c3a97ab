"""Python's built-ins and ``math`` as Numba types them on a GPU."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labkit.compiler import ir, library, operators, values
from labkit.compiler.arithmetic import MATHS_FUNCTIONS
from labkit.compiler.builder import Builder
from labkit.compiler.operators import apply, cast
from labkit.compiler.types import Scalar
from labkit.compiler.values import Builtin, Value
from labkit.languages.numba_cuda import prelude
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
    digits = cast(builder, builder.need_integer(ndigits, "The number of digits"), Scalar.INT64)
    return cast(builder, _rounded.lower(builder, number, digits), float_type(builder, number))


@prelude.builtin
def _rounded(x: Any, digits: Any) -> Any:
    if digits < 0:
        unit = 10.0**-digits
        return np.rint(x / unit) * unit if unit < math.inf else x * 0.0 if math.isfinite(x) else x
    # Powers of ten are exact up to the 22nd.
    scale, rest = 10.0 ** min(digits, 22), 10.0 ** max(digits - 22, 0)
    scaled = x * rest * scale
    return np.rint(scaled) / scale / rest if math.isfinite(scaled) else x


def _range(builder: Builder, *ends: Value) -> Value:
    """Numba drops the fraction of a float here, and `math.ceil` gives a float."""
    whole = [cast(builder, each, Scalar.INT64) if values.is_scalar(each) else each for each in ends]
    return library.BUILTINS["range"].lower(builder, *whole)


def bitcast(builder: Builder, number: Any, kind: Scalar) -> ir.Operand:
    if number.type.size != kind.size or Scalar.BOOL in (number.type, kind):
        raise builder.error(f"A {number.type} cannot be viewed as a {kind}, whose size is different.")
    return number if number.type is kind else builder.compute("bitcast", kind, [number])


def _view(builder: Builder, number: Value) -> Value:
    return Builtin("view", lambda builder, dtype: bitcast(builder, number, builder.need_dtype(dtype)))


def _is_finite(builder: Builder, x: Value) -> Value:
    size = of_floats("abs", builder, x)
    return apply(builder, "lt", size, cast(builder, _double(math.inf), float_type(builder, x)))


def _modf(builder: Builder, x: Value) -> Value:
    return tuple(cast(builder, each, float_type(builder, x)) for each in _parts.lower(builder, x))


@prelude.builtin
def _parts(x: Any) -> Any:
    whole = np.trunc(x)
    return math.copysign(False if math.isinf(x) else x - whole, x), whole


def _ldexp(builder: Builder, x: Value, i: Value) -> Value:
    exponent = cast(builder, builder.need_integer(i, "The exponent"), Scalar.INT64)
    return cast(builder, _scaled_by.lower(builder, x, exponent), float_type(builder, x))


@prelude.builtin
def _scaled_by(x: Any, exponent: Any) -> Any:
    """Each of three factors is a normal number, and they come in such an order that only the last one rounds."""
    exponent = min(max(exponent, -2200), 2200)
    last = min(max(exponent, -1022), 1023)
    first = (exponent - last) >> 1
    return x * math.exp2(float(first)) * math.exp2(float(exponent - last - first)) * math.exp2(float(last))


def _frexp(builder: Builder, x: Value) -> Value:
    fraction, exponent = _normalised.lower(builder, x)
    return cast(builder, fraction, float_type(builder, x)), cast(builder, exponent, Scalar.INT32)


@prelude.builtin
def _normalised(x: Any) -> Any:
    if x == 0 or not math.isfinite(x):
        return x, 0
    shift = 64 if abs(x) < 1e-300 else 0  # A subnormal number has no exponent to read.
    exponent = (np.float64(x * 2.0**shift).view(np.int64) >> 52 & 2047) - 1022 - shift
    return math.ldexp(np.float64(x), int(-exponent)), exponent


def _nextafter(builder: Builder, x: Value, y: Value) -> Value:
    kind = float_type(builder, x, y)
    return _stepped.lower(builder, cast(builder, x, kind), cast(builder, y, kind), kind, Scalar(f"int{8 * kind.size}"))


@prelude.builtin
def _stepped(x: Any, y: Any, real: Any, bits: Any) -> Any:
    if x == y or math.isnan(x) or math.isnan(y):
        return y if x == y else x + y
    if x == 0:
        return math.copysign(bits(1).view(real), y)
    return bits(x.view(bits) + (1 if (y > x) == (x > 0) else -1)).view(real)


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
    "frexp": _frexp,
    "nextafter": _nextafter,
    "isfinite": _is_finite,
    "ldexp": _ldexp,
    "log": _log,
    "modf": _modf,
    "pow": _pow,
}
_NUMPY = {name: _MATH[name] for name in ("tan", "sinh", "cosh", "exp2", "expm1", "log1p", "hypot", "copysign")}
_NUMPY |= {name: _MATH[name] for name in ("degrees", "radians", "isfinite")}
_NUMPY |= {f"arc{name}": _MATH[f"a{name}"] for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_NUMPY |= {"deg2rad": _MATH["radians"], "rad2deg": _MATH["degrees"]}

LIBRARY: dict[str, Callable[..., Value]] = {
    **{f"math.{name}": lower for name, lower in _MATH.items()},
    **{f"np.{name}": lower for name, lower in _NUMPY.items()},
    "number.view": _view,
    "range": _range,
    "int": _int,
    "float": _float,
    "round": _round,
}


def refuse(name: str, builder: Builder, *arguments: Any) -> None:
    raise builder.error(f"{name} is not available in compiled code, except on the GPU.")


for _module, _prefix, _names in (("math", "math.", _MATH), ("numpy", "np.", _NUMPY)):
    for _name in _names:
        values.NAMESPACES[_module].members.setdefault(_name, Builtin(_prefix + _name, partial(refuse, _prefix + _name)))
