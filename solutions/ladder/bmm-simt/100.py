"""100 points: register blocking. A thread computes 4 x 4 results, so eight shared loads feed sixteen products."""

import numpy as np

import labkit
from labkit import cuda

SIDE = 16  # a block is SIDE x SIDE threads, and a tile is SIDE deep
PADDED = SIDE + 1
EACH = 4  # a thread computes EACH x EACH results, SIDE apart
TILE = SIDE * EACH


@cuda.jit(device=True)
def matrix_of(tensor, output):
    """Which of a tensor's matrices this block works on. A batch axis of length 1 is broadcast."""
    outer, inner = cuda.blockIdx.z // output.shape[1], cuda.blockIdx.z % output.shape[1]
    return min(outer, tensor.shape[0] - 1), min(inner, tensor.shape[1] - 1)


@cuda.jit
def transpose(source, target):
    matrix = matrix_of(target, target)
    column, row = cuda.grid(2)
    if row < target.shape[2] and column < target.shape[3]:
        target[matrix][row, column] = source[matrix][column, row]


@labkit.host
def transposed(tensor):
    """A copy with the last two axes swapped."""
    outer, inner, rows, columns = tensor.shape
    copy = cuda.device_array((outer, inner, columns, rows), np.float16)
    transpose[((rows + 15) // 16, (columns + 15) // 16, outer * inner), (16, 16)](tensor, copy)
    return copy


@cuda.jit(device=True)
def element(matrix, row, column):
    """Zero beyond the edges, which adds nothing to a sum."""
    if row < matrix.shape[0] and column < matrix.shape[1]:
        return matrix[row, column]
    return np.float16(0)


@cuda.jit
def bmm(left, right, output, adj_y):
    a_tile = cuda.shared.array((TILE, SIDE), np.float32)
    b_tile = cuda.shared.array((TILE, PADDED), np.float32)
    totals = cuda.local.array((EACH, EACH), np.float32)  # in registers, since every index is known when compiling
    loaded = cuda.local.array((2, EACH), np.float16)
    a, b, c = left[matrix_of(left, output)], right[matrix_of(right, output)], output[matrix_of(output, output)]
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    first_row, first_column = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    for i in range(EACH):
        for j in range(EACH):
            totals[i, j] = 0

    for start in range(0, a.shape[1], SIDE):
        for i in range(EACH):  # Start all the loads before using any, so that their waits overlap.
            loaded[0, i] = element(a, first_row + y + i * SIDE, start + x)
            if adj_y:
                loaded[1, i] = element(b, first_column + y + i * SIDE, start + x)
            else:
                loaded[1, i] = element(b, start + y, first_column + x + i * SIDE)
        for i in range(EACH):
            a_tile[y + i * SIDE, x] = loaded[0, i]
            if adj_y:
                b_tile[y + i * SIDE, x] = loaded[1, i]
            else:  # stored [k, n], and transposed on its way into the tile
                b_tile[x + i * SIDE, y] = loaded[1, i]
        cuda.syncthreads()
        for k in range(SIDE):
            for i in range(EACH):
                for j in range(EACH):
                    totals[i, j] += a_tile[y + i * SIDE, k] * b_tile[x + j * SIDE, k]
        cuda.syncthreads()

    for i in range(EACH):
        for j in range(EACH):
            row, column = first_row + y + i * SIDE, first_column + x + j * SIDE
            if row < c.shape[0] and column < c.shape[1]:
                c[row, column] = totals[i, j]


@labkit.host
def launch_bmm(left, right, output, adj_x, adj_y):
    if adj_x:
        left = transposed(left)
    outer, inner, m, n = output.shape
    blocks = ((n + TILE - 1) // TILE, (m + TILE - 1) // TILE, outer * inner)
    bmm[blocks, (SIDE, SIDE)](left, right, output, adj_y)


@labkit.host
def bmm_shape(left, right, adj_x, adj_y):
    m = left.shape[3] if adj_x else left.shape[2]
    n = right.shape[2] if adj_y else right.shape[3]
    return max(left.shape[0], right.shape[0]), max(left.shape[1], right.shape[1]), m, n


OPERATOR = {
    "name": "GPUBatchMatMulV2",
    "inputs": {"left": "float16", "right": "float16"},
    "outputs": {"output": "float16"},
    "attrs": {"adj_x": False, "adj_y": False},
    "shape": bmm_shape,
    "launch": launch_bmm,
}

GRAPH_EDIT = {
    "remove": ["${product}"],
    "add": [
        {
            "name": "gpu",
            "op": "GPUBatchMatMulV2",
            "inputs": ["${left}", "${right}"],
            "attrs": {"adj_x": "${adj_x}", "adj_y": "${adj_y}"},
        }
    ],
    "rewire": {"${product}": "gpu"},
}
