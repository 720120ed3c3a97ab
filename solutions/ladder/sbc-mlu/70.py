"""70 points: each core copies its part of the image on to the chip, and then goes through it with a scalar loop."""

import numpy as np

from labkit import bang

IMAGE = 672 * 1280 * 3  # elements in one image
SHARE = IMAGE // 16  # each core's part of it: 315 KB, which fits in NRAM


@bang.kernel
def sbc(input, output, batch_num):
    tile = bang.nram(SHARE, np.float16)
    for image in range(batch_num):
        start = image * IMAGE + bang.taskId * SHARE
        bang.memcpy(tile, input[start:], SHARE * 2, bang.GDRAM2NRAM)  # copies count bytes, and a half has two
        for i in range(0, SHARE, 3):
            tile[i] -= 123.68
            tile[i + 1] -= 116.78
            tile[i + 2] -= 103.94
        bang.memcpy(output[start:], tile, SHARE * 2, bang.NRAM2GDRAM)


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
