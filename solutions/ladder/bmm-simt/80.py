"""80 points: a block loads tiles into shared memory and reuses them. But a tile's column lies in two banks."""

import numpy as np

import labkit
from labkit import cuda

TILE = 16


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
        return np.float32(matrix[row, column])
    return np.float32(0)


@cuda.jit
def bmm(left, right, output):
    a_tile = cuda.shared.array((TILE, TILE), np.float32)
    b_tile = cuda.shared.array((TILE, TILE), np.float32)
    a, b, c = left[matrix_of(left, output)], right[matrix_of(right, output)], output[matrix_of(output, output)]
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    first_row, first_column = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    total = np.float32(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = element(a, first_row + y, start + x)
        b_tile[y, x] = element(b, first_column + y, start + x)
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[x, k]
        cuda.syncthreads()
    if first_row + y < c.shape[0] and first_column + x < c.shape[1]:
        c[first_row + y, first_column + x] = total


@labkit.host
def launch_bmm(left, right, output, adj_x, adj_y):
    if adj_x:
        left = transposed(left)
    if not adj_y:
        right = transposed(right)  # the kernel takes it as [n, k]
    outer, inner, m, n = output.shape
    blocks = ((n + TILE - 1) // TILE, (m + TILE - 1) // TILE, outer * inner)
    bmm[blocks, (TILE, TILE)](left, right, output)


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
