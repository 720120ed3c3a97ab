"""The commands other than kernels."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from labkit.opencl.constants import map_flags
from labkit.opencl.dispatch import CommandQueue, Event, checked_queue
from labkit.opencl.errors import LogicError
from labkit.opencl.memory import Buffer, host_bytes
from labkit.runtime.memory import Tensor

Events = Iterable[Event] | None


def _over_the_link(queue: CommandQueue, name: str, nbytes: int, wait_for: Events, *, blocks: bool) -> Event:
    event = queue.submit("copy", name, "link", queue.device.table.host_copy_seconds(nbytes), wait_for, nbytes=nbytes)
    if blocks:
        event.wait()
    return event


def _on_the_device(queue: CommandQueue, name: str, nbytes: int, passes: int, wait_for: Events) -> Event:
    """Priced as a kernel that runs at the speed of DRAM (assumed)."""
    table = queue.device.table
    seconds = (table.launch_cycles + passes * nbytes / table.dram_rate) / table.clock_hz
    return queue.submit("copy", name, "cores", seconds, wait_for, nbytes=nbytes)


def enqueue_copy(
    queue: CommandQueue,
    dest: Any,
    src: Any,
    *,
    wait_for: Events = None,
    is_blocking: bool = True,
    src_offset: int = 0,
    dst_offset: int = 0,
    device_offset: int = 0,
    byte_count: int | None = None,
) -> Event:
    """Between a buffer and the host, as many bytes as the host's array has; or from one buffer to another."""
    checked_queue(queue)
    if isinstance(dest, Buffer) and isinstance(src, Buffer):
        count = min(src.size - src_offset, dest.size - dst_offset) if byte_count is None else byte_count
        _move(dest.part(dst_offset, count), src.part(src_offset, count))
        return _on_the_device(queue, "device to device", count, 2, wait_for)
    if isinstance(dest, Buffer):
        data = host_bytes(src)
        dest.part(dst_offset or device_offset, data.size).fill_from(data)
        return _over_the_link(queue, "host to device", data.size, wait_for, blocks=is_blocking)
    if not isinstance(src, Buffer):
        raise LogicError("INVALID_MEM_OBJECT", "One end of a copy must be a Buffer. For an Array, pass its .data.")
    data = host_bytes(dest, writable=True)
    data[...] = src.part(src_offset or device_offset, data.size).contents
    return _over_the_link(queue, "device to host", data.size, wait_for, blocks=is_blocking)


def _move(target: Tensor, source: Tensor) -> None:
    unwritten = None if source.poison is None else source.poison.copy()
    target.fill_from(source.contents)
    if unwritten is not None and (marks := target.poison) is not None:
        marks[...] = unwritten


def enqueue_fill_buffer(
    queue: CommandQueue, mem: Buffer, pattern: Any, offset: int, size: int, wait_for: Events = None
) -> Event:
    checked_queue(queue)
    unit, target = host_bytes(pattern), mem.part(offset, size)
    if not unit.size or size % unit.size:
        raise LogicError("INVALID_VALUE", f"{size:,} bytes cannot be filled with a pattern of {unit.size}.")
    target.fill_from(np.tile(unit, size // unit.size))
    return _on_the_device(queue, "fill", size, 1, wait_for)


class MemoryMap:
    """The ``base`` of a mapped array. What the host writes there reaches the device when this is released."""

    def __init__(self, queue: CommandQueue, region: Buffer, flags: int, array: np.ndarray) -> None:
        self._queue, self._region, self._flags, self._array = queue, region, flags, array
        self.__array_interface__ = array.__array_interface__

    def release(self, queue: CommandQueue | None = None, wait_for: Events = None) -> Event:
        if self._flags == map_flags.READ:
            return enqueue_marker(queue or self._queue, wait_for)
        return enqueue_copy(queue or self._queue, self._region, self._array, wait_for=wait_for, is_blocking=False)

    def __enter__(self) -> MemoryMap:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def enqueue_map_buffer(
    queue: CommandQueue,
    buf: Buffer,
    flags: int,
    offset: int,
    shape: int | tuple[int, ...],
    dtype: npt.DTypeLike,
    order: Any = "C",
    wait_for: Events = None,
    is_blocking: bool = True,
) -> tuple[np.ndarray, Event]:
    region = buf.get_sub_region(offset, math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize)
    if buf.hostbuf is None:
        array = np.empty(shape, dtype, order)
    else:
        array = np.ndarray(shape, dtype, host_bytes(buf.hostbuf), region.offset, order=order)
    event = enqueue_copy(queue, array, region, wait_for=wait_for, is_blocking=is_blocking)
    return np.asarray(MemoryMap(queue, region, flags, array)), event


def enqueue_marker(queue: CommandQueue, wait_for: Events = None) -> Event:
    """A packet that does nothing but wait for the earlier ones, and for these events."""
    return checked_queue(queue).submit("barrier", "marker", None, 0, wait_for)


enqueue_barrier = enqueue_marker
