"""80 points: one vector instruction subtracts the means from a whole tile, but a single core does all the work."""

import numpy as np

from labkit import bang

IMAGE = 672 * 1280 * 3  # elements in one image
MASK = 192  # the shortest run that is both whole pixels (3) and whole vectors (64)
TILE = IMAGE // 16  # 840 masks long, so every tile starts on a red value


@bang.kernel
def sbc(input, output, batch_num):
    means = bang.nram(MASK, np.float16)
    for i in range(0, MASK, 3):
        means[i] = 123.68
        means[i + 1] = 116.78
        means[i + 2] = 103.94

    # The images lie end to end, so the batch is just one long row of tiles.
    tile = bang.nram(TILE, np.float16)
    for start in range(0, batch_num * IMAGE, TILE):
        bang.memcpy(tile, input[start:], TILE * 2, bang.GDRAM2NRAM)
        bang.cycle_sub(tile, tile, means, TILE, MASK)
        bang.memcpy(output[start:], tile, TILE * 2, bang.NRAM2GDRAM)


@bang.host
def launch_sbc(input, output):
    sbc[bang.BLOCK, 1](input, output, input.shape[0])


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
