"""Repeatable inputs that depend on no random number generator, so they are the same in every version of NumPy."""

import math

import numpy as np
import numpy.typing as npt

Shape = int | tuple[int, ...]


def ints(shape: Shape, below: int, salt: int = 0, dtype: npt.DTypeLike = np.int32) -> np.ndarray:
    """Whole numbers from 0 up to `below`: each position, scrambled by MurmurHash3's 32-bit finaliser."""
    count = shape if isinstance(shape, int) else math.prod(shape)
    bits = np.arange(count, dtype=np.uint32) + np.uint32((salt + 1) * 0x9E3779B9 % 2**32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> np.uint32(shift))) * np.uint32(factor)
    bits ^= bits >> np.uint32(16)
    return (bits % np.uint32(below)).astype(dtype).reshape(shape)


def floats(shape: Shape, below: int, salt: int = 0) -> np.ndarray:
    """Small whole numbers as float32, whose sums are exact in any order."""
    return ints(shape, below, salt, np.float32)


def shuffled(count: int, salt: int = 0) -> np.ndarray:
    """The numbers below `count`, each once."""
    return np.argsort(ints(count, 2**31, salt), kind="stable").astype(np.int32)
