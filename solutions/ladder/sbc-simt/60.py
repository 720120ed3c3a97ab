"""60 points: right, but like the stock graph it makes three passes: split, subtract, concatenate."""

import numpy as np

import labkit
from labkit import cuda

RED, GREEN, BLUE = 123.68, 116.78, 103.94


@cuda.jit
def split(input, planes):
    row, column, image = cuda.grid(3)
    if row < input.shape[1] and column < input.shape[2]:
        pixel, parts = input[image, row, column], planes[:, image, row, column]
        for channel in range(3):
            parts[channel] = pixel[channel]


@cuda.jit
def sbc(planes):
    row, column, image = cuda.grid(3)
    if row < planes.shape[2] and column < planes.shape[3]:
        parts = planes[:, image, row, column]
        parts[0] -= np.float16(RED)
        parts[1] -= np.float16(GREEN)
        parts[2] -= np.float16(BLUE)


@cuda.jit
def concatenate(planes, output):
    row, column, image = cuda.grid(3)
    if row < output.shape[1] and column < output.shape[2]:
        parts, pixel = planes[:, image, row, column], output[image, row, column]
        for channel in range(3):
            pixel[channel] = parts[channel]


@labkit.host
def launch_sbc(input, output):
    batch, height, width, _ = input.shape
    planes = cuda.device_array((3, batch, height, width), np.float16)
    blocks = ((height + 15) // 16, (width + 15) // 16, batch)
    split[blocks, (16, 16, 1)](input, planes)
    sbc[blocks, (16, 16, 1)](planes)
    concatenate[blocks, (16, 16, 1)](planes, output)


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
