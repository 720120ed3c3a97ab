"""100 points: more work for each thread. It finds its mean once, and keeps four loads in flight."""

import numpy as np

import labkit
from labkit import cuda

MEANS = np.array([123.68, 116.78, 103.94], np.float16)  # red, green, blue
THREADS = 192  # whole warps and whole pixels, so a thread that steps by the grid's size keeps its channel
PER_THREAD = 16


@cuda.jit
def sbc(input, output):
    means = cuda.const.array_like(MEANS)
    i, step = cuda.grid(1), cuda.gridsize(1)
    mean = means[i % 3]
    while i + 3 * step < input.size:
        # A warp waits only when it needs a loaded value, so load all four before using any.
        a, b, c, d = input[i], input[i + step], input[i + 2 * step], input[i + 3 * step]
        output[i] = a - mean
        output[i + step] = b - mean
        output[i + 2 * step] = c - mean
        output[i + 3 * step] = d - mean
        i += 4 * step
    while i < input.size:
        output[i] = input[i] - mean
        i += step


@labkit.host
def launch_sbc(input, output):
    per_block = THREADS * PER_THREAD
    sbc[(input.size + per_block - 1) // per_block, THREADS](input.ravel(), output.ravel())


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
