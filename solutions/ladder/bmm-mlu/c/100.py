"""100 points, with the device code in BANG C."""

import numpy as np

import labkit
from labkit import bang

KERNELS = labkit.load("bmm.mlu")
bmm, turn_over = KERNELS.bmm, KERNELS.turn_over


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
