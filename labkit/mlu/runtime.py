"""The host's side of the card: device memory, copies, queues and notifiers. All times are simulated."""

from __future__ import annotations

import math
import weakref
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from labkit.compiler.types import Scalar
from labkit.errors import KernelError
from labkit.mlu import costs
from labkit.mlu.device import current
from labkit.mlu.dialect import ELEMENT_TYPES

_PICOSECONDS = 10**12
"""Clocks count whole picoseconds, so that a duration does not depend on what ran before it."""


class Allocation:
    """Bytes of GDRAM."""

    _live: ClassVar[weakref.WeakSet[Allocation]] = weakref.WeakSet()
    data: np.ndarray

    def __init__(self, nbytes: int, *, written: bool, read_only: bool = False) -> None:
        free = current().gdram_bytes - sum(each.data.size for each in list(self._live))
        if nbytes > free:
            raise KernelError("capacity", f"{nbytes:,} bytes of GDRAM are wanted, but only {free:,} are free.")
        try:
            self.data = np.zeros(nbytes, np.uint8)
            self.unwritten = None if written else np.ones(nbytes, np.uint8)
            """Non-zero for each byte that is still poison; None if there never was any."""
        except MemoryError:
            raise KernelError("capacity", f"This computer has no room to simulate {nbytes:,} bytes of GDRAM.") from None
        self.read_only = read_only
        self.changed = False
        """Whether a kernel has written to it."""
        self._live.add(self)


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """An array in GDRAM. It stays there between launches, and a kernel receives it as a flat pointer."""

    allocation: Allocation
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def contents(self) -> np.ndarray:
        """The simulator's own view of the data, with no check and no time taken."""
        return self.allocation.data[self.offset : self.offset + self.nbytes].view(self.dtype).reshape(self.shape)

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} in GDRAM>"

    def __getitem__(self, index: int | slice) -> DeviceArray:
        """One row, or a run of rows, along the first axis."""
        rows = range(self.shape[0])[index]
        if isinstance(rows, range) and rows.step != 1:
            raise KernelError("launch", "A slice of device memory cannot have a step.")
        first, shape = (rows.start, (len(rows), *self.shape[1:])) if isinstance(rows, range) else (rows, self.shape[1:])
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return DeviceArray(self.allocation, self.offset + first * row_bytes, shape, self.dtype)

    def ravel(self) -> DeviceArray:
        return DeviceArray(self.allocation, self.offset, (self.size,), self.dtype)

    def require_written(self, name: str, advice: str = "") -> None:
        """Raise unless every element has been written."""
        marks = self.allocation.unwritten
        if marks is None or not (marks := marks[self.offset : self.offset + self.nbytes]).any():
            return
        missing = marks.view(f"u{self.dtype.itemsize}") != 0
        count, first = np.count_nonzero(missing), int(missing.argmax())
        if count == self.size:
            raise KernelError("uninitialised", f"Nothing was written to {name}. {advice}".strip())
        detail = f"{count:,} of the {self.size:,} elements of {name} were never written, starting at element {first:,}."
        raise KernelError("uninitialised", f"{detail} {advice}".strip())

    def copy_to_host(self, out: np.ndarray | None = None, queue: Queue | None = None) -> np.ndarray:
        self.require_written("the device array", "Copy back only the part that a kernel or a copy has filled.")
        if out is None:
            out = np.empty(self.shape, self.dtype)
        self._require_same(out)
        out[...] = self.contents.reshape(out.shape)
        _copy_on(queue, self.nbytes)
        return out

    def copy_from_host(self, array: np.ndarray, queue: Queue | None = None) -> None:
        self._require_same(array)
        self.contents[...] = array.reshape(self.shape)
        if self.allocation.unwritten is not None:
            self.allocation.unwritten[self.offset : self.offset + self.nbytes] = 0
        _copy_on(queue, self.nbytes)

    def _require_same(self, array: np.ndarray) -> None:
        if array.size != self.size or array.dtype.name != self.dtype.name:
            sides = f"{array.size:,} of {array.dtype} on the host and {self.size:,} of {self.dtype} on the card"
            raise KernelError("launch", f"A copy needs the same elements at both ends, but there are {sides}.")


def storable(dtype: npt.DTypeLike, what: str) -> np.dtype:
    """The type in the card's byte order, if its memory can hold it."""
    scalar = Scalar.of(np.dtype(dtype))
    if scalar is None or scalar not in ELEMENT_TYPES:
        detail = f"{what} holds {np.dtype(dtype)}, which the MLU does not have."
        raise KernelError("launch", f"{detail} Convert it first, as with .astype(np.float16) or .astype(np.float32).")
    return scalar.dtype


def malloc(shape: int | tuple[int, ...], dtype: npt.DTypeLike) -> DeviceArray:
    """Device memory that is poison until it is written. It is freed with its last reference."""
    sizes = tuple(map(int, shape)) if isinstance(shape, tuple | list) else (int(shape),)
    if any(size < 0 for size in sizes):
        raise KernelError("launch", f"The shape {sizes} has a negative size.")
    element = storable(dtype, "The array")
    return DeviceArray(Allocation(math.prod(sizes) * element.itemsize, written=False), 0, sizes, element)


def place(array: np.ndarray, what: str = "The array", *, read_only: bool = False) -> DeviceArray:
    """A copy in GDRAM, taking no simulated time."""
    element = storable(array.dtype, what)
    placed = DeviceArray(Allocation(array.nbytes, written=True, read_only=read_only), 0, array.shape, element)
    placed.contents[...] = array
    return placed


def to_device(array: Any, queue: Queue | None = None) -> DeviceArray:
    """Copy an array from the host into new device memory."""
    placed = place(np.asarray(array))
    _copy_on(queue, placed.nbytes)
    return placed


class Queue:
    """Copies and launches that happen in order while the host carries on.

    The card runs one kernel and one host copy at a time (assumed), so it takes two queues to overlap those.
    """

    _busy_until: ClassVar[dict[str, int]] = {"host": 0, "cores": 0, "link": 0}

    def __init__(self) -> None:
        self._time = 0

    def sync(self) -> None:
        """Make the host wait for everything in the queue."""
        self._busy_until["host"] = self._now()

    def _now(self) -> int:
        return max(self._time, self._busy_until["host"])

    def _occupy(self, resource: str, seconds: float) -> None:
        self._time = max(self._now(), self._busy_until[resource]) + round(seconds * _PICOSECONDS)
        self._busy_until[resource] = self._time


def _use(queue: Queue | None, resource: str, seconds: float) -> None:
    """Work that names no queue blocks the host."""
    chosen = queue or Queue()
    chosen._occupy(resource, seconds)
    if queue is None:
        chosen.sync()


def _copy_on(queue: Queue | None, nbytes: int) -> None:
    _use(queue, "link", costs.host_copy_seconds(current(), nbytes))


def launch_on(queue: Queue | None, seconds: float) -> None:
    _use(queue, "cores", seconds)


class Notifier:
    """A mark in a queue, for timing what lies between two of them."""

    def __init__(self) -> None:
        self._time: int | None = None

    def place(self, queue: Queue | None = None) -> Notifier:
        self._time = (queue or Queue())._now()
        return self

    def seconds_until(self, later: Notifier) -> float:
        """Simulated seconds from this notifier to another."""
        if self._time is None or later._time is None:
            raise KernelError("launch", "Place both notifiers before asking for the time between them.")
        return (later._time - self._time) / _PICOSECONDS
