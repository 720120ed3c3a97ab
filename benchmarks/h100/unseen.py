"""Kernels that were recorded after the timing model was last changed. Half are CUDA C++, in unseen.cu.

The form is that of studied.py. Once the model has been changed in the light of these, they belong there.
"""

import numpy as np
from inputs import floats, ints, shuffled
from numba import cuda

F32, F64, I32, I64, U8, U32 = np.float32, np.float64, np.int32, np.int64, np.uint8, np.uint32
K = 1 << 10


def case(kernel, grid, block, shape, dtype, *inputs):
    return kernel, grid, block, [np.zeros(shape, dtype), *inputs]


def row_starts(rows, below):
    return np.cumsum(ints(rows + 1, below), dtype=I32)


@cuda.jit
def blend_images(out, first, second, share):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = share * first[y, x] + (1 - share) * second[y, x]


@cuda.jit
def column_maxima(out, src):
    column = cuda.grid(1)
    if column < src.shape[1]:
        most = src[0, column]
        for row in range(1, src.shape[0]):
            if src[row, column] > most:
                most = src[row, column]
        out[column] = most


@cuda.jit
def batched_product(out, a, b):
    column, row, batch = cuda.grid(3)
    if row < out.shape[1] and column < out.shape[2]:
        total = F32(0)
        for k in range(a.shape[2]):
            total += a[batch, row, k] * b[batch, k, column]
        out[batch, row, column] = total


@cuda.jit
def fibonacci_residues(out, steps, modulus):
    i = cuda.grid(1)
    a, b = i, 1
    for _ in range(steps):
        a, b = b, (a + b) % modulus
    out[i] = a


@cuda.jit
def neighbours_within(out, xs, ys, reach):
    tile_x, tile_y = cuda.shared.array(128, F32), cuda.shared.array(128, F32)
    i, t, count = cuda.grid(1), cuda.threadIdx.x, 0
    for start in range(0, xs.size, 128):
        tile_x[t], tile_y[t] = xs[start + t], ys[start + t]
        cuda.syncthreads()
        for k in range(128):
            if (xs[i] - tile_x[k]) ** 2 + (ys[i] - tile_y[k]) ** 2 < reach * reach:
                count += 1
        cuda.syncthreads()
    out[i] = count


@cuda.jit
def mark_edges(out, image):
    x, y = cuda.grid(2)
    if 0 < y < image.shape[0] - 1 and 0 < x < image.shape[1] - 1:
        bend = 4 * image[y, x] - image[y - 1, x] - image[y + 1, x] - image[y, x - 1] - image[y, x + 1]
        out[y, x] = 255 if abs(bend) > 100 else 0


@cuda.jit
def fir_filter(out, signal, taps):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        total = F32(0)
        for k in range(taps.size):
            total += signal[i + k] * taps[k]
        out[i] = total


@cuda.jit
def momentum_step(weights, speeds, gradients, rate):
    i = cuda.grid(1)
    if i < weights.size:
        speeds[i] = 0.5 * speeds[i] + gradients[i]
        weights[i] -= rate * speeds[i]


@cuda.jit
def longest_runs(out, rows):
    i = cuda.grid(1)
    if i < rows.shape[0]:
        run = longest = 1
        for k in range(1, rows.shape[1]):
            run = run + 1 if rows[i, k] == rows[i, k - 1] else 1
            longest = max(longest, run)
        out[i] = longest


@cuda.jit
def block_any(out, flags):
    found, t = cuda.shared.array(512, I32), cuda.threadIdx.x
    found[t] = flags[cuda.grid(1)] > 997
    cuda.syncthreads()
    stride = 256
    while stride >= 1:
        if t < stride:
            found[t] |= found[t + stride]
        cuda.syncthreads()
        stride >>= 1
    if t == 0:
        out[cuda.blockIdx.x] = found[0]


@cuda.jit
def gather_columns(out, src, picks):
    k, row = cuda.grid(2)
    if row < out.shape[0] and k < picks.size:
        out[row, k] = src[row, picks[k]]


@cuda.jit
def series_sums(out, terms):
    i = cuda.grid(1)
    x, term, total = i / 8192, 1.0, 1.0
    for k in range(1, terms):
        term *= x / k
        total += term
    out[i] = total


@cuda.jit
def pixel_levels(out, image):
    counts, t = cuda.shared.array(64, I32), cuda.threadIdx.x
    if t < 64:
        counts[t] = 0
    cuda.syncthreads()
    for column in range(t, image.shape[1], cuda.blockDim.x):
        cuda.atomic.add(counts, image[cuda.blockIdx.x, column] // 4, 1)
    cuda.syncthreads()
    if t < 64:
        out[cuda.blockIdx.x, t] = counts[t]


@cuda.jit
def diagonal_sums(out, matrix):
    offset, total = cuda.grid(1), 0.0
    if offset < matrix.shape[0]:
        for k in range(matrix.shape[0] - offset):
            total += matrix[k, k + offset]
        out[offset] = total


@cuda.jit
def fill_identity(out):
    column, row = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = 1.0 if row == column else 0.0


ROUNDED = ("c_tanh_cell", "c_normalise_rows", "c_growth_paths")
CASES = {
    "blend_images": lambda: case(
        blend_images, (80, 45), (16, 16), (720, 1280), F32, floats((720, 1280), 256), floats((720, 1280), 256, 1), 0.25
    ),
    "column_maxima": lambda: case(column_maxima, 12, 256, 3000, F32, floats((700, 3000), 9999)),
    "batched_product": lambda: case(
        batched_product, (4, 4, 24), (16, 16, 1), (24, 64, 64), F32, floats((24, 64, 96), 4), floats((24, 96, 64), 4, 1)
    ),
    "fibonacci_residues": lambda: case(fibonacci_residues, 100, 128, 12_800, I64, 400, 10_007),
    "neighbours_within": lambda: case(
        neighbours_within, 32, 128, 4 * K, I32, floats(4 * K, 500), floats(4 * K, 500, 1), F32(30)
    ),
    "mark_edges": lambda: case(mark_edges, (32, 75), (32, 8), (600, K), U8, ints((600, K), 256)),
    "fir_filter": lambda: case(fir_filter, 264, 256, 300_000, F32, floats(300_032, 9), floats(33, 5, 1)),
    "momentum_step": lambda: (
        momentum_step,
        7813,
        256,
        [floats(2 * 10**6, 99), floats(2 * 10**6, 9, 1), floats(2 * 10**6, 9, 2), F32(0.125)],
    ),
    "longest_runs": lambda: case(longest_runs, 40, 128, 5000, I32, ints((5000, 256), 3, 0, U8)),
    "block_any": lambda: case(block_any, 600, 512, 600, I32, ints(600 * 512, 1000)),
    "gather_columns": lambda: case(
        gather_columns, (8, 250), (32, 8), (2000, 256), F32, floats((2000, K), 99), shuffled(K)[:256]
    ),
    "series_sums": lambda: case(series_sums, 512, 128, 64 * K, F64, 60),
    "pixel_levels": lambda: case(pixel_levels, 1080, 256, (1080, 64), I32, ints((1080, 1920), 256, 0, U8)),
    "diagonal_sums": lambda: case(diagonal_sums, 4, 256, 1000, F64, floats((1000, 1000), 9)),
    "fill_identity": lambda: case(fill_identity, (16, 16), (16, 16), (250, 250), F64),
    "c_tanh_cell": lambda: case(
        "tanh_cell", 512, 256, 128 * K, F32, floats(512 * K, 5) - 2, floats(128 * K, 3, 1), I32(128 * K)
    ),
    "c_normalise_rows": lambda: case("normalise_rows", 512, 256, 2 * K * K, F32, floats(2 * K * K, 9), I32(512)),
    "c_growth_paths": lambda: case("growth_paths", 256, 256, 64 * K, F32, I32(100)),
    "c_coarse_product": lambda: case(
        "coarse_product", (12, 12), (32, 8), 384 * 384, F32, floats(384 * 384, 3), floats(384 * 384, 3, 1), I32(384)
    ),
    "c_triad": lambda: case(
        "triad", 12 * K, 256, 3 * K * K, F64, ints(3 * K * K, 99, 0, F64), ints(3 * K * K, 99, 1, F64), F64(3)
    ),
    "c_lower_bounds": lambda: case(
        "lower_bounds",
        200,
        256,
        200 * 256,
        I32,
        np.sort(ints(100_000, 1 << 30)),
        ints(200 * 256, 1 << 30, 1),
        I32(100_000),
    ),
    "c_interleave": lambda: case("interleave", 1875, 256, 3 * 480_000, F32, floats(3 * 480_000, 99), I32(480_000)),
    "c_segment_sums": lambda: case("segment_sums", 32, 256, 8 * K, F32, row_starts(8 * K, 120), floats(510_000, 9)),
    "c_band_product": lambda: case(
        "band_product", 782, 256, 200_000, F32, floats(200_000 * 9, 4), floats(200_000, 4, 1), I32(200_000), I32(4)
    ),
    "c_best_in_block": lambda: case("best_in_block", 64, 512, 64, I32, floats(64 * 30_000, 1 << 20), I32(30_000)),
    "c_shift_register": lambda: case("shift_register", 64, 64, 4 * K, U32, I32(5000)),
    "c_rotate_tiles": lambda: case(
        "rotate_tiles", (48, 48), (32, 8), 1536 * 1536, I32, ints(1536 * 1536, 999), I32(1536)
    ),
    "c_viterbi": lambda: case(
        "viterbi", 200, 64, 200 * 64, F32, floats(64 * 64, 9), floats(200 * 40 * 64, 9, 1), I32(40)
    ),
    "c_triangle_areas": lambda: case(
        "triangle_areas", 391, 256, 100_000, F32, floats(150_000, 99), ints(300_000, 50_000, 1), I32(100_000)
    ),
    "c_clamp_few": lambda: case("clamp_few", 20, 256, 5000, F32, floats(5000, 99), I32(5000)),
}
