"""Nine of PolyBench's problems as GPU kernels, from their definitions. Each launcher takes inputs, then outputs.

They are written as a beginner would, on purpose: a thread for each result, in float32, with no shared memory. So what
the compiler and the schedulers do to them is all that differs between two runs.
"""

# mypy: allow-untyped-defs

import math

import numpy as np

from labkit import cuda
from labkit.runtime.function import host

ALPHA, BETA = np.float32(1.5), np.float32(1.2)
FLAT = np.float32(0.1)
"""CORR does not scale a column whose deviation is no more than this."""
THREADS = 256
TILE = (32, 8)


@host
def _line(count):
    return (count + THREADS - 1) // THREADS


@host
def _plane(matrix):
    return (matrix.shape[1] + TILE[0] - 1) // TILE[0], (matrix.shape[0] + TILE[1] - 1) // TILE[1]


@cuda.jit
def stencil(volume, taps, out):
    k, j, i = cuda.grid(3)
    depth, height, width = volume.shape
    if j < height and k < width:
        total = np.float32(0)
        if 0 < i < depth - 1 and 0 < j < height - 1 and 0 < k < width - 1:
            for di in range(3):
                for dj in range(3):
                    for dk in range(3):
                        total += taps[di, dj, dk] * volume[i + di - 1, j + dj - 1, k + dk - 1]
        out[i, j, k] = total


@host
def conv3d(volume, taps, out):
    across, down = _plane(volume[0])
    stencil[(across, down, volume.shape[0]), TILE](volume, taps, out)


@cuda.jit
def product(a, b, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = total


@host
def three_mm(a, b, c, d, out):
    e = cuda.device_array((a.shape[0], b.shape[1]), np.float32)
    f = cuda.device_array((c.shape[0], d.shape[1]), np.float32)
    product[_plane(e), TILE](a, b, e)
    product[_plane(f), TILE](c, d, f)
    product[_plane(out), TILE](e, f, out)


@cuda.jit
def rows_times(a, x, out):
    i = cuda.grid(1)
    if i < a.shape[0]:
        total = np.float32(0)
        for j in range(a.shape[1]):
            total += a[i, j] * x[j]
        out[i] = total


@cuda.jit
def columns_times(a, x, out):
    j = cuda.grid(1)
    if j < a.shape[1]:
        total = np.float32(0)
        for i in range(a.shape[0]):
            total += a[i, j] * x[i]
        out[j] = total


@host
def atax(a, x, out):
    ax = cuda.device_array(a.shape[0], np.float32)
    rows_times[_line(ax.size), THREADS](a, x, ax)
    columns_times[_line(out.size), THREADS](a, ax, out)


@host
def bicg(a, p, r, q, s):
    rows_times[_line(q.size), THREADS](a, p, q)
    columns_times[_line(s.size), THREADS](a, r, s)


@cuda.jit
def add_vectors(x, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] += x[i]


@host
def mvt(a, x1, x2, y1, y2, out1, out2):
    bicg(a, y1, y2, out1, out2)
    add_vectors[_line(out1.size), THREADS](x1, out1)
    add_vectors[_line(out2.size), THREADS](x2, out2)


@cuda.jit
def column_means(data, means):
    j = cuda.grid(1)
    if j < data.shape[1]:
        total = np.float32(0)
        for i in range(data.shape[0]):
            total += data[i, j]
        means[j] = total / np.float32(data.shape[0])


@cuda.jit
def centre(data, means, out):
    j, i = cuda.grid(2)
    if i < data.shape[0] and j < data.shape[1]:
        out[i, j] = data[i, j] - means[j]


@cuda.jit
def column_deviations(centred, deviations):
    j = cuda.grid(1)
    if j < centred.shape[1]:
        total = np.float32(0)
        for i in range(centred.shape[0]):
            total += centred[i, j] * centred[i, j]
        deviation = math.sqrt(total / np.float32(centred.shape[0]))
        deviations[j] = deviation if deviation > FLAT else np.float32(1)


@cuda.jit(device=True)
def _columns_product(data, i, j):
    total = np.float32(0)
    for k in range(data.shape[0]):
        total += data[k, i] * data[k, j]
    return total


@cuda.jit
def covariances(centred, out):
    j, i = cuda.grid(2)
    if i <= j < out.shape[1]:
        out[i, j] = out[j, i] = _columns_product(centred, i, j) / np.float32(centred.shape[0] - 1)


@cuda.jit
def correlations(centred, deviations, out):
    j, i = cuda.grid(2)
    if i == j < out.shape[1]:
        out[i, j] = 1
    elif i < j < out.shape[1]:
        spread = np.float32(centred.shape[0]) * deviations[i] * deviations[j]
        out[i, j] = out[j, i] = _columns_product(centred, i, j) / spread


@host
def _centred(data):
    means, centred = cuda.device_array(data.shape[1], np.float32), cuda.device_array_like(data)
    column_means[_line(means.size), THREADS](data, means)
    centre[_plane(data), TILE](data, means, centred)
    return centred


@host
def covar(data, out):
    covariances[_plane(out), TILE](_centred(data), out)


@host
def corr(data, out):
    centred, deviations = _centred(data), cuda.device_array(data.shape[1], np.float32)
    column_deviations[_line(deviations.size), THREADS](centred, deviations)
    correlations[_plane(out), TILE](centred, deviations, out)


@cuda.jit
def scaled_product(alpha, a, b, beta, c, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = alpha * total + beta * c[i, j]


@host
def gemm(a, b, c, out):
    scaled_product[_plane(out), TILE](ALPHA, a, b, BETA, c, out)


@cuda.jit
def rank_update(a, c, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * a[j, k]
        out[i, j] = ALPHA * total + BETA * c[i, j]


@host
def syrk(a, c, out):
    rank_update[_plane(out), TILE](a, c, out)


@cuda.jit
def neurons(inputs, weights, bias, out):
    unit, sample = cuda.grid(2)
    if sample < out.shape[0] and unit < out.shape[1]:
        total = bias[unit]
        for k in range(inputs.shape[1]):
            total += inputs[sample, k] * weights[k, unit]
        out[sample, unit] = max(total, np.float32(0))


@host
def fully_connected(inputs, weights, bias, out):
    neurons[_plane(out), TILE](inputs, weights, bias, out)
