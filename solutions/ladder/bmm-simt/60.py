"""60 points: a thread for each result. But the lanes of a warp read 32 different rows of the right matrix."""

import numpy as np

import labkit
from labkit import cuda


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


@cuda.jit
def bmm(left, right, output):
    a, b, c = left[matrix_of(left, output)], right[matrix_of(right, output)], output[matrix_of(output, output)]
    column, row = cuda.grid(2)
    if row < c.shape[0] and column < c.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += np.float32(a[row, k]) * np.float32(b[column, k])
        c[row, column] = total


@labkit.host
def launch_bmm(left, right, output, adj_x, adj_y):
    if adj_x:
        left = transposed(left)
    if not adj_y:
        right = transposed(right)  # the kernel takes it as [n, k]
    outer, inner, m, n = output.shape
    blocks = ((n + 31) // 32, (m + 7) // 8, outer * inner)
    bmm[blocks, (32, 8)](left, right, output)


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
