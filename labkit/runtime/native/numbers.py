"""Number formats: the one place where the engines round. Numba has no half type, so halves are handled as bits."""

from __future__ import annotations

import math

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer
from labkit.runtime.native.structs import Address, Kind

HALF_OVERFLOW = 65520.0
"""The least value that rounds to a half's infinity."""

_REBIAS = (127 - 15) << 23
"""Moves an exponent from a half's bias to a float's."""
_SMALLEST_NORMAL = 113 << 23
"""2**-14 as a float's bits."""


@inlined
def from_half(bits: np.uint16) -> np.float32:
    magnitude = np.uint32((bits & 0x7FFF) << 13)
    if magnitude >= 0x7C00 << 13:
        result = np.uint32(magnitude | 0x7F800000)
    elif magnitude >= 0x0400 << 13:
        result = np.uint32(magnitude + _REBIAS)
    else:
        result = np.float32(np.float32(np.int32(bits & 0x03FF)) * np.float32(2.0**-24)).view(np.uint32)
    return np.uint32(result | np.uint32((bits & 0x8000) << 16)).view(np.float32)


@inlined
def to_half(value: np.float32) -> np.uint16:
    bits = np.float32(value).view(np.uint32)
    magnitude = np.uint32(bits & 0x7FFFFFFF)
    if magnitude >= 0x47800000:
        result = np.uint32(0x7E00 if magnitude > 0x7F800000 else 0x7C00)
    elif magnitude >= _SMALLEST_NORMAL:
        # Adding just under half of the last place, plus the last kept bit, rounds ties to even.
        result = np.uint32(np.uint32(magnitude - _REBIAS + 0xFFF + ((magnitude >> 13) & 1)) >> 13)
    else:
        # Beside 0.5, a float's last place is 2**-24, so the addition itself rounds to a subnormal half.
        result = np.uint32(np.float32(abs(value) + np.float32(0.5)).view(np.uint32) & 0x7FF)
    return np.uint16(result | ((bits >> 16) & 0x8000))


@inlined
def double_bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@inlined
def double_from(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@inlined
def rounded(value: float, kind: int) -> float:
    """The nearest number of a float kind. A double goes to half in one step, as two roundings can differ."""
    if kind == Kind.FLOAT32:
        return float(np.float32(value))
    if kind == Kind.FLOAT64 or value != value:
        return value
    if abs(value) >= HALF_OVERFLOW:
        return math.copysign(math.inf, value)
    # Adding a number whose last place is the half's last place makes the hardware do the rounding.
    exponent = max((double_bits(value) >> 52) & 0x7FF, 1023 - 14)
    shifter = double_from((exponent + 42) << 52)
    return math.copysign((abs(value) + shifter) - shifter, value)


@inlined
def wrapped(value: int, kind: int) -> int:
    if kind == Kind.BOOL:
        return int(value != 0)
    if kind == Kind.INT8:
        return int(np.int8(value))
    if kind == Kind.UINT8:
        return value & 0xFF
    if kind == Kind.INT16:
        return int(np.int16(value))
    if kind == Kind.UINT16:
        return value & 0xFFFF
    if kind == Kind.INT32:
        return int(np.int32(value))
    return value & 0xFFFFFFFF if kind == Kind.UINT32 else value


@native
def power(base: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


@inlined
def truncated_quotient(a: int, b: int) -> int:
    """Towards zero. The most negative integer divided by -1 would trap the host's own divider."""
    if b == -1:
        return -a
    return a // b + (1 if a % b != 0 and (a < 0) != (b < 0) else 0)


@inlined
def is_float(kind: int) -> bool:
    return kind >= Kind.FLOAT16


@inlined
def read_register(address: Address, kind: int, size: int) -> int:
    """One element as a register holds it: an int64, or the bits of a double."""
    if kind == Kind.FLOAT16:
        return double_bits(float(from_half(pointer(np.uint16, address)[0])))
    if kind == Kind.FLOAT32:
        return double_bits(pointer(np.float32, address)[0])
    if size == 8:
        return pointer(np.int64, address)[0]
    if size == 4:
        return wrapped(pointer(np.int32, address)[0], kind)
    return wrapped(pointer(np.int16, address)[0] if size == 2 else pointer(np.int8, address)[0], kind)


@inlined
def stored_bits(register: int, kind: int) -> int:
    """A register's value as memory holds it."""
    if kind == Kind.FLOAT16:
        return int(to_half(np.float32(double_from(register))))
    if kind == Kind.FLOAT32:
        return int(np.float32(double_from(register)).view(np.uint32))
    return register


@inlined
def write_bits(address: Address, bits: int, size: int) -> None:
    if size == 2:
        pointer(np.int16, address)[0] = bits
    elif size == 4:
        pointer(np.int32, address)[0] = bits
    elif size == 1:
        pointer(np.int8, address)[0] = bits
    else:
        pointer(np.int64, address)[0] = bits
