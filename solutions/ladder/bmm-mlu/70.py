"""70 points: all the cores. The blocks of 64 x 64 are dealt out to the tasks."""

import numpy as np

from labkit import bang

BLOCK = 64  # rows and columns of the result that are made at a time
TILE = 64 * 3968  # halves: a block's rows at the largest k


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


@bang.kernel
def bmm(left, right, dst, dim_0, dim_1, m, n, k, scale_0, pos_0, scale_1, pos_1):
    tile = bang.nram(TILE, np.float16)
    sums = bang.nram(BLOCK * BLOCK, np.float16)
    filters = bang.wram(TILE, np.int16)
    depth = round_up(k, 64)
    down, across = ceil_div(m, BLOCK), ceil_div(n, BLOCK)
    bang.write_zero(tile, BLOCK * depth)

    for job in range(bang.taskId, dim_0 * dim_1 * down * across, bang.taskDim):
        matrix, row, column = job // (down * across), job // across % down * BLOCK, job % across * BLOCK
        rows, columns = min(BLOCK, m - row), min(BLOCK, n - column)
        bang.memcpy(tile, right[(matrix * n + column) * k :], k * 2, bang.GDRAM2NRAM, depth * 2, k * 2, columns - 1)
        quantise(tile, columns * depth, scale_1, pos_1)
        bang.memcpy(filters, tile, columns * depth * 2, bang.NRAM2WRAM)  # with 64 filters, the layout is the plain one

        bang.memcpy(tile, left[(matrix * m + row) * k :], k * 2, bang.GDRAM2NRAM, depth * 2, k * 2, rows - 1)
        multiply(sums, tile, filters, rows, depth, BLOCK, scale_0, pos_0, scale_1, pos_1)
        target = dst[(matrix * m + row) * n + column :]
        bang.memcpy(target, sums, columns * 2, bang.NRAM2GDRAM, n * 2, BLOCK * 2, rows - 1)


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
