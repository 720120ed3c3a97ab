"""Quantised batch norm on the GPU: one launch folds each channel into the workspace, and a second applies that."""

# mypy: allow-untyped-defs

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from labkit import cuda
from labkit.labs.qbn import definition
from labkit.labs.qbn.arguments import Arguments
from labkit.runtime.launch import Launch
from labkit.simt.runtime import DeviceNDArray

ARRAY = DeviceNDArray
THREADS = 256
PER_THREAD = 8
"""So that finding its channel is a small part of a thread's work."""
WARP = 32

normalising, chained = map(cuda.jit(device=True), (definition.normalising, definition.chained))


@cuda.jit
def fold_channels(
    table, mean, var, weight, bias, has_weight, has_bias, in_scale, in_zero, out_scale, out_zero, epsilon
):
    channel = cuda.grid(1)
    if channel < mean.size:
        normalise = normalising(
            np.float64(mean[channel]),
            np.float64(var[channel]),
            np.float64(weight[channel]) if has_weight else 1.0,
            np.float64(bias[channel]) if has_bias else 0.0,
            epsilon,
        )
        dequantise, requantise = (in_scale, -in_scale * in_zero), (1 / out_scale, out_zero)
        table[channel, 0], table[channel, 1] = chained(dequantise, normalise, requantise)


@cuda.jit
def multiply_add(output, input, table, lowest, highest):
    """Each row is one channel of one picture. Doubles hold every int32, so one kernel serves all three types."""
    row = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    if row < input.shape[0]:
        channel = row % table.shape[0]
        multiplier, offset = table[channel, 0], table[channel, 1]
        first, step = cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x, cuda.gridDim.y * cuda.blockDim.x
        for i in range(first, input.shape[1], step):
            output[row, i] = round(min(max(input[row, i] * multiplier + offset, lowest), highest))


def workspace_size(given: Arguments) -> int:
    return 2 * 8 * given.channels


def launch(given: Arguments, workspace: Any, stream: Any) -> list[Launch]:
    table = replace(workspace, shape=(given.channels, 2), dtype=np.dtype(np.float64))
    folding = fold_channels.forall(given.channels, THREADS, stream)(table, *given.statistics, *given.numbers)
    across = min(-(-given.plane // (PER_THREAD * WARP)) * WARP, THREADS)
    down, rows = THREADS // across, given.input.size // given.plane
    grid = -(-rows // down), min(-(-given.plane // (across * PER_THREAD)), 65_535)
    flat = (tensor.reshape(rows, given.plane) for tensor in (given.output, given.input))
    return [folding, multiply_add[grid, (across, down), stream](*flat, table, *given.limits)]
