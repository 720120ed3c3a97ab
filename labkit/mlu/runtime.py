"""The MLU's runtime: device memory, and copies to and from it. All times are simulated."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import numpy.typing as npt

from labkit.compiler.types import Scalar
from labkit.errors import KernelError, KernelWarning
from labkit.mlu import costs
from labkit.mlu.device import current
from labkit.mlu.operations import ELEMENT_TYPES
from labkit.runtime import checks, queues
from labkit.runtime.memory import Tensor
from labkit.runtime.queues import Queue


class DeviceArray(Tensor):
    """An array in GDRAM. It stays there between launches, and a kernel receives it as a flat pointer."""

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} in GDRAM>"

    def copy_to_host(self, out: np.ndarray | None = None, queue: Queue | None = None) -> np.ndarray:
        try:
            self.require_written("the device array", "Copy back only the part that a kernel or a copy has filled.")
        except KernelError as fault:
            if not checks.warn_only():
                raise
            warnings.warn(str(fault), KernelWarning, stacklevel=2)
        if out is None:
            out = np.empty(self.shape, self.dtype)
        self.require_like(out)
        out[...] = self.contents.reshape(out.shape)
        _copy_on(queue, self.nbytes)
        return out

    def copy_from_host(self, array: np.ndarray, queue: Queue | None = None) -> None:
        self.fill_from(array)
        _copy_on(queue, self.nbytes)


def storable(dtype: npt.DTypeLike, what: str) -> np.dtype:
    """The type in the card's byte order, if its memory can hold it."""
    scalar = Scalar.of(np.dtype(dtype))
    if scalar is None or scalar not in ELEMENT_TYPES:
        detail = f"{what} holds {np.dtype(dtype)}, which the MLU does not have."
        raise KernelError("launch", f"{detail} Convert it first, as with .astype(np.float16) or .astype(np.float32).")
    return scalar.dtype


def malloc(shape: int | tuple[int, ...], dtype: npt.DTypeLike) -> DeviceArray:
    """Device memory that is poison until it is written. It is freed with its last reference."""
    return DeviceArray.empty(shape, storable(dtype, "The array"), current().gdram_bytes)


def place(array: np.ndarray, what: str = "The array", *, read_only: bool = False) -> DeviceArray:
    """A copy in GDRAM, taking no simulated time."""
    storable(array.dtype, what)
    return DeviceArray.holding(array, what, read_only=read_only, capacity=current().gdram_bytes)


def to_device(array: Any, queue: Queue | None = None) -> DeviceArray:
    """Copy an array from the host into new device memory."""
    placed = place(np.asarray(array))
    _copy_on(queue, placed.nbytes)
    return placed


def _copy_on(queue: Queue | None, nbytes: int) -> None:
    queues.use(queue, "link", costs.host_copy_seconds(current(), nbytes))
