"""Widening a vector to float32 and narrowing it again."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer
from labkit.runtime.native.numbers import from_half, to_half
from labkit.runtime.native.structs import Address, Kind


@native
def read_floats(target: Address, source: Address, kind: int, count: int) -> None:
    """Widen a vector to float32, which holds a half, an int8 or an int16 exactly."""
    floats = pointer(np.float32, target)
    if kind == Kind.FLOAT16:
        for i in range(count):
            floats[i] = from_half(pointer(np.uint16, source)[i])
    elif kind == Kind.FLOAT32:
        for i in range(count):
            floats[i] = pointer(np.float32, source)[i]
    elif kind == Kind.INT16:
        for i in range(count):
            floats[i] = pointer(np.int16, source)[i]
    else:
        for i in range(count):
            floats[i] = pointer(np.int8, source)[i]


@inlined
def _saturated(value: np.float32, largest: np.float32) -> np.float32:
    return min(max(np.rint(value), -largest - np.float32(1)), largest) if value == value else np.float32(0)


@native
def write_floats(target: Address, source: Address, kind: int, count: int) -> None:
    """Narrow a float32 vector. Its 24 bits are enough for +, - and * to round as if computed in half."""
    floats = pointer(np.float32, source)
    if kind == Kind.FLOAT16:
        for i in range(count):
            pointer(np.uint16, target)[i] = to_half(floats[i])
    elif kind == Kind.FLOAT32:
        for i in range(count):
            pointer(np.float32, target)[i] = floats[i]
    elif kind == Kind.INT16:
        for i in range(count):
            pointer(np.int16, target)[i] = np.int32(_saturated(floats[i], np.float32(32767)))
    else:
        for i in range(count):
            pointer(np.int8, target)[i] = np.int32(_saturated(floats[i], np.float32(127)))
