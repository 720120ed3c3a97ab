"""Softmax and its cross-entropy, with a warp for each row."""

# mypy: allow-untyped-defs

from __future__ import annotations

import math

import numpy as np

from labkit import cuda
from labkit.graph.stock.launching import ALL_LANES, LOWEST, ZERO, floats, for_each, need, need_floats, need_shape
from labkit.graph.stock.reductions import warp_sum
from labkit.simt.runtime import DeviceNDArray


@cuda.jit(device=True)
def spread(row):
    """The row's largest value, and the sum of exp(value - largest). Subtracting it keeps exp from overflowing."""
    largest = LOWEST
    for j in range(cuda.laneid, row.size, 32):
        largest = max(largest, row[j])
    for step in range(5):
        largest = max(largest, cuda.shfl_xor_sync(ALL_LANES, largest, 1 << step))
    total = ZERO
    for j in range(cuda.laneid, row.size, 32):
        total += math.exp(row[j] - largest)
    return largest, warp_sum(total)


@cuda.jit
def softmax(logits, result):
    row = cuda.grid(1) // 32
    if row < logits.shape[0]:
        largest, total = spread(logits[row])
        for j in range(cuda.laneid, logits.shape[1], 32):
            result[row, j] = math.exp(logits[row, j] - largest) / total


@cuda.jit
def cross_entropy(logits, labels, losses, gradient):
    """A label that is no class gives a loss of NaN, as on TensorFlow's own GPU kernel."""
    row = cuda.grid(1) // 32
    if row < logits.shape[0]:
        largest, total = spread(logits[row])
        label = labels[row]
        for j in range(cuda.laneid, logits.shape[1], 32):
            gradient[row, j] = math.exp(logits[row, j] - largest) / total - np.float32(j == label)
        if cuda.laneid == 0:
            if 0 <= label < logits.shape[1]:
                losses[row] = math.log(total) - (logits[row, label] - largest)
            else:
                losses[row] = math.nan


def probabilities(logits: DeviceNDArray) -> DeviceNDArray:
    """Softmax along the last axis."""
    need_floats(logits)
    need(logits.ndim > 0, "A single number has no axis of classes.")
    rows = logits.reshape(-1, logits.shape[-1])
    result = floats(rows.shape)
    for_each(softmax, 32 * len(rows), rows, result)
    return result.reshape(logits.shape)


def loss_and_gradient(logits: DeviceNDArray, labels: DeviceNDArray) -> tuple[DeviceNDArray, DeviceNDArray]:
    """Each row's cross-entropy against the number of its class, and the gradient of that by the logits."""
    need_floats(logits, ndim=2)
    need(labels.dtype.kind == "i", f"Labels are integers, not {labels.dtype}.")
    need_shape(labels, logits.shape[:1])
    losses, gradient = floats(labels.shape), floats(logits.shape)
    for_each(cross_entropy, 32 * len(logits), logits, labels, losses, gradient)
    return losses, gradient
