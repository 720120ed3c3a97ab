"""The kernels' side of ``cuda.random``: Blackman and Vigna's xoroshiro128+, which gives Numba's own numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from labkit.languages.numba_cuda import prelude


def step(low: Any, high: Any) -> tuple[Any, Any]:
    """The state after this one. The host runs it on arrays."""
    mixed = low ^ high
    return (low << 55 | low >> 9) ^ mixed ^ mixed << 14, mixed << 36 | mixed >> 28


_step = prelude.builtin(step)


@prelude.builtin
def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """The next uint64 of the generator ``states[index]``."""
    state = states[index]
    low, high = state.s0, state.s1
    state.s0, state.s1 = _step(low, high)
    return low + high


@prelude.builtin
def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """From 0 up to 1."""
    return (xoroshiro128p_next(states, index) >> 11) * 2.0**-53


@prelude.builtin
def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """From 0 up to 1."""
    return np.float32(xoroshiro128p_uniform_float64(states, index))


@prelude.builtin
def _box_muller(radius: Any, angle: Any, real: Any) -> Any:
    return math.sqrt(real(-2) * math.log(radius)) * math.cos(real(2 * math.pi) * angle)


@prelude.builtin
def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """With a mean of 0 and a standard deviation of 1. It takes two steps of the generator."""
    return _box_muller(*[xoroshiro128p_uniform_float32(states, index) for _ in range(2)], np.float32)


@prelude.builtin
def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    """With a mean of 0 and a standard deviation of 1. As in Numba, it is made from two float32 numbers."""
    return _box_muller(*[xoroshiro128p_uniform_float32(states, index) for _ in range(2)], np.float64)


NAMES = {name: each for name, each in globals().items() if name.startswith("xoroshiro128p_")}
