"""Pooling by the largest value or by the average, and their gradients. Padding counts for neither."""

# mypy: allow-untyped-defs

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit import cuda
from labkit.graph.stock.launching import ZERO, floats, for_each, need_floats, need_shape
from labkit.graph.stock.moving import position
from labkit.graph.stock.windows import Sliding, covered, covering
from labkit.simt.runtime import DeviceNDArray


@cuda.jit(device=True)
def winner(plane, start_y, start_x, height, width):
    """A window's largest value, with its row and column. The first of equals wins, as in TensorFlow."""
    first_y, last_y = covered(start_y, height, plane.shape[0])
    first_x, last_x = covered(start_x, width, plane.shape[1])
    best, best_y, best_x = plane[first_y, first_x], first_y, first_x
    for y in range(first_y, last_y):
        for x in range(first_x, last_x):
            value = plane[y, x]
            wins = value > best
            best, best_y, best_x = cuda.selp(wins, value, best), cuda.selp(wins, y, best_y), cuda.selp(wins, x, best_x)
    return best, best_y, best_x


@cuda.jit(device=True)
def area(plane, start_y, start_x, height, width):
    first_y, last_y = covered(start_y, height, plane.shape[0])
    first_x, last_x = covered(start_x, width, plane.shape[1])
    return np.float32((last_y - first_y) * (last_x - first_x))


@cuda.jit
def max_pool(images, result, height, width, step_y, step_x, top, left):
    i = cuda.grid(1)
    if i < result.size:
        n, y, x, c = position(i, result)
        result[n, y, x, c] = winner(images[n, :, :, c], y * step_y - top, x * step_x - left, height, width)[0]


@cuda.jit
def max_pool_grad(images, gradient, result, height, width, step_y, step_x, top, left):
    """A thread for each element of the input. It takes the gradient of every window that it won."""
    i = cuda.grid(1)
    if i < result.size:
        n, y, x, c = position(i, result)
        first_y, last_y = covering(y + top, height, step_y, gradient.shape[1])
        first_x, last_x = covering(x + left, width, step_x, gradient.shape[2])
        total = ZERO
        for row in range(first_y, last_y):
            for column in range(first_x, last_x):
                _, best_y, best_x = winner(
                    images[n, :, :, c], row * step_y - top, column * step_x - left, height, width
                )
                if best_y == y and best_x == x:
                    total += gradient[n, row, column, c]
        result[n, y, x, c] = total


@cuda.jit
def average_pool(images, result, height, width, step_y, step_x, top, left):
    i = cuda.grid(1)
    if i < result.size:
        n, y, x, c = position(i, result)
        plane, start_y, start_x = images[n, :, :, c], y * step_y - top, x * step_x - left
        first_y, last_y = covered(start_y, height, plane.shape[0])
        first_x, last_x = covered(start_x, width, plane.shape[1])
        total = ZERO
        for row in range(first_y, last_y):
            for column in range(first_x, last_x):
                total += plane[row, column]
        result[n, y, x, c] = total / area(plane, start_y, start_x, height, width)


@cuda.jit
def average_pool_grad(gradient, result, height, width, step_y, step_x, top, left):
    i = cuda.grid(1)
    if i < result.size:
        n, y, x, c = position(i, result)
        first_y, last_y = covering(y + top, height, step_y, gradient.shape[1])
        first_x, last_x = covering(x + left, width, step_x, gradient.shape[2])
        total = ZERO
        for row in range(first_y, last_y):
            for column in range(first_x, last_x):
                count = area(result[n, :, :, c], row * step_y - top, column * step_x - left, height, width)
                total += gradient[n, row, column, c] / count
        result[n, y, x, c] = total


def pool(
    kernel: Any,
    images: DeviceNDArray,
    size: Sequence[int] = (2, 2),
    strides: Sequence[int] = (2, 2),
    padding: str = "VALID",
) -> DeviceNDArray:
    """With `max_pool` or `average_pool`."""
    need_floats(images)
    sliding = Sliding.over(images.shape, size, strides, padding)
    result = floats((len(images), *sliding.places, images.shape[3]))
    for_each(kernel, result.size, images, result, *sliding.size, *sliding.arguments)
    return result


def max_pool_gradient(
    images: DeviceNDArray,
    gradient: DeviceNDArray,
    size: Sequence[int] = (2, 2),
    strides: Sequence[int] = (2, 2),
    padding: str = "VALID",
) -> DeviceNDArray:
    need_floats(images)
    return _gathered(
        max_pool_grad, [images, gradient], images.shape, Sliding.over(images.shape, size, strides, padding)
    )


def average_pool_gradient(
    image_shape: Sequence[int],
    gradient: DeviceNDArray,
    size: Sequence[int] = (2, 2),
    strides: Sequence[int] = (2, 2),
    padding: str = "VALID",
) -> DeviceNDArray:
    return _gathered(average_pool_grad, [gradient], image_shape, Sliding.over(image_shape, size, strides, padding))


def _gathered(kernel: Any, inputs: Sequence[DeviceNDArray], shape: Sequence[int], sliding: Sliding) -> DeviceNDArray:
    need_floats(inputs[-1])
    need_shape(inputs[-1], (shape[0], *sliding.places, shape[3]))
    result = floats(shape)
    for_each(kernel, result.size, *inputs, result, *sliding.size, *sliding.arguments)
    return result
