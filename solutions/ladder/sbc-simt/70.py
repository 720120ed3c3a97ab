"""70 points: one fused pass. But the lanes of a warp go down a column, so each has a sector to itself."""

import numpy as np

import labkit
from labkit import cuda

RED, GREEN, BLUE = 123.68, 116.78, 103.94


@cuda.jit
def sbc(input, output):
    row, column, image = cuda.grid(3)
    if row < input.shape[1] and column < input.shape[2]:
        pixel, result = input[image, row, column], output[image, row, column]
        red, green, blue = pixel[0], pixel[1], pixel[2]
        result[0] = red - np.float16(RED)
        result[1] = green - np.float16(GREEN)
        result[2] = blue - np.float16(BLUE)


@labkit.host
def launch_sbc(input, output):
    batch, height, width, _ = input.shape
    blocks = ((height + 15) // 16, (width + 15) // 16, batch)
    sbc[blocks, (16, 16, 1)](input, output)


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
