"""Convolution and its two gradients. Filters are height x width x channels in x channels out, as in TensorFlow."""

# mypy: allow-untyped-defs

from __future__ import annotations

import math
from collections.abc import Sequence

from labkit import cuda
from labkit.graph.stock.launching import (
    THREADS,
    ZERO,
    blocks,
    floats,
    for_each,
    launch,
    need,
    need_floats,
    need_shape,
)
from labkit.graph.stock.moving import position
from labkit.graph.stock.reductions import reduce_sum
from labkit.graph.stock.windows import Sliding, covered, covering
from labkit.simt.runtime import DeviceNDArray

ENOUGH_THREADS = 8192
"""The gradient of a small filter is cut into parts until about this many threads have work."""


@cuda.jit
def conv2d(lines, taps, result, channels, step_y, step_x, top, left):
    """A thread for each result. In both inputs, x and the channel are one axis, so a window's row is one loop."""
    i = cuda.grid(1)
    if i < result.size:
        n, y, x, k = position(i, result)
        start_y, start_x = y * step_y - top, (x * step_x - left) * channels
        first_y, last_y = covered(start_y, taps.shape[0], lines.shape[1])
        first, last = covered(start_x, taps.shape[1], lines.shape[2])
        total = ZERO
        for row in range(first_y, last_y):
            pixels, weights = lines[n, row, first:], taps[row - start_y, first - start_x :, k]
            for j in range(last - first):
                total += pixels[j] * weights[j]
        result[n, y, x, k] = total


@cuda.jit
def conv2d_input_grad(filters, gradient, result, step_y, step_x, top, left):
    """A thread for each element of the input. It gathers from every window that held it, so no atomics are needed."""
    i = cuda.grid(1)
    if i < result.size:
        n, y, x, c = position(i, result)
        first_y, last_y = covering(y + top, filters.shape[0], step_y, gradient.shape[1])
        first_x, last_x = covering(x + left, filters.shape[1], step_x, gradient.shape[2])
        total = ZERO
        for row in range(first_y, last_y):
            for column in range(first_x, last_x):
                weights, slopes = (
                    filters[y + top - row * step_y, x + left - column * step_x, c],
                    gradient[n, row, column],
                )
                for k in range(slopes.size):
                    total += weights[k] * slopes[k]
        result[n, y, x, c] = total


@cuda.jit
def conv2d_filter_grad(images, gradient, parts, step_y, step_x, top, left):
    """A thread for each weight in each part. The parts share out the gradient's rows, and are summed afterwards."""
    i, part = cuda.grid(1), parts[cuda.blockIdx.y]
    if i < part.size:
        dy, dx, c, k = position(i, part)
        # The windows in which this weight lies over the picture, and not over its padding.
        first = max(left - dx + step_x - 1, 0) // step_x
        last = min((images.shape[2] - 1 + left - dx) // step_x + 1, gradient.shape[2])
        total = ZERO
        for line in range(cuda.blockIdx.y, gradient.shape[0] * gradient.shape[1], cuda.gridDim.y):
            n, row = line // gradient.shape[1], line % gradient.shape[1]
            y = row * step_y + dy - top
            if 0 <= y < images.shape[1]:
                pixels, slopes = images[n, y, first * step_x + dx - left :: step_x, c], gradient[n, row, first:, k]
                for j in range(last - first):
                    total += pixels[j] * slopes[j]
        part[dy, dx, c, k] = total


def convolve(
    images: DeviceNDArray, filters: DeviceNDArray, strides: Sequence[int] = (1, 1), padding: str = "VALID"
) -> DeviceNDArray:
    need_floats(images, filters, ndim=4)
    sliding, shape = _fitted(images.shape, filters.shape, strides, padding)
    result = floats(shape)
    lines, taps = images.reshape(*images.shape[:2], -1), filters.reshape(len(filters), -1, shape[3])
    for_each(conv2d, result.size, lines, taps, result, images.shape[3], *sliding.arguments)
    return result


def input_gradient(
    image_shape: Sequence[int],
    filters: DeviceNDArray,
    gradient: DeviceNDArray,
    strides: Sequence[int] = (1, 1),
    padding: str = "VALID",
) -> DeviceNDArray:
    need_floats(filters, gradient, ndim=4)
    sliding, shape = _fitted(image_shape, filters.shape, strides, padding)
    need_shape(gradient, shape)
    result = floats(image_shape)
    for_each(conv2d_input_grad, result.size, filters, gradient, result, *sliding.arguments)
    return result


def filter_gradient(
    images: DeviceNDArray,
    filter_shape: Sequence[int],
    gradient: DeviceNDArray,
    strides: Sequence[int] = (1, 1),
    padding: str = "VALID",
) -> DeviceNDArray:
    need_floats(images, gradient, ndim=4)
    sliding, shape = _fitted(images.shape, filter_shape, strides, padding)
    need_shape(gradient, shape)
    weights = math.prod(filter_shape)
    parts = floats((min(blocks(ENOUGH_THREADS, weights), shape[0] * shape[1]), *filter_shape))
    launch(conv2d_filter_grad, (blocks(weights), len(parts)), THREADS, images, gradient, parts, *sliding.arguments)
    return reduce_sum(parts, [0]) if len(parts) > 1 else parts[0]


def _fitted(
    image_shape: Sequence[int], filter_shape: Sequence[int], strides: Sequence[int], padding: str
) -> tuple[Sliding, tuple[int, ...]]:
    """The window, and the shape of the convolution's result."""
    sliding = Sliding.over(image_shape, filter_shape[:2], strides, padding)
    fits = len(filter_shape) == 4 and filter_shape[2] == image_shape[3] and filter_shape[3] > 0
    need(fits, f"Filters of shape {tuple(filter_shape)} do not take {image_shape[3]} channels.")
    return sliding, (image_shape[0], *sliding.places, filter_shape[3])
