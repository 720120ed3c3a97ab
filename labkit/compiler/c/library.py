"""The parts of C's library that the languages have in common."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from labkit.compiler import ir, library, values
from labkit.compiler.c.operators import Operators, constant
from labkit.compiler.c.target import BuiltinCall
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value

_FIELD = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z|j|t|L)?(.?)", re.DOTALL)


def standard_header() -> str:
    return Path(__file__).with_name("standard.h").read_text(encoding="utf-8")


def printf(call: BuiltinCall) -> Value:
    """Text for a ``%s`` goes into the format, and an integer is read as its field says."""
    operators, (template, *rest) = call.storage.operators, call.arguments
    numbers: list[Value] = []

    def field(match: re.Match[str]) -> str:
        flags, length, letter = match.groups()
        if letter == "%" or not rest:
            return match[0]
        value = rest.pop(0)
        if letter == "s" and isinstance(value, str):
            return value.replace("%", "%%")
        if letter == "c" and isinstance(value, ir.Constant):
            return chr(int(value.value) & 0x7F).replace("%", "%%")
        value = call.storage.at_run_time(value)
        if letter == "p" and values.is_array(value):
            value, flags, length, letter = operators.address(value), "#", "l", "x"
        if letter in ("d", "i", "u", "x", "X") and values.is_integer(value):
            bits = {"hh": 8, "h": 16, None: 32}.get(length, 64)
            value = operators.cast(value, Scalar(f"{'int' if letter in 'di' else 'uint'}{bits}"))
        numbers.append(value)
        return f"%{flags}{'f' if letter == 'F' else letter}"

    if isinstance(template, str):
        template = _FIELD.sub(field, template)
    library.printf(call.storage.builder, template, *numbers, *rest)
    return constant(Scalar.INT32, 0)


def rounded_away(operators: Operators, x: Any) -> ir.Operand:
    """C's ``round``, which takes a half away from zero."""
    whole = operators.apply("trunc", x.type, x)
    twice_the_rest = operators.apply("mul", x.type, operators.apply("sub", x.type, x, whole), constant(x.type, 2))
    step = operators.apply("trunc", x.type, twice_the_rest)
    moves = operators.apply("ge", x.type, operators.apply("abs", x.type, step), constant(x.type, 1))
    return operators.select(moves, operators.apply("add", x.type, whole, step), whole)


def _is_nan(operators: Operators, x: Any) -> ir.Operand:
    return operators.apply("ne", x.type, x, x)


def _against_infinity(comparison: str) -> Callable[[Operators, Any], ir.Operand]:
    def lower(operators: Operators, x: Any) -> ir.Operand:
        kind = x.type if x.type.is_float else Scalar.FLOAT32
        return operators.apply(comparison, kind, operators.apply("abs", kind, x), constant(kind, math.inf))

    return lower


CLASSIFIERS = {"isnan": _is_nan, "isinf": _against_infinity("eq"), "isfinite": _against_infinity("lt")}
