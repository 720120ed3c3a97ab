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
        self.synchronize()


class _DefaultStream(Stream):
    def synchronize(self) -> None:
        queues.sync_all()

    def __bool__(self) -> bool:
        return False


def queue_of(stream: Any) -> Queue | None:
    """Numba writes the default stream as 0. Work in it waits for all other streams."""
    if isinstance(stream, Queue) and stream:
        return stream
    if stream not in (0, None) and not isinstance(stream, Queue):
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

    @staticmethod
    def element_type(dtype: npt.DTypeLike, what: str) -> np.dtype:
        kind = np.dtype(dtype)
        if kind.name in ("complex64", "complex128"):
            return np.dtype(kind.name)
        for name in kind.names or ():
            if DeviceNDArray.element_type(kind[name].base, f"The field {name}") != kind[name].base:
                raise KernelError("launch", f"The field {name} is not in this computer's byte order.")
        return kind if kind.names else Tensor.element_type(dtype, what)

    @property
    def fields(self) -> dict[str, Self]:
        """A view for each field of a record, or each part of a complex number. Other types have none."""
        data = self.contents
        if self.dtype.kind == "c":
            return {"real": self.viewed_as(data.real), "imag": self.viewed_as(data.imag)}
        return {name: self.viewed_as(data[name]) for name in self.dtype.names or ()}

    def __repr__(self) -> str:
        return f"<DeviceNDArray {self.dtype}{list(self.shape)}>"

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.copy_to_host(), dtype)

    def _part(self, index: Any) -> Self:
        if isinstance(index, str):
            return self.viewed_as(self.contents[index])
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

    def is_f_contiguous(self) -> bool:
        return bool(self.contents.flags.f_contiguous)

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def alloc_size(self) -> int:
        return self.nbytes

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        sizes = tuple(shape[0] if shape and isinstance(shape[0], tuple | list) else shape)
        return self.T.reshape(sizes[::-1]).T if order == "F" else super().reshape(sizes)

    def ravel(self, order: str = "C", stream: Any = 0) -> Self:
        is_fortran = order == "F" or (order in ("A", "K") and not self.is_c_contiguous())
        return self.reshape(self.size, order="F" if is_fortran else "C")

    def squeeze(self, axis: Any = None, stream: Any = 0) -> Self:
        return self.viewed_as(self.contents.squeeze(axis))

    def split(self, section: int, stream: Any = 0) -> Iterator[Self]:
        return (self._part(slice(start, start + section)) for start in range(0, len(self), section))

    def _leaves(self) -> list[DeviceNDArray]:
        return [leaf for each in self.fields.values() for leaf in each._leaves()] or [self]

    def fill_from(self, array: np.ndarray) -> None:
        self.require_like(array)
        self.contents[...] = array.reshape(self.shape)
        for leaf in self._leaves():
            if (marks := leaf.poison) is not None:
                marks[...] = 0

    def copy_to_host(self, ary: np.ndarray | None = None, stream: Any = 0) -> np.ndarray:
        """Elements that nothing has written are garbage on a real card. Here they are NaN, or all ones."""
        if ary is None:
            ary = np.empty(self.shape, self.dtype, "F" if self.is_f_contiguous() and self.spacing else "C")
        self.require_like(ary)
        data = self.contents
        if self.allocation.unwritten is not None:
            data = data.copy()
            for leaf, numbers in zip(self._leaves(), _host_leaves(data), strict=True):
                garbage = np.full(leaf.dtype.itemsize, 1 if leaf.dtype == bool else 0xFF, np.uint8).view(leaf.dtype)[0]
                np.copyto(numbers, garbage, where=leaf.poison != 0)
        ary[...] = data.reshape(ary.shape)
        _copy_on(stream, self.nbytes)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        """Fill this array from another, on the host or on the device."""
        ary = DeviceNDArray(**vars(ary)) if isinstance(ary, Tensor) else np.asarray(ary)
        self.fill_from(ary.contents if isinstance(ary, Tensor) else ary)
        if not isinstance(ary, Tensor):
            _copy_on(stream, self.nbytes)
            return
        sources = ary._leaves() if isinstance(ary, DeviceNDArray) else [ary]
        for target, source in zip(self._leaves(), sources, strict=True):
            if source.poison is not None and target.poison is not None:
                target.poison[...] = source.poison.reshape(target.shape)


def _host_leaves(data: np.ndarray) -> list[np.ndarray]:
    parts = [data.real, data.imag] if data.dtype.kind == "c" else [data[name] for name in data.dtype.names or ()]
    return [leaf for each in parts for leaf in _host_leaves(each)] or [data]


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
    return np.empty(shape, _as_dtype(dtype), order)


def default_stream() -> Stream:
    return _DefaultStream()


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
