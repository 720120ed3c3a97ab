"""The part of ``pyopencl.array`` that holds data for your own kernels. It has no arithmetic."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from labkit.opencl.commands import enqueue_copy, enqueue_fill_buffer
from labkit.opencl.constants import mem_flags
from labkit.opencl.dispatch import CommandQueue, checked_queue
from labkit.opencl.errors import LogicError
from labkit.opencl.memory import Buffer

Shape = int | tuple[int, ...]


class Array:
    """A buffer, in ``data``, that knows its shape and type."""

    def __init__(self, cq: CommandQueue, shape: Shape, dtype: npt.DTypeLike) -> None:
        self.queue, self.shape, self.dtype = checked_queue(cq), tuple(np.atleast_1d(shape).tolist()), np.dtype(dtype)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.data = Buffer(cq.context, mem_flags.READ_WRITE, max(self.nbytes, 1))

    def __len__(self) -> int:
        return int(self.shape[0])

    def set(self, ary: np.ndarray, queue: CommandQueue | None = None) -> None:
        if ary.size != self.size or ary.dtype != self.dtype:
            raise LogicError("INVALID_VALUE", f"An array of {self.size:,} of {self.dtype} is needed.")
        enqueue_copy(queue or self.queue, self.data, np.ascontiguousarray(ary))

    def get(self, queue: CommandQueue | None = None) -> np.ndarray:
        result = np.empty(self.shape, self.dtype)
        enqueue_copy(queue or self.queue, result, self.data)
        return result

    def fill(self, value: Any, queue: CommandQueue | None = None) -> Array:
        enqueue_fill_buffer(queue or self.queue, self.data, np.full(1, value, self.dtype), 0, self.nbytes)
        return self


empty = Array


def to_device(queue: CommandQueue, ary: np.ndarray) -> Array:
    result = Array(queue, ary.shape, ary.dtype)
    result.set(ary)
    return result


def zeros(queue: CommandQueue, shape: Shape, dtype: npt.DTypeLike) -> Array:
    return Array(queue, shape, dtype).fill(0)


def empty_like(ary: Array) -> Array:
    return Array(ary.queue, ary.shape, ary.dtype)


def zeros_like(ary: Array) -> Array:
    return empty_like(ary).fill(0)
