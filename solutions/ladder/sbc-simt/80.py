"""80 points: neighbouring lanes take neighbouring elements. But every warp takes all three branches."""

import numpy as np

import labkit
from labkit import cuda

RED, GREEN, BLUE = 123.68, 116.78, 103.94


@cuda.jit
def sbc(input, output):
    i = cuda.grid(1)
    if i < input.size:
        channel = i % 3
        if channel == 0:
            output[i] = input[i] - np.float16(RED)
        elif channel == 1:
            output[i] = input[i] - np.float16(GREEN)
        else:
            output[i] = input[i] - np.float16(BLUE)


@labkit.host
def launch_sbc(input, output):
    sbc[(input.size + 255) // 256, 256](input.ravel(), output.ravel())


@labkit.host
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

GRAPH_EDIT = {
    "remove": ["${split}", "${subs}", "${concat}"],
    "add": [{"name": "sbc", "op": "SBC", "inputs": ["${input}"]}],
    "rewire": {"${concat}": "sbc"},
}
