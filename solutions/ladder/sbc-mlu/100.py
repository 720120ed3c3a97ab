"""100 points: double buffering. While a core computes on one tile, its copies of the others keep GDRAM busy."""

import numpy as np

from labkit import bang

IMAGE = 672 * 1280 * 3  # elements in one image
MASK = 192  # the shortest run that is both whole pixels (3) and whole vectors (64)
TILE = IMAGE // 32  # two tiles of every image for each of 16 cores; 420 masks long


@bang.kernel
def sbc(input, output, batch_num):
    means = bang.nram(MASK, np.float16)
    tiles = bang.nram(2 * TILE, np.float16)  # two halves that take turns
    first = bang.taskId * TILE
    stride = bang.taskDim * TILE
    rounds = batch_num * IMAGE // stride

    # Filling the mask takes thousands of cycles, so do it while the first tile is on its way.
    bang.memcpy_async(tiles, input[first:], TILE * 2, bang.GDRAM2NRAM)
    for i in range(0, MASK, 3):
        means[i] = 123.68
        means[i + 1] = 116.78
        means[i + 2] = 103.94
    bang.sync()

    for turn in range(rounds):
        start = first + turn * stride
        current = tiles[turn % 2 * TILE :]
        other = tiles[(turn + 1) % 2 * TILE :]
        # The IO stream keeps its order, so the other half is stored before it is loaded again.
        if turn > 0:
            bang.memcpy_async(output[start - stride :], other, TILE * 2, bang.NRAM2GDRAM)
        if turn + 1 < rounds:
            bang.memcpy_async(other, input[start + stride :], TILE * 2, bang.GDRAM2NRAM)
        bang.cycle_sub(current, current, means, TILE, MASK)
        bang.sync()

    last = rounds - 1
    bang.memcpy(output[first + last * stride :], tiles[last % 2 * TILE :], TILE * 2, bang.NRAM2GDRAM)


@bang.host
def launch_sbc(input, output):
    sbc[bang.UNION4, 16](input, output, input.shape[0])


@bang.host
def sbc_shape(input):
    return input.shape


OPERATOR = {
    "name": "SBC",
    "inputs": {"input": "float16"},
    "outputs": {"output": "float16"},
    "attrs": {},
    "shape": sbc_shape,
    "launch": launch_sbc,
}

QUANTISATION = """
[preprocess]
; The graph subtracts the means itself, so the pictures go in as they are.
mean = 0, 0, 0
std = 1.0
color_mode = rgb
crop = ${height}, ${width}
calibration = default_preprocess_cali

[config]
activation_quantization_alg = naive
weight_quantization_alg = naive
quantization_type = int8
int_op_list = Conv
channel_quantization = True
use_convfirst = False
device_mode = clean

[model]
input_tensor_names = ${input}
output_tensor_names = ${heads}
"""

GRAPH_EDIT = {
    "remove": ["${split}", "${subs}", "${concat}"],
    "add": [{"name": "sbc", "op": "SBC", "inputs": ["${input}"]}],
    "rewire": {"${concat}": "sbc"},
}

SESSION = {"core_num": 16, "core_version": "MLU270", "precision": "int8"}
