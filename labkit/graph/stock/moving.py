"""Kernels that only move values. One copy between strided views pads, transposes and broadcasts."""

# mypy: allow-untyped-defs

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from labkit import cuda
from labkit.graph.stock.launching import floats, for_each, need, need_floats, viewed
from labkit.simt.runtime import DeviceNDArray

MOST_AXES = 4


@cuda.jit(device=True)
def position(i, array):
    """The four indices of element number i."""
    rest, d = i // array.shape[3], i % array.shape[3]
    rest, c = rest // array.shape[2], rest % array.shape[2]
    return rest // array.shape[1], rest % array.shape[1], c, d


@cuda.jit
def fill(result, value):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = value


@cuda.jit
def copy(source, result):
    i = cuda.grid(1)
    if i < result.size:
        at = position(i, result)
        result[at] = source[at]


def four_axes(array: DeviceNDArray, shape: Sequence[int] | None = None) -> DeviceNDArray:
    """A view with four axes, broadcast to `shape`. A repeated axis has a stride of 0."""
    wanted = array.shape if shape is None else tuple(shape)
    need(len(wanted) <= MOST_AXES, f"The shape {wanted} has over {MOST_AXES} dimensions.")
    pairs = zip(reversed(array.shape), reversed(wanted), strict=False)
    fits = array.ndim <= len(wanted) and all(size in (1, goal) and goal > 0 for size, goal in pairs)
    need(fits, f"The shape {array.shape} cannot be broadcast to {wanted}.")
    return viewed(array, lambda values: np.broadcast_to(values, (1,) * (MOST_AXES - len(wanted)) + wanted))


def full(shape: Sequence[int], value: float) -> DeviceNDArray:
    need(all(size > 0 for size in shape), f"The shape {tuple(shape)} is empty.")
    result = floats(shape)
    for_each(fill, result.size, result.ravel(), np.float32(value))
    return result


def broadcast(array: DeviceNDArray, shape: Sequence[int]) -> DeviceNDArray:
    need_floats(array)
    need(all(size > 0 for size in shape), f"The shape {tuple(shape)} is empty.")
    return _copied(four_axes(array, shape), floats(shape))


def transpose(array: DeviceNDArray, axes: Sequence[int]) -> DeviceNDArray:
    need_floats(array)
    need(sorted(axes) == list(range(array.ndim)), f"{list(axes)} is not an order of {array.ndim} axes.")
    turned = array.transpose(axes)
    return _copied(four_axes(turned), floats(turned.shape))


def pad(array: DeviceNDArray, widths: Sequence[Sequence[int]]) -> DeviceNDArray:
    """With zeros. `widths` has a pair for each axis: so many before, and so many after."""
    need_floats(array)
    fits = np.shape(widths) == (array.ndim, 2) and np.min(widths) >= 0
    need(fits, f"The widths must be {array.ndim} pairs of numbers from 0 up.")
    source, sides = four_axes(array), list(zip(array.shape, widths, strict=True))
    result = full([before + size + after for size, (before, after) in sides], 0)
    _copied(source, result[tuple(slice(before, before + size) for size, (before, _) in sides)])
    return result


def _copied(source: DeviceNDArray, result: DeviceNDArray) -> DeviceNDArray:
    for_each(copy, result.size, source, four_axes(result))
    return result
