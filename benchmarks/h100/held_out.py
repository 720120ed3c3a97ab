"""Everyday kernels whose errors led to version 2 of the timing model. Their times are in held_out.json.

The source is plain numba.cuda. Each entry of CASES builds (kernel, grid, block, args), and args[0] is the output.
Results are exact, apart from the cases in ROUNDED, whose last bits depend on the compiler and its library.
"""

import math

import numpy as np
from inputs import floats, ints, shuffled
from numba import cuda

ALL_LANES = 0xFFFFFFFF
ROUNDED = ("softmax_rows", "layer_norm", "n_body", "gelu")


@cuda.jit
def saxpy(out, x, y, factor):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = factor * x[i] + y[i]


@cuda.jit
def stencil_5_point(out, src):
    x, y = cuda.grid(2)
    if 0 < x < src.shape[1] - 1 and 0 < y < src.shape[0] - 1:
        out[y, x] = src[y - 1, x] + src[y + 1, x] + src[y, x - 1] + src[y, x + 1] - np.float32(4) * src[y, x]


@cuda.jit
def stencil_7_point(out, src):
    """Each thread marches along z, with three planes' values in registers."""
    x, y = cuda.grid(2)
    if 0 < x < src.shape[2] - 1 and 0 < y < src.shape[1] - 1:
        below, here = src[0, y, x], src[1, y, x]
        for z in range(1, src.shape[0] - 1):
            above = src[z + 1, y, x]
            around = src[z, y - 1, x] + src[z, y + 1, x] + src[z, y, x - 1] + src[z, y, x + 1]
            out[z, y, x] = below + above + around - np.float32(6) * here
            below, here = here, above


@cuda.jit
def convolve_5x5(out, src, weights):
    tile = cuda.shared.array((20, 20), np.float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * 16, cuda.blockIdx.y * 16
    for row in range(ty, 20, 16):
        for column in range(tx, 20, 16):
            tile[row, column] = src[top + row, left + column]
    cuda.syncthreads()
    total = np.float32(0)
    for i in range(5):
        for j in range(5):
            total += tile[ty + i, tx + j] * weights[i, j]
    out[top + ty, left + tx] = total


@cuda.jit
def max_pool(out, src):
    x, y, channel = cuda.grid(3)
    upper = max(src[channel, 2 * y, 2 * x], src[channel, 2 * y, 2 * x + 1])
    lower = max(src[channel, 2 * y + 1, 2 * x], src[channel, 2 * y + 1, 2 * x + 1])
    out[channel, y, x] = max(upper, lower)


@cuda.jit
def scan_blocks(out, src):
    sums = cuda.shared.array(512, np.int32)
    t = cuda.threadIdx.x
    sums[t] = src[cuda.grid(1)]
    cuda.syncthreads()
    step = 1
    while step < 512:
        earlier = sums[t - step] if t >= step else 0
        cuda.syncthreads()
        sums[t] += earlier
        cuda.syncthreads()
        step *= 2
    out[cuda.grid(1)] = sums[t]


@cuda.jit(device=True)
def warp_sum(value):
    step = 16
    while step > 0:
        value += cuda.shfl_xor_sync(ALL_LANES, value, step)
        step >>= 1
    return value


@cuda.jit
def gemv_by_thread(out, matrix, vector):
    row = cuda.grid(1)
    total = np.float32(0)
    for k in range(vector.size):
        total += matrix[row, k] * vector[k]
    out[row] = total


@cuda.jit
def gemv_by_warp(out, matrix, vector):
    row = cuda.grid(1) // 32
    total = np.float32(0)
    for k in range(cuda.laneid, vector.size, 32):
        total += matrix[row, k] * vector[k]
    total = warp_sum(total)
    if cuda.laneid == 0:
        out[row] = total


@cuda.jit
def softmax_rows(out, src):
    row, lane = cuda.grid(1) // 32, cuda.laneid
    largest = src[row, lane]
    for k in range(lane, src.shape[1], 32):
        largest = max(largest, src[row, k])
    step = 16
    while step > 0:
        largest = max(largest, cuda.shfl_xor_sync(ALL_LANES, largest, step))
        step >>= 1
    total = np.float32(0)
    for k in range(lane, src.shape[1], 32):
        total += math.exp(src[row, k] - largest)
    total = warp_sum(total)
    for k in range(lane, src.shape[1], 32):
        out[row, k] = math.exp(src[row, k] - largest) / total


@cuda.jit
def layer_norm(out, src, gain):
    partial_sums = cuda.shared.array((2, 4), np.float32)
    row, t, width = cuda.blockIdx.x, cuda.threadIdx.x, src.shape[1]
    total = squares = np.float32(0)
    for k in range(t, width, 128):
        total += src[row, k]
        squares += src[row, k] * src[row, k]
    total, squares = warp_sum(total), warp_sum(squares)
    if cuda.laneid == 0:
        partial_sums[0, t // 32] = total
        partial_sums[1, t // 32] = squares
    cuda.syncthreads()
    total = squares = np.float32(0)
    for warp in range(4):
        total += partial_sums[0, warp]
        squares += partial_sums[1, warp]
    mean = total / np.float32(width)
    scale = np.float32(1) / math.sqrt(squares / np.float32(width) - mean * mean)
    for k in range(t, width, 128):
        out[row, k] = (src[row, k] - mean) * scale * gain[k]


@cuda.jit
def gelu(out, src):
    """With Python's literals, as people write it, so most of it is float64."""
    i = cuda.grid(1)
    x = src[i] * 0.125 - 2
    out[i] = 0.5 * x * (1 + math.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


@cuda.jit
def bitonic_step(out, span, distance):
    i = cuda.grid(1)
    partner = i ^ distance
    if partner > i:
        mine, theirs = out[i], out[partner]
        if (mine > theirs) == (i & span == 0):
            out[i], out[partner] = theirs, mine


@cuda.jit
def bitonic_sort_blocks(out, src):
    keys = cuda.shared.array(512, np.int32)
    t = cuda.threadIdx.x
    keys[t] = src[cuda.grid(1)]
    cuda.syncthreads()
    span = 2
    while span <= 512:
        distance = span >> 1
        while distance > 0:
            partner = t ^ distance
            if partner > t:
                mine, theirs = keys[t], keys[partner]
                if (mine > theirs) == (t & span == 0):
                    keys[t], keys[partner] = theirs, mine
            cuda.syncthreads()
            distance >>= 1
        span <<= 1
    out[cuda.grid(1)] = keys[t]


@cuda.jit
def mandelbrot(out, most_steps):
    """In fixed point with 20 binary places, which is exact."""
    x, y = cuda.grid(2)
    c_real, c_imaginary = (x << 13) - (2 << 20), (y << 13) - (1 << 20)
    real = imaginary = steps = 0
    while steps < most_steps and real * real + imaginary * imaginary < 4 << 40:
        real, imaginary = ((real * real - imaginary * imaginary) >> 20) + c_real, (real * imaginary >> 19) + c_imaginary
        steps += 1
    out[y, x] = steps


@cuda.jit
def n_body(out, places):
    tile = cuda.shared.array((3, 128), np.float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    x, y, z = places[0, i], places[1, i], places[2, i]
    ax = ay = az = np.float32(0)
    for start in range(0, places.shape[1], 128):
        for axis in range(3):
            tile[axis, t] = places[axis, start + t]
        cuda.syncthreads()
        for j in range(128):
            dx, dy, dz = tile[0, j] - x, tile[1, j] - y, tile[2, j] - z
            squared = dx * dx + dy * dy + dz * dz + np.float32(1)
            pull = np.float32(1) / (squared * math.sqrt(squared))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        cuda.syncthreads()
    out[0, i], out[1, i], out[2, i] = ax, ay, az


@cuda.jit
def spmv_csr(out, starts, columns, values, vector):
    row = cuda.grid(1)
    total = np.float32(0)
    for at in range(starts[row], starts[row + 1]):
        total += values[at] * vector[columns[at]]
    out[row] = total


def spmv_case(rows=1 << 15):
    starts = np.concatenate([[0], np.cumsum(ints(rows, 24) + 1)]).astype(np.int32)
    count = int(starts[-1])
    matrix = [starts, ints(count, rows, 1), floats(count, 8, 2)]
    return spmv_csr, rows // 128, 128, [np.zeros(rows, np.float32), *matrix, floats(rows, 8, 3)]


@cuda.jit
def binary_search(out, table, keys):
    i = cuda.grid(1)
    key, low, high = keys[i], 0, table.size
    while low < high:
        middle = (low + high) // 2
        if table[middle] < key:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@cuda.jit
def embedding_rows(out, table, tokens):
    token = tokens[cuda.blockIdx.x]
    for k in range(cuda.threadIdx.x, table.shape[1], cuda.blockDim.x):
        out[cuda.blockIdx.x, k] = table[token, k]


@cuda.jit
def nearest_centre(out, points, centres):
    i = cuda.grid(1)
    least, nearest = np.float32(1e30), 0
    for centre in range(centres.shape[0]):
        distance = np.float32(0)
        for axis in range(centres.shape[1]):
            gap = points[axis, i] - centres[centre, axis]
            distance += gap * gap
        if distance < least:
            least, nearest = distance, centre
    out[i] = nearest


@cuda.jit
def histogram_in_shared(out, src):
    counts = cuda.shared.array(256, np.int32)
    t = cuda.threadIdx.x
    counts[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), src.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, src[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(out, t, counts[t])


@cuda.jit
def greatest_divisor(out, first, second):
    i = cuda.grid(1)
    a, b = np.int64(first[i]), np.int64(second[i])
    while b != 0:
        a, b = b, a % b
    out[i] = a


@cuda.jit
def cheapest_path(out, costs):
    """One block sweeps down a grid, a row at a time."""
    totals = cuda.shared.array(256, np.int32)
    t = cuda.threadIdx.x
    totals[t] = costs[0, t]
    for row in range(1, costs.shape[0]):
        cuda.syncthreads()
        cheapest = min(totals[max(t - 1, 0)], totals[t], totals[min(t + 1, 255)])
        cuda.syncthreads()
        totals[t] = cheapest + costs[row, t]
    out[t] = totals[t]


@cuda.jit
def sort_in_local(out, src):
    keys = cuda.local.array(16, np.int32)
    i = cuda.grid(1)
    for count in range(src.shape[0]):
        key, at = src[count, i], count
        while at > 0 and keys[at - 1] > key:
            keys[at] = keys[at - 1]
            at -= 1
        keys[at] = key
    for at in range(src.shape[0]):
        out[at, i] = keys[at]


def case(kernel, grid, block, shape, dtype, *inputs):
    return kernel, grid, block, [np.zeros(shape, dtype), *inputs]


F32, I32 = np.float32, np.int32
CASES = {
    "saxpy": lambda: case(saxpy, 1056, 256, 1 << 21, F32, floats(1 << 21, 99), floats(1 << 21, 99, 1), F32(3)),
    "stencil_5_point": lambda: case(stencil_5_point, (32, 96), (32, 8), (768, 1024), F32, floats((768, 1024), 99)),
    "stencil_7_point": lambda: case(stencil_7_point, (4, 32), (32, 4), (48, 128, 128), F32, floats((48, 128, 128), 9)),
    "convolve_5x5": lambda: case(
        convolve_5x5, (32, 32), (16, 16), (512, 512), F32, floats((516, 516), 99), floats((5, 5), 9, 1)
    ),
    "max_pool": lambda: case(max_pool, (4, 16, 32), (32, 8, 1), (32, 128, 128), F32, floats((32, 256, 256), 999)),
    "scan_blocks": lambda: case(scan_blocks, 1024, 512, 1 << 19, I32, ints(1 << 19, 99)),
    "gemv_by_thread": lambda: case(gemv_by_thread, 16, 128, 2048, F32, floats((2048, 512), 8), floats(512, 8, 1)),
    "gemv_by_warp": lambda: case(gemv_by_warp, 512, 256, 4096, F32, floats((4096, 768), 8), floats(768, 8, 1)),
    "softmax_rows": lambda: case(softmax_rows, 512, 128, (2048, 384), F32, floats((2048, 384), 12)),
    "layer_norm": lambda: case(layer_norm, 1024, 128, (1024, 768), F32, floats((1024, 768), 16), floats(768, 4, 1)),
    "gelu": lambda: case(gelu, 3072, 256, 3 << 18, F32, floats(3 << 18, 40)),
    "bitonic_step": lambda: (bitonic_step, 4096, 256, [ints(1 << 20, 1 << 30), 1024, 8]),
    "bitonic_sort_blocks": lambda: case(bitonic_sort_blocks, 128, 512, 1 << 16, I32, ints(1 << 16, 1 << 30)),
    "mandelbrot": lambda: case(mandelbrot, (24, 16), (16, 16), (256, 384), I32, 96),
    "n_body": lambda: case(n_body, 8, 128, (3, 1024), F32, floats((3, 1024), 64)),
    "spmv_csr": spmv_case,
    "binary_search": lambda: case(
        binary_search, 256, 256, 1 << 16, I32, np.sort(ints(1 << 20, 1 << 30)), ints(1 << 16, 1 << 30, 1)
    ),
    "embedding_rows": lambda: case(
        embedding_rows, 2048, 128, (2048, 768), F32, floats((4096, 768), 99), shuffled(4096)[:2048]
    ),
    "nearest_centre": lambda: case(
        nearest_centre, 128, 128, 1 << 14, I32, floats((8, 1 << 14), 99), floats((24, 8), 99, 1)
    ),
    "histogram_in_shared": lambda: case(histogram_in_shared, 264, 256, 256, I32, ints(1 << 21, 256, dtype=np.uint8)),
    "greatest_divisor": lambda: case(
        greatest_divisor, 256, 256, 1 << 16, I32, ints(1 << 16, 1 << 30), ints(1 << 16, 1 << 30, 1)
    ),
    "cheapest_path": lambda: case(cheapest_path, 1, 256, 256, I32, ints((200, 256), 10)),
    "sort_in_local": lambda: case(sort_in_local, 128, 128, (16, 1 << 14), I32, ints((16, 1 << 14), 1000)),
}
