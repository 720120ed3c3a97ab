"""All but three parts: it forgets the break, keeps its branches, and leaves the addresses inside the loop."""

import numpy as np

import labkit
from labkit import cuda

MEETING_POINTS = {"A": "C", "C": "J", "D": "I", "E": "J", "G": "I"}


@labkit.host
def split(active, votes):
    taken = active & votes
    if taken == 0:
        return active, 0
    return taken, active & ~votes


@cuda.jit
def penalties(errors, out):
    j = cuda.grid(1)
    if j < out.size:
        total = 0
        for i in range(errors.shape[0]):
            error = errors[i, j]
            if error < 0:
                total -= 3 * error
            else:
                total += min(error, 100)
        out[j] = total


@labkit.host
def launch_penalties(errors, out):
    penalties[(out.size + 255) // 256, 256](errors, out)


@labkit.host
def round_robin(ready, last):
    for step in range(1, 17):
        warp = (last + step) % 16
        if (ready >> warp) & 1:
            return warp
    return -1


@labkit.host
def greedy_then_oldest(ready, last):
    if (ready >> last) & 1:
        return last
    for warp in range(16):
        if (ready >> warp) & 1:
            return warp
    return -1


@labkit.host
def two_level(ready, last):
    first = last // 4 * 4
    for step in range(1, 5):
        warp = first + (last + step) % 4
        if (ready >> warp) & 1:
            return warp
    return round_robin(ready, first + 3)


@cuda.jit
def gemm(a, b, c, out):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = np.float32(1.5) * total + np.float32(1.2) * c[i, j]


@labkit.host
def launch_gemm(a, b, c, out):
    gemm[((out.shape[1] + 31) // 32, (out.shape[0] + 7) // 8), (32, 8)](a, b, c, out)
