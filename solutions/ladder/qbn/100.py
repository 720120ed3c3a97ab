"""Every part: each block, or each core, takes whole planes, so a channel is looked up once for many elements."""

import math

import numpy as np

import labkit
from labkit import bang, cuda


@labkit.host
def fold(mean, var, weight, bias, input_scale, input_zero_point, output_scale, output_zero_point, epsilon):
    gain = weight / math.sqrt(var + epsilon) / output_scale
    multiplier = gain * input_scale
    return multiplier, bias / output_scale - gain * mean - multiplier * input_zero_point + output_zero_point


@labkit.host
def requantise(value, lowest, highest):
    return min(max(round(value), lowest), highest)


THREADS = 256


@cuda.jit
def qbn_gpu(input, multiplier, offset, output, lowest, highest):
    plane = cuda.blockIdx.x
    channel = plane % multiplier.size
    a, b = multiplier[channel], offset[channel]
    low, high = np.float32(lowest), np.float32(highest)
    for i in range(cuda.threadIdx.x, input.shape[1], THREADS):
        output[plane, i] = round(min(max(np.float32(input[plane, i]) * a + b, low), high))


@labkit.host
def launch_qbn_gpu(input, multiplier, offset, output, lowest, highest):
    planes = input.shape[0] * input.shape[1]
    qbn_gpu[planes, THREADS](input.reshape(planes, -1), multiplier, offset, output.reshape(planes, -1), lowest, highest)


TILE = 16384


@bang.kernel
def qbn_mlu(input, multiplier, offset, output, planes, plane_size):
    raw = bang.nram(TILE, np.int8)
    floats = bang.nram(TILE, np.float32)
    for plane in range(bang.taskId, planes, bang.taskDim):
        channel = plane % multiplier.size
        a, b = multiplier[channel], offset[channel]
        for first in range(0, plane_size, TILE):
            start, count = plane * plane_size + first, min(TILE, plane_size - first)
            padded = (count + 31) // 32 * 32
            bang.memcpy(raw, input[start:], count, bang.GDRAM2NRAM)
            bang.int82float(floats, raw, padded, 0)
            bang.mul_const(floats, floats, a, padded)
            bang.add_const(floats, floats, b, padded)
            bang.float2int8_rd(raw, floats, padded, 0)
            bang.memcpy(output[start:], raw, count, bang.NRAM2GDRAM)


@bang.host
def launch_qbn_mlu(input, multiplier, offset, output):
    batch, channels, height, width = input.shape
    qbn_mlu[bang.UNION4, 16](input, multiplier, offset, output, batch * channels, height * width)
