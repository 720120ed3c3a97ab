"""``cmath``. The inverse functions follow Kahan's "Branch cuts for complex elementary functions"."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from labkit.compiler import values
from labkit.compiler.builder import Builder
from labkit.compiler.values import Builtin, Value
from labkit.languages.numba_cuda import maths, prelude
from labkit.languages.numba_cuda.complex_numbers import call, written

HUGE = 1e18
"""Beyond this a square may overflow, and 1 is too small to count."""


@prelude.builtin
def _times(a: Any, b: Any) -> Any:
    """A product in which zero beats infinity and NaN."""
    if a != 0 and b != 0:
        return a * b
    return False if math.isnan(a + b) else math.copysign(False, a) * math.copysign(True, b)


@prelude.builtin
def _turned(z: Any, quarters: Any) -> Any:
    """z times i, or times -i, with no arithmetic on infinities."""
    return complex(-z.imag, z.real) if quarters > 0 else complex(z.imag, -z.real)


def _rect(r: Any, phi: Any) -> Any:
    if not math.isfinite(phi) and (r == 0 or math.isinf(r)):
        return complex(abs(r), phi - phi if r else abs(r))
    return complex(r * math.cos(phi), _times(r, math.sin(phi)))


def _sqrt(z: Any) -> Any:
    if math.isinf(z.imag) or not z:
        return complex(abs(z.imag), z.imag)
    larger = math.sqrt(abs(z.real) / 2 + abs(z / 2))
    smaller = abs(z.imag) / (2 * larger)
    if z.real >= 0:
        return complex(larger, math.copysign(smaller, z.imag))
    return complex(smaller, math.copysign(larger, z.imag))


def _sinh(z: Any) -> Any:
    if math.isinf(z.real) and not math.isfinite(z.imag):
        return complex(math.inf, math.nan)
    return complex(_times(math.sinh(z.real), math.cos(z.imag)), _times(math.cosh(z.real), math.sin(z.imag)))


def _cosh(z: Any) -> Any:
    if math.isinf(z.real) and not math.isfinite(z.imag):
        return complex(math.inf, math.nan)
    return complex(math.cosh(z.real) * math.cos(z.imag), _times(math.sinh(z.real), math.sin(z.imag)))


def _tanh(z: Any) -> Any:
    if math.isinf(z.real) or z.imag == 0:
        return complex(math.tanh(z.real), _times(False, math.sin(2 * z.imag)))
    x, y, sech = math.tanh(z.real), math.tan(z.imag), 1 / math.cosh(z.real)
    size = 1 + x * y * x * y
    return complex(x * (1 + y * y) / size, y / size * sech * sech)


@prelude.builtin
def _log_of_twice(z: Any) -> Any:
    return math.log(math.hypot(z.real / 2, z.imag / 2)) + math.log(4)


def _acos(z: Any) -> Any:
    if abs(z) > HUGE:
        sign = -1 if math.isnan(z.imag) else z.imag
        return complex(math.atan2(abs(z.imag), z.real), -math.copysign(_log_of_twice(z), sign))
    a, b = cmath.sqrt(complex(1 - z.real, -z.imag)), cmath.sqrt(complex(1 + z.real, z.imag))
    angle = 2 * math.atan2(a.real, b.real) if z.real else math.pi / 2
    return complex(angle, math.asinh(b.real * a.imag - b.imag * a.real))


def _acosh(z: Any) -> Any:
    if abs(z) > HUGE:
        return complex(_log_of_twice(z), cmath.phase(z))
    a, b = cmath.sqrt(complex(z.real - 1, z.imag)), cmath.sqrt(complex(z.real + 1, z.imag))
    return complex(math.asinh(a.real * b.real + a.imag * b.imag), 2 * math.atan2(a.imag, b.real))


def _asinh(z: Any) -> Any:
    if abs(z) > HUGE:
        sign = 1 if math.isnan(z.real) else z.real
        return complex(math.copysign(_log_of_twice(z), sign), math.atan2(z.imag, abs(z.real)))
    a, b = cmath.sqrt(complex(1 + z.imag, -z.real)), cmath.sqrt(complex(1 - z.imag, z.real))
    angle = math.atan2(z.imag, a.real * b.real - a.imag * b.imag) if z.imag else z.imag
    return complex(math.asinh(a.real * b.imag - b.real * a.imag), angle)


def _atanh(z: Any) -> Any:
    x, y = abs(z.real), z.imag
    if abs(z) > HUGE:
        real, imag = _times(x, abs(z) ** -2.0), y if math.isnan(y) else math.copysign(math.pi / 2, y)
    else:
        real = math.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4 if x else x
        imag = math.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return complex(math.copysign(real, z.real), imag)


_FUNCTIONS = written(
    phase=lambda z: math.atan2(z.imag, z.real),
    polar=lambda z: (abs(z), cmath.phase(z)),
    isnan=lambda z: math.isnan(z.real) | math.isnan(z.imag),
    isinf=lambda z: math.isinf(z.real) | math.isinf(z.imag),
    isfinite=lambda z: math.isfinite(z.real) & math.isfinite(z.imag),
    sqrt=_sqrt,
    exp=lambda z: cmath.rect(math.exp(z.real), z.imag),
    log=lambda z: complex(math.log(abs(z)), cmath.phase(z)),
    log10=lambda z: complex(math.log10(abs(z)), cmath.phase(z) / math.log(10)),
    sinh=_sinh,
    cosh=_cosh,
    tanh=_tanh,
    asinh=_asinh,
    acosh=_acosh,
    atanh=_atanh,
    acos=_acos,
    cos=lambda z: cmath.cosh(_turned(z, 1)),
    sin=lambda z: _turned(cmath.sinh(_turned(z, 1)), -1),
    tan=lambda z: _turned(cmath.tanh(_turned(z, 1)), -1),
    asin=lambda z: _turned(cmath.asinh(_turned(z, 1)), -1),
    atan=lambda z: _turned(cmath.atanh(_turned(z, 1)), -1),
)


def _log(builder: Builder, z: Value, base: Value = None) -> Value:
    natural = call(_FUNCTIONS["log"], builder, z)
    return natural if base is None else natural.operate(builder, "div", natural, _log(builder, base))


LIBRARY: dict[str, Callable[..., Value]] = {f"cmath.{name}": partial(call, each) for name, each in _FUNCTIONS.items()}
LIBRARY |= {"cmath.rect": prelude.builtin(_rect).lower, "cmath.log": _log}

MEMBERS = {name.removeprefix("cmath."): Builtin(name, partial(maths.refuse, name)) for name in LIBRARY}
MEMBERS |= {name: values.NAMESPACES["math"].members[name] for name in ("pi", "e", "inf", "nan")}
