"""Kernels that take an axis away. Each sees its input as outer x length x inner, and none depends on timing."""

# mypy: allow-untyped-defs

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from labkit import cuda
from labkit.graph.stock.launching import ALL_LANES, ZERO, floats, for_each, launch, need, need_floats
from labkit.simt.runtime import DeviceNDArray

LONG_THREADS = 256
LONG_WARPS = LONG_THREADS // 32
SHORTEST_LONG_AXIS = 128


@cuda.jit(device=True)
def warp_sum(value):
    """Every lane gets the sum of all 32."""
    for step in range(5):
        value += cuda.shfl_xor_sync(ALL_LANES, value, 1 << step)
    return value


@cuda.jit
def sum_short(x, scale, result):
    """A thread for each sum."""
    i = cuda.grid(1)
    if i < result.size:
        terms = x[i // x.shape[2], :, i % x.shape[2]]
        total = ZERO
        for j in range(terms.size):
            total += terms[j]
        result[i] = total * scale


@cuda.jit
def sum_long(x, scale, result):
    """A block for each sum."""
    totals = cuda.shared.array(LONG_WARPS, np.float32)
    i, thread = cuda.blockIdx.x, cuda.threadIdx.x
    terms = x[i // x.shape[2], :, i % x.shape[2]]
    total = ZERO
    for j in range(thread, terms.size, LONG_THREADS):
        total += terms[j]
    total = warp_sum(total)
    if thread % 32 == 0:
        totals[thread // 32] = total
    cuda.syncthreads()
    if thread == 0:
        for warp in range(1, LONG_WARPS):
            total += totals[warp]
        result[i] = total * scale


@cuda.jit
def argmax(x, result):
    """The first of equals wins."""
    i = cuda.grid(1)
    if i < result.size:
        terms = x[i // x.shape[2], :, i % x.shape[2]]
        best, place = terms[0], 0
        for j in range(1, terms.size):
            value = terms[j]
            if value > best:
                best, place = value, j
        result[i] = place


def reduce_sum(x: DeviceNDArray, axes: Sequence[int], *, mean: bool = False) -> DeviceNDArray:
    """Without those axes. Neighbouring axes take one launch together."""
    need_floats(x)
    waiting = sorted({_axis(x, axis) for axis in axes})
    while waiting:
        first = last = waiting.pop()
        while waiting[-1:] == [first - 1]:
            first = waiting.pop()
        terms, result = _around(x, first, last), floats(x.shape[:first] + x.shape[last + 1 :])
        arguments = terms, np.float32(1 / terms.shape[1] if mean else 1), result.ravel()
        if terms.shape[1] >= SHORTEST_LONG_AXIS:
            launch(sum_long, result.size, LONG_THREADS, *arguments)
        else:
            for_each(sum_short, result.size, *arguments)
        x = result
    return x


def place_of_largest(x: DeviceNDArray, axis: int, dtype: np.typing.DTypeLike = np.int64) -> DeviceNDArray:
    need_floats(x)
    axis = _axis(x, axis)
    result = cuda.device_array(x.shape[:axis] + x.shape[axis + 1 :], dtype)
    for_each(argmax, result.size, _around(x, axis, axis), result.ravel())
    return result


def _axis(x: DeviceNDArray, axis: int) -> int:
    need(-x.ndim <= axis < x.ndim, f"The shape {x.shape} has no axis {axis}.")
    return axis % x.ndim


def _around(x: DeviceNDArray, first: int, last: int) -> DeviceNDArray:
    return x.reshape(math.prod(x.shape[:first]), -1, math.prod(x.shape[last + 1 :]))
