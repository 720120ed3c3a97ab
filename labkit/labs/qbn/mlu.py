"""Quantised batch norm on the MLU. Its memory holds no doubles, so each core folds for itself, with no workspace."""

# mypy: allow-untyped-defs

from __future__ import annotations

from typing import Any

import numpy as np

from labkit import bang
from labkit.labs.qbn import definition
from labkit.labs.qbn.arguments import Arguments
from labkit.mlu.device import current
from labkit.mlu.runtime import DeviceArray
from labkit.runtime.launch import Launch

ARRAY = DeviceArray
TILE = 16_384
LANES = 64
STEEPEST = 4096.0
"""With a multiplier of this size, every input but one saturates, so a larger one gives the same bytes."""

normalising, chained = bang.func(definition.normalising), bang.func(definition.chained)


@bang.func
def flip_top_bit(values, spare, n):
    """For int8s held as floats. The vector unit has no uint8, and this turns its bits into its value less 128."""
    bang.write_zero(spare, n)
    bang.ge(spare, values, spare, n)
    bang.mul_const(spare, spare, -256, n)
    bang.add(values, values, spare, n)
    bang.add_const(values, values, 128, n)


@bang.func
def on_bytes(tile, count, multiplier, offset, lowest):
    """The vector unit works in float32, where a large product and a large offset would cancel and leave noise.

    So the input is counted from the pivot, the input whose result is nearest to the middle of the type.
    """
    values, spare = bang.nram(TILE, np.float32), bang.nram(TILE, np.float32)
    n, middle, raw = (count + LANES - 1) // LANES * LANES, lowest + 128, tile.view(np.int8)
    offset += multiplier * middle - middle
    pivot = round(min(max(-offset / multiplier, -128.0), 127.0)) if multiplier != 0 else 0
    bang.int82float(values, raw, n, 0)
    if middle != 0:
        flip_top_bit(values, spare, n)
    bang.sub_const(values, values, pivot, n)
    bang.mul_const(values, values, min(max(multiplier, -STEEPEST), STEEPEST), n)
    bang.add_const(values, values, min(max(offset + multiplier * pivot, -STEEPEST / 2), STEEPEST / 2), n)
    bang.float2int8_rd(raw, values, n, 0)
    if middle != 0:
        bang.int82float(values, raw, n, 0)
        flip_top_bit(values, spare, n)
        bang.float2int8_rd(raw, values, n, 0)


@bang.kernel
def batch_norm(
    output, input, batch, plane, piece, mean, var, weight, bias, has_weight, has_bias,
    in_scale, in_zero, out_scale, out_zero, epsilon, lowest, highest,
):  # fmt: skip
    """Each task takes a run of pieces, ordered by channel so that it seldom has to fold again."""
    tile = bang.nram(TILE, input.dtype)
    per_plane = (plane + piece - 1) // piece
    pieces, folded, multiplier, offset = mean.size * batch * per_plane, -1, 0.0, 0.0
    for number in range(pieces * bang.taskId // bang.taskDim, pieces * (bang.taskId + 1) // bang.taskDim):
        channel, within = divmod(number, batch * per_plane)
        picture, first = within // per_plane, within % per_plane * piece
        start, count = (picture * mean.size + channel) * plane + first, min(piece, plane - first)
        bang.memcpy_async(tile, input[start:], count * input.itemsize, bang.GDRAM2NRAM)
        if channel != folded:
            folded = channel
            normalise = normalising(
                float(mean[channel]),
                float(var[channel]),
                float(weight[channel]) if has_weight else 1.0,
                float(bias[channel]) if has_bias else 0.0,
                epsilon,
            )
            dequantise, requantise = (in_scale, -in_scale * in_zero), (1 / out_scale, out_zero)
            multiplier, offset = chained(dequantise, normalise, requantise)
        bang.sync()
        if input.itemsize == 1:
            on_bytes(tile, count, multiplier, offset, lowest)
        else:  # Only the scalar unit has the doubles that an int32 needs.
            for i in range(count):
                tile[i] = round(min(max(tile[i] * multiplier + offset, lowest), highest))
        bang.memcpy(output[start:], tile, count * input.itemsize, bang.NRAM2GDRAM)


def workspace_size(given: Arguments) -> int:
    return 0


def launch(given: Arguments, workspace: Any, stream: Any) -> list[Launch]:
    cores = current().cores
    piece = min(-(-given.input.size // (cores * LANES)) * LANES, TILE)
    sizes = given.input.shape[0], given.plane, piece
    kernel = batch_norm[bang.BLOCK, cores] if stream is None else batch_norm[bang.BLOCK, cores, stream]
    return [kernel(given.output, given.input, *sizes, *given.statistics, *given.numbers, *given.limits)]
