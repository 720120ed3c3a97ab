"""The matrix product. A transposed operand is a view, so the same two kernels serve a layer and its gradients."""

# mypy: allow-untyped-defs

from __future__ import annotations

import numpy as np

from labkit import cuda
from labkit.graph.stock.launching import ZERO, blocks, floats, launch, need, need_floats
from labkit.simt.runtime import DeviceNDArray

TILE = 16
PARTS = 8
MOST_ROWS = 65_535 * TILE


@cuda.jit
def matmul_tiled(a, b, result):
    """A block for each tile of the result. What it loads into shared memory serves 16 threads."""
    left = cuda.shared.array((TILE, TILE), np.float32)
    right = cuda.shared.array((TILE, TILE), np.float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = ZERO
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else ZERO
        right[y, x] = b[start + y, column] if start + y < b.shape[0] and column < b.shape[1] else ZERO
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    if row < result.shape[0] and column < result.shape[1]:
        result[row, column] = total


@cuda.jit
def matmul_rows(a, b, result):
    """For a few rows, which would leave most of a tile empty. A block has 32 columns, and each warp a part of k."""
    totals = cuda.shared.array((PARTS, 32), np.float32)
    lane, part = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(1), cuda.blockIdx.y
    total = ZERO
    if column < result.shape[1]:
        left, right = a[row, part::PARTS], b[part::PARTS, column]
        for k in range(left.size):
            total += left[k] * right[k]
    totals[part, lane] = total
    cuda.syncthreads()
    if part == 0 and column < result.shape[1]:
        for other in range(1, PARTS):
            total += totals[other, lane]
        result[row, column] = total


def matmul(
    a: DeviceNDArray, b: DeviceNDArray, *, transpose_a: bool = False, transpose_b: bool = False
) -> DeviceNDArray:
    need_floats(a, b, ndim=2)
    a, b = a.T if transpose_a else a, b.T if transpose_b else b
    need(a.shape[1] == b.shape[0], f"Matrices of shapes {a.shape} and {b.shape} cannot be multiplied.")
    rows, columns = a.shape[0], b.shape[1]
    need(rows <= MOST_ROWS, f"A product has at most {MOST_ROWS:,} rows.")
    result = floats((rows, columns))
    if rows < TILE and not transpose_b:  # Turned, b would give each lane of matmul_rows a cache line of its own.
        launch(matmul_rows, (blocks(columns, 32), rows), (32, PARTS), a, b, result)
    else:
        launch(matmul_tiled, (blocks(columns, TILE), blocks(rows, TILE)), (TILE, TILE), a, b, result)
    return result
