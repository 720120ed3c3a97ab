"""``cuda.libdevice`` and ``cuda.fp16``. Every row of the GPU's table of functions is in the first."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labkit.compiler import ir, operators
from labkit.compiler.builder import Builder
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value
from labkit.languages.numba_cuda import maths, prelude
from labkit.simt import isa

Lower = Callable[..., Value]


def _typed(kind: Scalar, count: int, lower: Lower, *, keeps_type: bool = True) -> Lower:
    """Takes so many numbers, and converts them. A float result has the same type."""

    def typed(builder: Builder, *numbers: Value) -> Value:
        if len(numbers) != count:
            raise builder.error(f"This function takes {count} arguments, but got {len(numbers)}.")
        result = lower(
            builder, *(operators.cast(builder, builder.need_scalar(x, "Each argument"), kind) for x in numbers)
        )
        is_float = keeps_type and isinstance(result, ir.Operand) and getattr(result.type, "is_float", False)
        return operators.cast(builder, result, kind) if is_float else result

    return typed


def _operation(name: str) -> Lower:
    return lambda builder, *numbers: operators.apply(builder, name, *numbers)


def _written(count: int, function: Callable[..., Any]) -> tuple[int, Lower]:
    return count, prelude.builtin(function).lower


def _fast(name: str, builder: Builder, x: Value, before: float = 1, after: float = 1) -> Value:
    """One step of the special-function unit, between two multiplications."""

    def times(number: Value, factor: float) -> Value:
        scale = ir.Constant(Scalar.FLOAT32, float(np.float32(factor)))
        return number if factor == 1 else operators.apply(builder, "mul", number, scale)

    return times(maths.of_floats(f"fast_{name}", builder, times(x, before)), after)


_OF_FLOATS: dict[str, tuple[int, Lower]] = {
    **{
        {"gamma": "tgamma"}.get(name, name): (row.operands, partial(maths.of_floats, name))
        for name, row in isa.FUNCTIONS.items()
        if not name.startswith("fast_")
    },
    **{name: (1, maths.LIBRARY[f"math.{name}"]) for name in ("fabs", "frexp", "modf")},
    "nextafter": (2, maths.LIBRARY["math.nextafter"]),
    "nearbyint": (1, _operation("rint")),
    "fmin": (2, _operation("min")),
    "fmax": (2, _operation("max")),
    "fma": (3, partial(maths.of_floats, "fma")),
    "exp10": _written(1, lambda x: 10.0**x),
    "fdim": _written(2, lambda x, y: False if x <= y else x - y),
    "round": _written(
        1,
        lambda x: math.copysign(
            math.trunc(x) + (x > 0) - (x < 0) if abs(x - math.trunc(x)) >= 0.5 else math.trunc(x), x
        ),
    ),
    "sincos": _written(1, lambda x: (math.sin(x), math.cos(x))),
}
_SINGLE: dict[str, tuple[int, Lower]] = {
    "fast_expf": (1, partial(_fast, "exp2", before=math.log2(math.e))),
    "fast_exp10f": (1, partial(_fast, "exp2", before=math.log2(10))),
    "fast_logf": (1, partial(_fast, "log2", after=math.log(2))),
    "fast_log2f": (1, partial(_fast, "log2")),
    "fast_log10f": (1, partial(_fast, "log2", after=math.log10(2))),
    "fast_fdividef": (2, lambda builder, x, y: operators.apply(builder, "mul", x, _fast("rcp", builder, y))),
    "saturatef": _written(1, lambda x: min(max(x, False), True)),
}
_BITS = {"float_as_int": (Scalar.FLOAT32, Scalar.INT32), "double_as_longlong": (Scalar.FLOAT64, Scalar.INT64)}
_BITS |= {"_as_".join(name.split("_as_")[::-1]): (target, source) for name, (source, target) in _BITS.items()}


def _ldexp(kind: Scalar) -> Lower:
    return lambda builder, x, y: maths.LIBRARY["math.ldexp"](builder, _typed(kind, 1, lambda _, x: x)(builder, x), y)


FUNCTIONS: dict[str, Lower] = {
    **{name: _typed(Scalar.FLOAT64, *row) for name, row in _OF_FLOATS.items()},
    **{f"{name}f": _typed(Scalar.FLOAT32, *row) for name, row in _OF_FLOATS.items()},
    **{name: _typed(Scalar.FLOAT32, *row) for name, row in _SINGLE.items()},
    **{
        name: _typed(source, 1, partial(maths.bitcast, kind=target), keeps_type=False)
        for name, (source, target) in _BITS.items()
    },
    "ldexp": _ldexp(Scalar.FLOAT64),
    "ldexpf": _ldexp(Scalar.FLOAT32),
    **{
        prefix + name: _typed(kind, 2, _operation(name))
        for prefix, kind in (("", Scalar.INT32), ("u", Scalar.UINT32), ("ll", Scalar.INT64), ("ull", Scalar.UINT64))
        for name in ("min", "max")
    },
}

_HALF: dict[str, tuple[int, Lower]] = {
    **{
        name: (2, _operation(name))
        for name in ("add", "sub", "mul", "div", "min", "max", "eq", "ne", "lt", "le", "gt", "ge")
    },
    **{name: (1, _operation(name)) for name in ("neg", "abs")},
    **{name: _OF_FLOATS[name] for name in ("fma", "sin", "cos", "log", "log2", "log10", "exp", "exp2", "exp10")},
    **{name: _OF_FLOATS[name] for name in ("sqrt", "rsqrt", "floor", "ceil", "rint", "trunc")},
    "rcp": _written(1, lambda x: True / x),
}
HALF = {f"h{name}": _typed(Scalar.FLOAT16, *row) for name, row in _HALF.items()}
