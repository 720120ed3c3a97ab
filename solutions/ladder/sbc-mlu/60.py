"""60 points: a correct kernel on all 16 cores, which fetches every element from GDRAM by itself."""

import numpy as np

from labkit import bang

IMAGE = 672 * 1280 * 3  # elements in one image
SHARE = IMAGE // 16  # each core's part of it: 161,280 elements, a whole number of pixels


@bang.kernel
def sbc(input, output, batch_num):
    # Storing single elements to GDRAM took over 30 ms, so the results are gathered here and sent in one copy.
    results = bang.nram(SHARE, np.float16)
    for image in range(batch_num):
        start = image * IMAGE + bang.taskId * SHARE
        for i in range(0, SHARE, 3):  # one pixel at a time: red, green, blue
            results[i] = input[start + i] - 123.68
            results[i + 1] = input[start + i + 1] - 116.78
            results[i + 2] = input[start + i + 2] - 103.94
        bang.memcpy(output[start:], results, SHARE * 2, bang.NRAM2GDRAM)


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
