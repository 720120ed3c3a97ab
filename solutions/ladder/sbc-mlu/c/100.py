"""100 points, with the device code in BANG C."""

import labkit
from labkit import bang

sbc = labkit.load("sbc.mlu").sbc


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
