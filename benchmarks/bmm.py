"""A 512 x 512 x 512 product on the simulated MLU, beside Pallas's TPU interpreter with race detection.

    pip install ".[benchmarks]"
    python benchmarks/bmm.py

Both are warm, and labkit has all its checks and its timing model on. Exits with 1 if the target is missed.
"""

from __future__ import annotations

import statistics
import sys
import timeit
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import pallas
from jax.experimental.pallas import tpu

import labkit
from labkit import bang
from labkit.paths import course_files

SIDE = 512
TILE = 128  # the side of the TPU's matrix unit, and the number of filters that the MLU kernel gives to a core
TARGET = 5
POSITION = -14


def seconds(work: Callable[[], object]) -> float:
    work()
    return statistics.median(timeit.repeat(work, number=1, repeat=7))


def pallas_product(tile: int, tile_k: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """left[m, k] times right[n, k], summed in float32 over a grid of tiles."""

    def body(left: jax.Array, right: jax.Array, out: jax.Array) -> None:
        @pallas.when(pallas.program_id(2) == 0)
        def clear() -> None:
            out[...] = jax.numpy.zeros_like(out)

        out[...] += jax.numpy.dot(left[...], right[...].T, preferred_element_type=np.float32)

    call = pallas.pallas_call(
        body,
        out_shape=jax.ShapeDtypeStruct((SIDE, SIDE), np.float32),
        grid=(SIDE // tile, SIDE // tile, SIDE // tile_k),
        in_specs=[
            pallas.BlockSpec((tile, tile_k), lambda i, j, k: (i, k)),
            pallas.BlockSpec((tile, tile_k), lambda i, j, k: (j, k)),
        ],
        out_specs=pallas.BlockSpec((tile, tile), lambda i, j, k: (i, j)),
        interpret=tpu.InterpretParams(detect_races=True),
    )
    compiled = jax.jit(call)
    return lambda left, right: np.asarray(compiled(left, right))


def main() -> bool:
    left, right = np.random.default_rng(0).uniform(-1, 1, (2, SIDE, SIDE)).astype(np.float16)
    expected, result = left.astype(np.float32) @ right.astype(np.float32).T, np.zeros_like(left)
    kernel = labkit.load(course_files("solutions") / "ladder" / "bmm-mlu" / "100.py").bmm[bang.UNION4, 16]
    ours = seconds(lambda: kernel(left, right, result, 1, 1, SIDE, SIDE, SIDE, 1.5, POSITION, 1.5, POSITION))
    np.testing.assert_allclose(result, expected, atol=0.1)
    print(f"labkit, 16 products of {TILE} x {TILE} x {SIDE}: {ours * 1e3:.1f} ms")
    ratios = {}
    for tile_k in (TILE, SIDE):
        peer = pallas_product(TILE, tile_k)
        np.testing.assert_allclose(peer(left, right), expected, atol=0.1)
        theirs = seconds(lambda peer=peer: peer(left, right))  # type: ignore[misc]
        ratios[tile_k] = theirs / ours
        print(f"Pallas, tiles of {TILE} x {TILE} x {tile_k}: {theirs * 1e3:.1f} ms, {theirs / ours:.1f} times as long")
    print(f"Target: {TARGET} times, against tiles of {TILE} x {TILE} x {TILE}")
    return ratios[TILE] >= TARGET


if __name__ == "__main__":
    sys.exit(not main())
