"""Each weight's sum is shared among many blocks."""

import numpy as np

import labkit
from labkit import cuda


@cuda.jit
def relu_backward(outputs, gradient, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = gradient[i] if outputs[i] > 0 else np.float32(0)


@cuda.jit
def descend(weights, rate, gradient, result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = weights[i] - rate[0] * gradient[i]


@cuda.jit
def pool_backward(images, gradient, result):
    i = cuda.grid(1)
    if i >= gradient.size:
        return
    _, height, width, channels = gradient.shape
    c, x = i % channels, i // channels % width
    y, n = i // (channels * width) % height, i // (channels * width * height)
    best_y, best_x = 2 * y, 2 * x
    for row in range(2 * y, 2 * y + 2):
        for column in range(2 * x, 2 * x + 2):
            result[n, row, column, c] = 0
            if images[n, row, column, c] > images[n, best_y, best_x, c]:
                best_y, best_x = row, column
    result[n, best_y, best_x, c] = gradient[n, y, x, c]


@cuda.jit
def clear(result):
    i = cuda.grid(1)
    if i < result.size:
        result[i] = 0


@cuda.jit
def filter_backward(images, gradient, result):
    i, y = cuda.grid(1), cuda.blockIdx.y
    if i >= result.size:
        return
    _, _, channels, filters = result.shape
    k, c = i % filters, i // filters % channels
    dx, dy = i // (filters * channels) % 5, i // (filters * channels * 5)
    total = np.float32(0)
    for n in range(gradient.shape[0]):
        for x in range(gradient.shape[2]):
            total += images[n, y + dy, x + dx, c] * gradient[n, y, x, k]
    cuda.atomic.add(result, (dy, dx, c, k), total)


@labkit.host
def launch_filter_backward(images, gradient, result):
    blocks = (result.size + 159) // 160
    clear[blocks, 160](result.ravel())
    filter_backward[(blocks, gradient.shape[1]), 160](images, gradient, result)
