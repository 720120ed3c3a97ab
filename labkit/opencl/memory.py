"""Buffers: plain bytes of device memory, which each kernel reads as the type that it declares."""

from __future__ import annotations

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np

from labkit.opencl.constants import mem_flags
from labkit.opencl.errors import LogicError
from labkit.opencl.platforms import Context
from labkit.runtime import queues
from labkit.runtime.memory import Allocation, Tensor

_FROM_HOST = mem_flags.COPY_HOST_PTR | mem_flags.USE_HOST_PTR


def host_bytes(data: Any, *, writable: bool = False) -> np.ndarray:
    """A view of a host object's memory, in the order in which it lies there."""
    try:
        array = data if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
    except (TypeError, ValueError, BufferError):
        raise LogicError(
            "INVALID_VALUE", f"Host memory must be an array or bytes, not a {type(data).__name__}."
        ) from None
    if array.dtype.hasobject or not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise LogicError("INVALID_VALUE", "The host's array must be contiguous numbers. Use np.ascontiguousarray.")
    if writable and not array.flags.writeable:
        raise LogicError("INVALID_VALUE", "The host's array is read-only, so nothing can be copied into it.")
    return array.reshape(-1, order="A").view(np.uint8)


class LocalMemory(int):
    """The argument for a ``__local`` pointer: how many bytes each work-group gets there."""

    def __new__(cls, size: int) -> Self:
        if not isinstance(size, Integral) or size < 1:
            raise LogicError("INVALID_ARG_SIZE", f"Local memory takes a number of bytes, not {size!r}.")
        return super().__new__(cls, size)

    @property
    def size(self) -> int:
        return int(self)

    def __repr__(self) -> str:
        return f"LocalMemory({self.size})"


class Buffer:
    size: int
    offset: int
    """Of a sub-region, in its parent."""
    hostbuf: Any

    def __init__(self, context: Context, flags: int, size: int = 0, hostbuf: Any = None) -> None:
        if not isinstance(context, Context):
            raise LogicError(
                "INVALID_CONTEXT", f"The first argument must be a context, not a {type(context).__name__}."
            )
        if bool(flags & _FROM_HOST) != (hostbuf is not None):
            raise LogicError("INVALID_HOST_PTR", "Give hostbuf together with mem_flags.COPY_HOST_PTR, or give neither.")
        given = None if hostbuf is None else host_bytes(hostbuf)
        size = size or (0 if given is None else given.size)
        if not isinstance(size, Integral) or size < 1 or (given is not None and size > given.size):
            raise LogicError(
                "INVALID_BUFFER_SIZE", f"The size is {size!r}, but it must be 1 or more, and fit in hostbuf."
            )
        self.context, self.flags, self.size, self.offset = context, flags, int(size), 0
        self.hostbuf = hostbuf if flags & mem_flags.USE_HOST_PTR else None
        table, read_only = context.devices[0].table, bool(flags & mem_flags.READ_ONLY)
        self._allocation: Allocation | None = Allocation(
            self.size, written=given is not None, read_only=read_only, capacity=table.dram_bytes
        )
        if given is not None:
            self.part(0, self.size).fill_from(given[: self.size])
            queues.use(None, "link", table.host_copy_seconds(self.size))

    def part(self, start: int, nbytes: int) -> Tensor:
        if self._allocation is None:
            raise LogicError("INVALID_MEM_OBJECT", "This buffer has been released.")
        if not 0 <= start <= start + nbytes <= self.size:
            detail = f"{nbytes:,} bytes from byte {start:,} do not fit in a buffer of {self.size:,}."
            raise LogicError("INVALID_VALUE", detail)
        return Tensor(self._allocation, self.offset + int(start), (int(nbytes),), np.dtype(np.uint8))

    def typed(self, dtype: np.dtype) -> Tensor:
        whole = self.part(0, self.size)
        return Tensor(whole.allocation, whole.offset, (self.size // dtype.itemsize,), dtype)

    def get_sub_region(self, origin: int, size: int, flags: int = 0) -> Self:
        region = copy.copy(self)
        region.offset, region.size = self.part(origin, size).offset, int(size)
        return region

    def __getitem__(self, span: slice) -> Self:
        start, stop, step = span.indices(self.size)
        if step != 1:
            raise LogicError("INVALID_VALUE", "A slice of a buffer cannot have a step.")
        return self.get_sub_region(start, stop - start)

    def release(self) -> None:
        self._allocation = None

    def __repr__(self) -> str:
        return f"<Buffer of {self.size:,} bytes>"
