"""Kernels whose times took no part in fitting the timing model. Half are CUDA C++, in unseen.cu.

The form is that of held_out.py. A kernel in CUDA C++ is given by its name.
"""

import math

import numpy as np
from inputs import floats, ints, shuffled
from numba import cuda

F32, I32 = np.float32, np.int32


@cuda.jit
def add_bias_and_clip(out, src, bias):
    column, row = cuda.grid(2)
    out[row, column] = min(max(src[row, column] + bias[column], F32(10)), F32(90))


@cuda.jit
def game_of_life(out, cells):
    x, y = cuda.grid(2)
    height, width = cells.shape
    alive = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            alive += cells[(y + dy) & (height - 1), (x + dx) & (width - 1)]
    out[y, x] = alive == 3 or (alive == 4 and cells[y, x] == 1)


@cuda.jit
def column_sums(out, src):
    column, total = cuda.grid(1), F32(0)
    for row in range(src.shape[0]):
        total += src[row, column]
    out[column] = total


@cuda.jit
def outer_product(out, left, right):
    column, row = cuda.grid(2)
    out[row, column] = left[row] * right[column]


@cuda.jit
def fields_apart(out, records):
    i = cuda.grid(1)
    for field in range(4):
        out[field, i] = records[i, field]


@cuda.jit
def count_by_votes(out, src):
    votes = cuda.popc(cuda.ballot_sync(0xFFFFFFFF, src[cuda.grid(1)] > 40))
    if cuda.laneid == 0:
        cuda.atomic.add(out, cuda.blockIdx.x % 64, votes)


@cuda.jit
def rank_in_block(out, src):
    keys, t = cuda.shared.array(128, I32), cuda.threadIdx.x
    keys[t] = src[cuda.grid(1)]
    cuda.syncthreads()
    rank = 0
    for other in range(cuda.blockDim.x):
        if keys[other] < keys[t]:
            rank += 1
    out[cuda.grid(1)] = rank


@cuda.jit
def distances(out, points):
    j, i = cuda.grid(2)
    total = F32(0)
    for axis in range(points.shape[0]):
        gap = points[axis, i] - points[axis, j]
        total += gap * gap
    out[i, j] = math.sqrt(total)


@cuda.jit
def smallest_factor(out, first):
    n, factor = first + 2 * cuda.grid(1), 3
    while factor * factor <= n and n % factor:
        factor += 2
    out[cuda.grid(1)] = factor


@cuda.jit
def diffuse_in_block(out, src, steps):
    heat, t = cuda.shared.array(256, I32), cuda.threadIdx.x
    heat[t] = src[cuda.grid(1)]
    for _ in range(steps):
        cuda.syncthreads()
        mean = (heat[(t + 255) & 255] + 2 * heat[t] + heat[(t + 1) & 255]) >> 2
        cuda.syncthreads()
        heat[t] = mean
    out[cuda.grid(1)] = heat[t]


@cuda.jit
def permute_rows(out, src, order):
    row = cuda.grid(1) // 16
    out[order[row], cuda.threadIdx.x % 16] = src[row, cuda.threadIdx.x % 16]


@cuda.jit
def walk_a_tree(out, limits, samples):
    i, node = cuda.grid(1), 1
    while node < limits.size:
        node = 2 * node + (samples[node & 7, i] > limits[node])
    out[i] = node


@cuda.jit
def double_in_size(out, src):
    x, y = cuda.grid(2)
    out[y, x] = (src[y // 2, x // 2] + src[y // 2, (x + 1) // 2]) * F32(0.5)


def case(kernel, grid, block, shape, dtype, *inputs):
    return kernel, grid, block, [np.zeros(shape, dtype), *inputs]


K = 1 << 10
CASES = {
    "add_bias_and_clip": lambda: case(
        add_bias_and_clip, (4, K), (256, 1), (K, K), F32, floats((K, K), 99), floats(K, 9)
    ),
    "game_of_life": lambda: case(
        game_of_life, (16, 64), (32, 8), (512, 512), np.uint8, ints((512, 512), 2, 0, np.uint8)
    ),
    "column_sums": lambda: case(column_sums, 16, 128, 2 * K, F32, floats((256, 2 * K), 99)),
    "outer_product": lambda: case(outer_product, (32, 128), (32, 8), (K, K), F32, floats(K, 99), floats(K, 99, 1)),
    "fields_apart": lambda: case(fields_apart, K, 256, (4, 256 * K), F32, floats((256 * K, 4), 99)),
    "count_by_votes": lambda: case(count_by_votes, 2 * K, 256, 64, I32, ints(512 * K, 99)),
    "rank_in_block": lambda: case(rank_in_block, 256, 128, 32 * K, I32, ints(32 * K, 1 << 20)),
    "distances": lambda: case(distances, (16, 16), (16, 16), (256, 256), F32, floats((16, 256), 99)),
    "smallest_factor": lambda: case(smallest_factor, 64, 128, 8 * K, I32, 100_001),
    "diffuse_in_block": lambda: case(diffuse_in_block, 64, 256, 16 * K, I32, ints(16 * K, 9999), 64),
    "permute_rows": lambda: case(
        permute_rows, 2 * K, 256, (32 * K, 16), F32, floats((32 * K, 16), 99), shuffled(32 * K)
    ),
    "walk_a_tree": lambda: case(walk_a_tree, 256, 256, 64 * K, I32, floats(4 * K, 99), floats((8, 64 * K), 99, 1)),
    "double_in_size": lambda: case(double_in_size, (32, 64), (32, 8), (512, K), F32, floats((256, 513), 99)),
    "c_scale_fours": lambda: case("scale_fours", 528, 256, 2 * K * K, F32, floats(2 * K * K, 99), I32(512 * K)),
    "c_dot": lambda: case("dot_by_shuffles", 264, 256, 16, F32, floats(K * K, 4), floats(K * K, 4, 1), I32(K * K)),
    "c_transpose": lambda: case("padded_transpose", (32, 32), (32, 8), K * K, F32, floats(K * K, 99), I32(K)),
    "c_product": lambda: case(
        "product_in_registers", (4, 4), 256, 64 * K, F32, floats(64 * K, 9), floats(64 * K, 9, 1), I32(256)
    ),
    "c_filter": lambda: case("filter_9_taps", 2 * K, 256, 512 * K, F32, floats(512 * K + 8, 99), floats(9, 9, 1)),
    "c_grey": lambda: case("grey_pixels", 4 * K, 256, K * K, np.uint8, ints(3 * K * K, 256, 0, np.uint8)),
    "c_collatz": lambda: case("collatz_steps", 64, 256, 16 * K, I32),
    "c_count_bytes": lambda: case("count_bytes", K, 256, 2 * K, I32, ints(256 * K, 256, 0, np.uint8)),
    "c_row_maxima": lambda: case("row_maxima", 512, 256, 512, F32, floats(K * K, 9999), I32(2 * K)),
    "c_running_sums": lambda: case("running_sums", 32, 128, 512 * K, F32, floats(512 * K, 9), I32(128), I32(4 * K)),
    "c_mix_bits": lambda: case("mix_bits", 132, 256, 33 * K, np.uint32, I32(128)),
    "c_look_up": lambda: case("look_up_twice", 512, 256, 128 * K, I32, shuffled(K * K), ints(128 * K, K * K, 1)),
    "c_polynomial": lambda: case("polynomial", 2 * K, 256, 512 * K, np.float64, floats(512 * K, 3)),
}
