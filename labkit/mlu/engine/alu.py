"""Scalar arithmetic, with the meanings of `labkit.compiler.arithmetic`."""

from __future__ import annotations

import math

import numpy as np

from labkit.mlu.engine.state import Operation
from labkit.runtime.native.functions import inlined, native
from labkit.runtime.native.numbers import power, truncated_quotient

_SIGN = -(1 << 63)


@inlined
def integers_fault(code: int, right: int) -> bool:
    if code == Operation.FLOORDIV or code == Operation.MOD or code == Operation.QUOT or code == Operation.REM:
        return right == 0
    return right < 0 and (code == Operation.POW or code == Operation.SHL or code == Operation.SHR)


@inlined
def _compare_integers(code: int, a: int, b: int) -> bool:
    if code == Operation.LT:
        return a < b
    if code == Operation.LE:
        return a <= b
    if code == Operation.GT:
        return a > b
    if code == Operation.GE:
        return a >= b
    return (a == b) == (code == Operation.EQ)


@inlined
def compare_floats(code: int, a: float, b: float) -> bool:
    if a != a or b != b:
        return code == Operation.NE
    return _compare_integers(code, int(a > b), int(a < b))


@inlined
def on_integers(code: int, a: int, b: int) -> int:
    if code == Operation.ADD:
        return a + b
    if code == Operation.SUB:
        return a - b
    if code == Operation.MUL:
        return a * b
    # The most negative integer divided by -1 would trap the host's own divider.
    if code == Operation.FLOORDIV:
        return -a if b == -1 else a // b
    if code == Operation.MOD:
        return 0 if b == -1 else a % b
    if code == Operation.POW:
        return power(a, b)
    if code == Operation.SHL:
        return a << b if b < 64 else 0
    if code == Operation.SHR:
        return a >> min(b, 63)
    if code == Operation.AND:
        return a & b
    if code == Operation.OR:
        return a | b
    if code == Operation.XOR:
        return a ^ b
    if code == Operation.MIN:
        return min(a, b)
    if code == Operation.MAX:
        return max(a, b)
    if code == Operation.NEG:
        return -a
    if code == Operation.ABS:
        return -a if a < 0 else a
    return int(_compare_integers(code, a, b))


@native
def on_c_integers(code: int, a: int, b: int, unsigned: bool) -> int:
    """``unsigned`` is for uint64 alone: a register holds any narrower integer as its plain value."""
    if code == Operation.QUOT or code == Operation.REM:
        quotient = int(np.int64(np.uint64(a) // np.uint64(b))) if unsigned else truncated_quotient(a, b)
        return int(quotient if code == Operation.QUOT else a - quotient * b)
    if unsigned and code == Operation.SHR:
        return int(np.int64(np.uint64(a) >> np.uint64(b))) if b < 64 else 0
    if unsigned and Operation.EQ <= code <= Operation.GE:
        return int(_compare_integers(code, a ^ _SIGN, b ^ _SIGN))
    if unsigned and (code == Operation.MIN or code == Operation.MAX):
        return on_integers(code, a ^ _SIGN, b ^ _SIGN) ^ _SIGN
    return a if unsigned and code == Operation.ABS else on_integers(code, a, b)


@native
def _function(code: int, a: float, b: float) -> float:
    if code == Operation.FLOORDIV:
        return a // b
    if code == Operation.MOD:
        return a % b or math.copysign(0.0, b)
    if code == Operation.REM:
        return np.fmod(a, b)
    if code == Operation.POW:
        return np.power(a, b)
    if code == Operation.SQRT:
        return math.sqrt(a)
    if code == Operation.EXP:
        return math.exp(a)
    if code == Operation.LOG:
        return math.log(a)
    if code == Operation.LOG2:
        return np.log2(a)
    if code == Operation.LOG10:
        return math.log10(a)
    if code == Operation.SIN:
        return math.sin(a)
    if code == Operation.COS:
        return math.cos(a)
    if code == Operation.TANH:
        return math.tanh(a)
    if code == Operation.FLOOR:
        return np.floor(a)
    if code == Operation.CEIL:
        return np.ceil(a)
    return np.trunc(a) if code == Operation.TRUNC else np.rint(a)


@inlined
def on_floats(code: int, a: float, b: float) -> float:
    if code == Operation.ADD:
        return a + b
    if code == Operation.SUB:
        return a - b
    if code == Operation.MUL:
        return a * b
    if code == Operation.DIV:
        return a / b
    if code == Operation.MIN:
        return b if b < a else a
    if code == Operation.MAX:
        return b if b > a else a
    if code == Operation.NEG:
        return -a
    return abs(a) if code == Operation.ABS else _function(code, a, b)
