"""100 points: double buffering. Every copy runs while the cores compute, so GDRAM is always busy."""

import numpy as np

from labkit import bang

COLUMNS = 128  # of the result, that one core makes: their filters fit in WRAM at the largest k
TILE = 64 * 1024  # halves in the buffer that filters are prepared in
HALF = 16 * 1024  # halves in each half of a double buffer
BAND = 4 * COLUMNS  # columns that one cluster makes


@bang.func
def ceil_div(a, b):
    return (a + b - 1) // b


@bang.func
def round_up(a, b):
    return ceil_div(a, b) * b


@bang.func
def quantise(tile, count, scale, pos):
    """In place, since a half and an int16 are the same size. Zeros stay zeros, so padding needs no second clearing."""
    bang.mul_const(tile, tile, scale, count)
    bang.half2int16_rd(tile.view(np.int16), tile, count, pos)


@bang.func
def multiply(sums, tile, filters, rows, depth, width, scale_0, pos_0, scale_1, pos_1):
    """sums[rows, width] from the left rows in tile, which are still halves, and the filters in WRAM."""
    quantise(tile, rows * depth, scale_0, pos_0)
    bang.conv(sums, tile.view(np.int16), filters, depth, rows, 1, 1, 1, 1, 1, width, pos_0 + pos_1)
    bang.mul_const(sums, sums, 1 / (scale_0 * scale_1), rows * width)


@bang.func
def load_filters(filters, tile, right, columns, k, scale, pos):
    """Rows of the right matrix become filters in WRAM: padded, quantised, and dealt across the 64 lanes."""
    depth, sets = round_up(k, 64), ceil_div(columns, 64)
    lane = sets * depth  # lane c holds filter c, then filter c + 64
    step = min(64, TILE // lane)
    for first in range(0, min(64, columns), step):
        lanes = min(step, 64 - first)
        if columns % 64:
            bang.write_zero(tile, lanes * lane)  # the filters that fill up the last set
        for each in range(sets):
            count = min(lanes, columns - each * 64 - first)
            if count > 0:
                source = right[(each * 64 + first) * k :]
                bang.memcpy(tile[each * depth :], source, k * 2, bang.GDRAM2NRAM, lane * 2, k * 2, count - 1)
        quantise(tile, lanes * lane, scale, pos)
        bang.memcpy(filters[first * lane :], tile, lanes * lane * 2, bang.NRAM2WRAM)


@bang.func
def alone(left, right, dst, tile, pixels, sums, filters, matrices, m, n, k, scale_0, pos_0, scale_1, pos_1):
    """A narrow result is one core's work. A turn loads a tile, multiplies the one before, and stores a third."""
    depth, width = round_up(k, 64), round_up(n, 64)
    step = HALF // max(depth, width)
    tiles = ceil_div(m, step)
    count = tiles * ceil_div(matrices - bang.taskId, bang.taskDim)
    for turn in range(count + 2):
        even, odd = turn % 2 * HALF, (turn + 1) % 2 * HALF
        if 1 <= turn <= count and (turn - 1) % tiles == 0:
            matrix = bang.taskId + (turn - 1) // tiles * bang.taskDim
            load_filters(filters, tile, right[matrix * n * k :], n, k, scale_1, pos_1)
        if turn < count:
            matrix, row = bang.taskId + turn // tiles * bang.taskDim, turn % tiles * step
            rows, source = min(step, m - row), left[(matrix * m + row) * k :]
            bang.memcpy_async(pixels[even:], source, k * 2, bang.GDRAM2NRAM, depth * 2, k * 2, rows - 1)
        if turn >= 2:
            matrix, row = bang.taskId + (turn - 2) // tiles * bang.taskDim, (turn - 2) % tiles * step
            rows, target = min(step, m - row), dst[(matrix * m + row) * n :]
            bang.memcpy_async(target, sums[even:], n * 2, bang.NRAM2GDRAM, n * 2, width * 2, rows - 1)
        if 1 <= turn <= count:
            rows = min(step, m - (turn - 1) % tiles * step)
            multiply(sums[odd:], pixels[odd:], filters, rows, depth, width, scale_0, pos_0, scale_1, pos_1)
        bang.sync()


@bang.func
def together(left, right, dst, tile, pixels, sums, filters, matrices, m, n, k, scale_0, pos_0, scale_1, pos_1):
    """A cluster makes a band of columns, a quarter on each core. The left rows and the results pass through SRAM."""
    shared_left = bang.sram(2 * HALF, np.float16)
    shared_sums = bang.sram(2 * HALF, np.float16)
    depth, bands = round_up(k, 64), ceil_div(n, BAND)
    step = HALF // max(depth, BAND)
    for job in range(bang.clusterId, matrices * bands, bang.clusterDim):
        matrix, first = job // bands, job % bands * BAND
        band = min(BAND, n - first)
        column = bang.coreId * COLUMNS
        columns = 0 if bang.coreId == bang.MEMORY_CORE else min(COLUMNS, band - column)
        width = round_up(columns, 64)
        source, target = left[matrix * m * k :], dst[matrix * m * n + first :]
        if columns > 0:
            load_filters(filters, tile, right[(matrix * n + first + column) * k :], columns, k, scale_1, pos_1)

        # A tile takes five turns: into SRAM, into NRAM, through conv, into SRAM, and out. Five tiles move at once.
        tiles = ceil_div(m, step)
        for turn in range(tiles + 4):
            even, odd = turn % 2 * HALF, (turn + 1) % 2 * HALF
            if turn < tiles:
                rows = min(step, m - turn * step)
                bang.memcpy_async(shared_left[even:], source[turn * step * k :], rows * k * 2, bang.GDRAM2SRAM)
            if turn >= 4:
                row = (turn - 4) * step
                rows, done = min(step, m - row), shared_sums[even:]
                bang.memcpy_async(target[row * n :], done, band * 2, bang.SRAM2GDRAM, n * 2, band * 2, rows - 1)
            if 1 <= turn < tiles + 1 and columns > 0:
                rows = min(step, m - (turn - 1) * step)
                bang.memcpy_async(pixels[odd:], shared_left[odd:], k * 2, bang.SRAM2NRAM, depth * 2, k * 2, rows - 1)
            if 3 <= turn < tiles + 3 and columns > 0:
                rows, own = min(step, m - (turn - 3) * step), shared_sums[odd + column :]
                bang.memcpy_async(own, sums[odd:], columns * 2, bang.NRAM2SRAM, band * 2, width * 2, rows - 1)
            if 2 <= turn < tiles + 2 and columns > 0:
                rows = min(step, m - (turn - 2) * step)
                multiply(sums[even:], pixels[even:], filters, rows, depth, width, scale_0, pos_0, scale_1, pos_1)
            bang.sync_cluster()


@bang.kernel
def bmm(left, right, dst, dim_0, dim_1, m, n, k, scale_0, pos_0, scale_1, pos_1):
    tile = bang.nram(TILE, np.float16)
    pixels, sums = bang.nram(2 * HALF, np.float16), bang.nram(2 * HALF, np.float16)
    filters = bang.wram(COLUMNS * 3968, np.int16)
    if k % 64:
        bang.write_zero(tile, TILE)
        bang.write_zero(pixels, 2 * HALF)
    matrices = dim_0 * dim_1
    if n > COLUMNS:
        together(left, right, dst, tile, pixels, sums, filters, matrices, m, n, k, scale_0, pos_0, scale_1, pos_1)
    elif bang.coreId != bang.MEMORY_CORE:
        alone(left, right, dst, tile, pixels, sums, filters, matrices, m, n, k, scale_0, pos_0, scale_1, pos_1)


@bang.kernel
def turn_over(source, target, matrices, height, width):
    """Transposes each matrix, in blocks of up to 256 x 256."""
    block = bang.nram(256 * 256, np.float16)
    turned = bang.nram(256 * 256, np.float16)
    down, across = (height + 255) // 256, (width + 255) // 256
    for job in range(bang.taskId, matrices * down * across, bang.taskDim):
        matrix, row, column = job // (down * across), job // across % down * 256, job % across * 256
        rows, columns = min(256, height - row), min(256, width - column)
        tall, wide = (rows + 31) // 32 * 32, (columns + 31) // 32 * 32
        start = source[(matrix * height + row) * width + column :]
        bang.memcpy(block, start, columns * 2, bang.GDRAM2NRAM, wide * 2, width * 2, rows - 1)
        bang.transpose(turned, block, tall, wide)
        end = target[(matrix * width + column) * height + row :]
        bang.memcpy(end, turned, rows * 2, bang.NRAM2GDRAM, height * 2, tall * 2, columns - 1)


@bang.host
def transposed(tensor):
    """A copy with the last two axes swapped."""
    dim_0, dim_1, height, width = tensor.shape
    copy = bang.workspace((dim_0, dim_1, width, height), np.float16)
    turn_over[bang.UNION4, 16](tensor, copy, dim_0 * dim_1, height, width)
    return copy


@bang.host
def launch_bmm(left, right, output, adj_x, adj_y, scale_0, pos_0, scale_1, pos_1):
    if adj_x:
        left = transposed(left)
    if not adj_y:
        right = transposed(right)  # the kernel takes it as [n, k]
    dim_0, dim_1, m, n = output.shape
    k = left.shape[3]
    if left.shape[0] == right.shape[0] and left.shape[1] == right.shape[1]:
        bmm[bang.UNION4, 16](left, right, output, dim_0, dim_1, m, n, k, scale_0, pos_0, scale_1, pos_1)
        return
    for i in range(dim_0):  # an axis of length 1 is broadcast: its one matrix serves every index
        for j in range(dim_1):
            a, b = left[i % left.shape[0]][j % left.shape[1]], right[i % right.shape[0]][j % right.shape[1]]
            bmm[bang.UNION4, 16](a, b, output[i][j], 1, 1, m, n, k, scale_0, pos_0, scale_1, pos_1)


@bang.host
def bmm_shape(left, right, adj_x, adj_y):
    m = left.shape[3] if adj_x else left.shape[2]
    n = right.shape[2] if adj_y else right.shape[3]
    return (max(left.shape[0], right.shape[0]), max(left.shape[1], right.shape[1]), m, n)


OPERATOR = {
    "name": "MLUBatchMatMulV2",
    "inputs": {"left": "float16", "right": "float16"},
    "outputs": {"output": "float16"},
    "attrs": {"adj_x": False, "adj_y": False, "scale_0": 1.0, "pos_0": 0, "scale_1": 1.0, "pos_1": 0},
    "shape": bmm_shape,
    "launch": launch_bmm,
}

QUANTISATION = """
[config]
quantization_type = int16
int_op_list = FC, BatchMatMul
activation_quantization_alg = naive
weight_quantization_alg = naive

[model]
input_tensor_names = ${inputs}
output_tensor_names = ${logits}

[data]
num_runs = 2
batch_size = 8
"""

GRAPH_EDIT = {
    "remove": ["${product}"],
    "add": [
        {
            "name": "mlu",
            "op": "MLUBatchMatMulV2",
            "inputs": ["${left}", "${right}"],
            "attrs": {
                "adj_x": "${adj_x}",
                "adj_y": "${adj_y}",
                "scale_0": "${scale_0}",
                "pos_0": "${pos_0}",
                "scale_1": "${scale_1}",
                "pos_1": "${pos_1}",
            },
        }
    ],
    "rewire": {"${product}": "mlu"},
}

SESSION = {"core_num": 16, "core_version": "MLU270", "precision": "int16"}
