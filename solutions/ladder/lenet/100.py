"""A thread keeps a row of the filter in registers, so each load serves five products."""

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
    batch, height, width, filters = gradient.shape
    channels = images.shape[3]
    i = cuda.grid(1)
    if i >= 5 * channels * filters:
        return
    k, c, dy = i % filters, i // filters % channels, i // (filters * channels)
    totals = cuda.local.array(5, np.float32)  # a row of the filter, in registers
    for dx in range(5):
        totals[dx] = 0
    for line in range(cuda.blockIdx.y, batch * height, cuda.gridDim.y):
        n, y = line // height, line % height
        pixels, slopes = images[n, y + dy, :, c], gradient[n, y, :, k]
        p0, p1, p2, p3 = pixels[0], pixels[1], pixels[2], pixels[3]
        for x in range(width):
            p4, slope = pixels[x + 4], slopes[x]  # two loads for five products
            totals[0] += p0 * slope
            totals[1] += p1 * slope
            totals[2] += p2 * slope
            totals[3] += p3 * slope
            totals[4] += p4 * slope
            p0, p1, p2, p3 = p1, p2, p3, p4
    for dx in range(5):
        cuda.atomic.add(result, (dy, dx, c, k), totals[dx])


@labkit.host
def launch_filter_backward(images, gradient, result):
    clear[(result.size + 127) // 128, 128](result.ravel())
    parts = min(gradient.shape[0] * gradient.shape[1], 56)
    filter_backward[((result.size // 5 + 31) // 32, parts), 32](images, gradient, result)
