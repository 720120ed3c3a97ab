"""The simulator's speed beside Pallas's TPU interpreter, and its timing model beside a real MLU270.

    pip install ".[benchmarks]"
    python benchmarks/engine.py

Every figure is warm, with all checks and the timing model on. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import jax
import numpy as np
from jax.experimental import pallas
from jax.experimental.pallas import tpu

import labkit
from labkit import bang
from labkit.compiler.cells import Cell
from labkit.loading import load_cells
from labkit.paths import course_files

HEIGHT, WIDTH = 672, 1280
MEANS = np.array([123.68, 116.78, 103.94], np.float16)
PUBLISHED = labkit.load(Path(__file__).with_name("mlu270_kernels.py"))
SMALL_KERNEL = """
@bang.kernel
def scale(dst, src, n):
    tile = bang.nram(4096, np.float16)
    for start in range(bang.taskId * 4096, n, bang.taskDim * 4096):
        bang.memcpy(tile, src[start:], 8192, bang.GDRAM2NRAM)
        bang.mul_const(tile, tile, {factor}, 4096)
        bang.memcpy(dst[start:], tile, 8192, bang.NRAM2GDRAM)
"""


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median of several runs, after one to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def pallas_subtract(blocks: int) -> Callable[[np.ndarray], np.ndarray]:
    """The same subtraction over the image's rows, in this many blocks."""

    def body(pixels: jax.Array, means: jax.Array, out: jax.Array) -> None:
        out[...] = pixels[...] - means[...]

    block = pallas.BlockSpec((HEIGHT // blocks, WIDTH * 3), lambda i: (i, 0))
    call = pallas.pallas_call(
        body,
        out_shape=jax.ShapeDtypeStruct((HEIGHT, WIDTH * 3), np.float16),
        grid=(blocks,),
        in_specs=[block, pallas.BlockSpec((1, WIDTH * 3), lambda i: (0, 0))],
        out_specs=block,
        interpret=tpu.InterpretParams(detect_races=True),
    )
    compiled, means = jax.jit(call), np.tile(MEANS, WIDTH)[None]
    return lambda image: np.asarray(compiled(image.reshape(HEIGHT, -1), means)).reshape(image.shape)


def against_pallas() -> bool:
    image = np.random.default_rng(0).integers(0, 256, (1, HEIGHT, WIDTH, 3)).astype(np.float16)
    out = np.zeros_like(image)
    launch = labkit.load(course_files("solutions") / "ladder" / "sbc-mlu" / "100.py").launch_sbc
    ours = seconds(lambda: launch(image, out))
    assert np.array_equal(out, image - MEANS)
    loads = launch(image, out).counters["copies"] // 2
    print(f"Full-size SBC launch: {ours * 1e3:.1f} ms, in {loads} tiles")
    ratios = {}
    for blocks in (1, 21, 84):
        peer = pallas_subtract(blocks)
        assert np.array_equal(peer(image), out)
        theirs = seconds(lambda peer=peer: peer(image), repeats=5)  # type: ignore[misc]
        ratios[blocks] = theirs / ours
        print(
            f"  Pallas with race detection, {blocks} blocks: {theirs * 1e3:.1f} ms, {ratios[blocks]:.1f} times as long"
        )
    # One block would not fit on an MLU core. 21 blocks of 240 KB are the fewest of legal shape that fit twice.
    print("  Target: 5 times, against 21 blocks")
    return ratios[21] >= 5


def scalar_speed() -> bool:
    a, rates = np.ones((128, 128), np.float16), []
    for name in ("from_nram", "from_gdram"):

        def product(name: str = name) -> labkit.Launch:
            return PUBLISHED[name][bang.BLOCK, 1](np.zeros_like(a), a, a, 128, 128, 128)

        rates.append(product().counters["scalar_instructions"] / seconds(product, repeats=3))
        print(f"Scalar operations, {name}: {rates[-1] / 1e6:.0f} million a second (target 20)")
    return min(rates) >= 20e6


def edit_to_result() -> bool:
    data, factors = np.ones(16 * 4096, np.float16), count(2)

    def edit_and_launch() -> None:
        kernel = load_cells([Cell(SMALL_KERNEL.format(factor=next(factors)), "edited")]).scale
        kernel[bang.UNION4, 16](np.zeros_like(data), data, data.size)

    taken = seconds(edit_and_launch)
    print(f"A small kernel from edit to result: {taken * 1e3:.1f} ms (target 500)")
    return taken < 0.5


def against_the_card() -> bool:
    halves, n = np.ones((256, 256), np.float16), 327680
    scalar = (np.zeros_like(halves), halves, halves, 256, 256, 256)
    matrix = (np.zeros((256, n), np.float16), np.ones((256, 256), np.int8), np.ones((n, 256), np.int8), n)
    launches = [
        PUBLISHED.from_gdram[bang.BLOCK, 1](*scalar),
        PUBLISHED.from_nram[bang.BLOCK, 1](*scalar),
        PUBLISHED.with_conv[bang.BLOCK, 1](*matrix),
        PUBLISHED.on_all_cores[bang.UNION4, 16](*matrix),
    ]
    errors = []
    for launch in launches:
        simulated, measured = launch.seconds * 1e3, PUBLISHED.MEASURED_MS[launch.kernel]
        errors.append(simulated / measured - 1)
        print(
            f"{launch.kernel}: {simulated:.2f} ms simulated, {measured} ms on the card ({errors[-1]:+.1%}; target 20%)"
        )
    return max(map(abs, errors)) <= 0.2


if __name__ == "__main__":
    sys.exit(not all([against_pallas(), scalar_speed(), edit_to_result(), against_the_card()]))
