"""Random numbers in kernels, with Numba's names and the same numbers for a seed."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from labkit.languages.numba_cuda import random
from labkit.simt import runtime

globals().update(random.NAMES)

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)

_JUMP = 0xD86B048B86AA9922_BEAC0467EBA5FACB
"""The polynomial that takes a generator 2**64 steps ahead."""


def create_xoroshiro128p_states(n: int, seed: int, subsequence_start: int = 0, stream: Any = 0) -> Any:
    """Generators on the card, one for each thread, whose sequences lie 2**64 steps apart."""
    states = runtime.device_array(n, xoroshiro128p_dtype)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states


def init_xoroshiro128p_states(states: Any, seed: int, subsequence_start: int = 0, stream: Any = 0) -> None:
    words = np.full((1, 2), _splitmix64(int(seed)), np.uint64)
    for power in range(int(subsequence_start).bit_length()):
        words = _times(_jumps(power), words) if subsequence_start >> power & 1 else words
    for power in range((states.size - 1).bit_length()):
        words = np.concatenate([words, _times(_jumps(power), words[: states.size - len(words)])])
    states.copy_to_device(words[: states.size].view(xoroshiro128p_dtype), stream)


def _splitmix64(seed: int) -> int:
    word = (seed + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        word = (word ^ word >> shift) * factor % 2**64
    return word


@cache
def _jumps(power: int) -> np.ndarray:
    """A step is linear in the state's bits. So 2**power jumps are a matrix, with a row for what each bit becomes."""
    if power:
        return _times(_jumps(power - 1), _jumps(power - 1))
    rows = np.array([divmod(1 << bit, 2**64)[::-1] for bit in range(128)], np.uint64)
    total = np.zeros_like(rows)
    for bit in range(128):
        total ^= rows * np.uint64(_JUMP >> bit & 1)
        rows = np.stack(random.step(*rows.T), axis=1)
    return total


def _times(matrix: np.ndarray, words: np.ndarray) -> np.ndarray:
    total = np.zeros_like(words)
    for bit, row in enumerate(matrix):
        total ^= (words[:, bit // 64, None] >> bit % 64 & 1) * row
    return total
