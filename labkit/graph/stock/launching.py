"""How the stock kernels are launched, and how their launches are collected."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labkit import cuda
from labkit.errors import LabkitError
from labkit.runtime import devices, queues
from labkit.runtime.arguments import HostArguments
from labkit.runtime.launch import Launch
from labkit.simt.configuration import Configuration
from labkit.simt.runtime import DeviceNDArray

THREADS = 128
ALL_LANES = 0xFFFFFFFF
ZERO, ONE = np.float32(0), np.float32(1)
"""A plain 0.0 or 1.0 is a float64, and would make the arithmetic beside it float64 too."""
LOWEST = np.float32(-np.inf)


class UnsupportedError(LabkitError):
    """No stock kernel takes these arguments."""


@dataclass(frozen=True)
class _Recording:
    detailed: bool
    launches: list[Launch] = field(default_factory=list)


_recordings: ContextVar[tuple[_Recording, ...]] = ContextVar("labkit_stock_recordings", default=())


@contextmanager
def recording(*, detailed: bool = False) -> Iterator[list[Launch]]:
    """A list that gets each stock launch of a ``with`` block. Views that follow one warp need `detailed`."""
    opened = _Recording(detailed)
    token = _recordings.set((*_recordings.get(), opened))
    try:
        yield opened.launches
    finally:
        _recordings.reset(token)


def record(launches: Sequence[Launch]) -> None:
    """Count launches that were made in another way, such as by a launcher."""
    for each in launches:
        queues.use(None, "cores", each.seconds)
    for opened in _recordings.get():
        opened.launches.extend(launches)


def launch(kernel: Any, grid: Any, block: Any, *given: object) -> None:
    """As ``kernel[grid, block](*given)`` on device arrays, but recorded, and traced only if that was asked for."""
    kernel.check_count(len(given))
    if any(isinstance(each, np.ndarray) for each in given):
        raise UnsupportedError(f"{kernel.__name__} was given a NumPy array. Copy it with cuda.to_device first.")
    arguments = HostArguments(dict(zip(kernel.parameters, given, strict=True))).values
    detailed = any(opened.detailed for opened in _recordings.get())
    shape = Configuration.checked(grid, block)
    record([kernel.launch(shape, arguments, step_limit=devices.step_limit(), detailed=detailed)])


def for_each(kernel: Any, count: int, *given: object) -> None:
    """Launch a thread for each of `count` things."""
    launch(kernel, blocks(count), THREADS, *given)


def blocks(count: int, size: int = THREADS) -> int:
    return -(-count // size)


def floats(shape: Sequence[int]) -> DeviceNDArray:
    return cuda.device_array(tuple(shape), np.float32)


def need(holds: bool, problem: str) -> None:
    if not holds:
        raise UnsupportedError(problem)


def need_floats(*arrays: DeviceNDArray, ndim: int | None = None) -> None:
    for array in arrays:
        need(isinstance(array, DeviceNDArray), "The stock kernels take device arrays: use cuda.to_device.")
        need(array.dtype == np.float32, f"The stock kernels take float32, not {array.dtype}.")
        need(ndim in (None, array.ndim), f"The shape {array.shape} does not have {ndim} dimensions.")
        need(array.size > 0, f"An array of shape {array.shape} is empty.")
        need(array.is_c_contiguous(), "An array's rows must be in order, with no gaps.")


def need_shape(array: DeviceNDArray, shape: Sequence[int]) -> None:
    need(array.shape == tuple(shape), f"An array has the shape {array.shape}, but {tuple(shape)} is needed.")


def viewed(array: DeviceNDArray, view: Callable[[np.ndarray], np.ndarray]) -> DeviceNDArray:
    """The same memory, seen as a NumPy view would see it. Nothing is copied."""
    return array.viewed_as(view(array.contents))
