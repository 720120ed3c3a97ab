"""The host's side of the GPU, with Numba's names: device arrays, streams and events. All times are simulated."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from labkit.errors import KernelError
from labkit.runtime import queues
from labkit.runtime.memory import Tensor
from labkit.runtime.queues import Notifier, Queue
from labkit.simt.device import current


class Stream(Queue):
    def synchronize(self) -> None:
        self.sync()

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        yield self
        self.sync()


def queue_of(stream: Any) -> Queue | None:
    """Numba writes the default stream as 0. Work in it waits for all other streams."""
    if isinstance(stream, Queue):
        return stream
    if stream not in (0, None):
        raise KernelError("launch", f"The stream is {stream!r}, but it must come from cuda.stream(), or be 0.")
    queues.sync_all()
    return None


def _copy_on(stream: Any, nbytes: int) -> None:
    queues.use(queue_of(stream), "link", current().host_copy_seconds(nbytes))


class Event(Notifier):
    def record(self, stream: Any = 0) -> None:
        self.place(queue_of(stream))

    def wait(self, stream: Any = 0) -> None:
        """Hold the stream's later work back until this event."""
        (queue_of(stream) or Queue()).wait_for(self)

    def synchronize(self) -> None:
        waiting = Queue()
        waiting.wait_for(self)
        waiting.sync()

    def query(self) -> bool:
        return True

    def elapsed_time(self, evtend: Event) -> float:
        """In simulated milliseconds."""
        return self.seconds_until(evtend) * 1e3


class DeviceNDArray(Tensor):
    """An array in the GPU's global memory. It stays there between launches."""

    def __repr__(self) -> str:
        return f"<DeviceNDArray {self.dtype}{list(self.shape)}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.copy_to_host(), dtype)

    def _part(self, index: Any) -> Self:
        parts = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, int | np.integer | slice) for part in parts):
            raise KernelError(
                "launch", "A device array takes integers and slices as indices. Copy it to the host first."
            )
        return self.viewed_as(self.contents[(*parts, ...)])

    def __getitem__(self, index: Any) -> Any:
        """A view; or, for one element, a copy of it."""
        part = self._part(index)
        return part if part.ndim else part.copy_to_host()[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        part = self._part(index)
        part.copy_to_device(np.broadcast_to(np.asarray(value, self.dtype), part.shape))

    @property
    def T(self) -> Self:
        return self.transpose()

    def transpose(self, axes: Any = None) -> Self:
        return self.viewed_as(self.contents.transpose(axes))

    def view(self, dtype: npt.DTypeLike) -> Self:
        return self.viewed_as(self.contents.view(dtype))

    def is_c_contiguous(self) -> bool:
        return self.spacing is None

    def copy_to_host(self, ary: np.ndarray | None = None, stream: Any = 0) -> np.ndarray:
        """Elements that nothing has written are garbage on a real card. Here they are NaN, or all ones."""
        if ary is None:
            ary = np.empty(self.shape, self.dtype)
        self.require_like(ary)
        ary[...] = self.contents.reshape(ary.shape)
        if (marks := self.poison) is not None:
            garbage = np.full(self.dtype.itemsize, 1 if self.dtype == bool else 0xFF, np.uint8).view(self.dtype)[0]
            np.copyto(ary, garbage, where=marks.reshape(ary.shape) != 0)
        _copy_on(stream, self.nbytes)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        """Fill this array from another, on the host or on the device."""
        self.fill_from(ary.contents if isinstance(ary, Tensor) else np.asarray(ary))
        if not isinstance(ary, Tensor):
            _copy_on(stream, self.nbytes)
        elif ary.poison is not None and self.poison is not None:
            self.poison[...] = ary.poison.reshape(self.shape)


def place(array: np.ndarray, what: str = "The array", *, read_only: bool = False) -> DeviceNDArray:
    """A copy that takes no simulated time. An array in Fortran's order keeps it, as that decides the coalescing."""
    is_transposed = array.flags.f_contiguous and not array.flags.c_contiguous
    placed = DeviceNDArray.holding(
        array.T if is_transposed else array, what, read_only=read_only, capacity=current().dram_bytes
    )
    return placed.T if is_transposed else placed


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceNDArray | None = None) -> DeviceNDArray:
    """Copy an array to the GPU: into ``to``, or into new memory."""
    if to is not None:
        if copy:
            to.copy_to_device(obj, stream)
        return to
    if isinstance(obj, DeviceNDArray):
        return obj
    if not copy:
        return device_array_like(np.asarray(obj))
    placed = place(np.asarray(obj))
    _copy_on(stream, placed.nbytes)
    return placed


def device_array(
    shape: Any, dtype: npt.DTypeLike = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceNDArray:
    """Device memory that holds garbage until it is written."""
    if strides is not None or order not in ("C", "F"):
        raise KernelError("launch", 'A new device array takes no strides, and its order is "C" or "F".')
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    made = DeviceNDArray.empty(sizes[::-1] if order == "F" else sizes, _as_dtype(dtype), current().dram_bytes)
    return made.T if order == "F" else made


def _as_dtype(dtype: Any) -> Any:
    return str(dtype) if type(dtype).__module__.startswith("numba.") else dtype


def device_array_like(ary: Any, stream: Any = 0) -> DeviceNDArray:
    flags = (ary.contents if isinstance(ary, Tensor) else ary).flags
    return device_array(ary.shape, ary.dtype, order="F" if flags.f_contiguous and not flags.c_contiguous else "C")


def pinned_array(shape: Any, dtype: npt.DTypeLike = np.float64, order: Any = "C") -> np.ndarray:
    """An ordinary array: every copy here has the speed of one from pinned memory."""
    return np.empty(shape, dtype, order)


def stream() -> Stream:
    return Stream()


def event(timing: bool = True) -> Event:
    return Event()


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """In simulated milliseconds."""
    return evtstart.elapsed_time(evtend)


def synchronize() -> None:
    queues.sync_all()


def is_available() -> bool:
    return True
