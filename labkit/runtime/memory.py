"""Device memory, and arrays in it."""

from __future__ import annotations

import copy
import math
import weakref
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import numpy.typing as npt

from labkit.compiler.types import Scalar
from labkit.errors import KernelError


def padded(nbytes: int, unit: int) -> int:
    return -(-nbytes // unit) * unit


class Allocation:
    """Bytes of device memory."""

    _live: ClassVar[weakref.WeakSet[Allocation]] = weakref.WeakSet()
    data: np.ndarray

    def __init__(self, nbytes: int, *, written: bool, read_only: bool = False, capacity: float = math.inf) -> None:
        """``capacity`` is the device's memory, if it is known yet which device this is for."""
        free = capacity if capacity == math.inf else capacity - self.bytes_in_use()
        if nbytes > free:
            raise KernelError("capacity", f"{nbytes:,} bytes of device memory are wanted, but only {free:,} are free.")
        try:
            self.data = np.zeros(nbytes, np.uint8)
            self.unwritten = None if written else np.ones(nbytes, np.uint8)
            """Non-zero for each byte that is still poison; None if there never was any."""
        except (MemoryError, ValueError):
            detail = f"This computer has no room to simulate {nbytes:,} bytes of device memory."
            raise KernelError("capacity", detail) from None
        self.read_only = read_only
        self.is_temporary = False
        """Whether it only holds a NumPy argument for one launch."""
        self.changed = False
        """Whether a kernel has written to it."""
        self._live.add(self)

    @classmethod
    def bytes_in_use(cls) -> int:
        return sum(each.data.size for each in list(cls._live))

    def copy(self, *, may_be_written: bool = True) -> Allocation:
        """The simulator's own copy, which takes none of the device's memory."""
        twin = copy.copy(self)
        if self.is_temporary and not may_be_written:
            return twin
        twin.data, twin.unwritten = self.data.copy(), None if self.unwritten is None else self.unwritten.copy()
        return twin

    def restore(self, twin: Allocation) -> None:
        """Go back to what a `copy` holds."""
        self.data[:], self.changed = twin.data, twin.changed
        if self.unwritten is not None and twin.unwritten is not None:
            self.unwritten[:] = twin.unwritten


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array in device memory. Each machine's runtime has a subclass that can be copied to and from the host."""

    allocation: Allocation
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    spacing: tuple[int, ...] | None = None
    """The strides in bytes; None for rows that follow each other with no gap, as in C."""

    @staticmethod
    def element_type(dtype: npt.DTypeLike, what: str) -> np.dtype:
        return element_type(dtype, what)

    @classmethod
    def empty(cls, shape: Any, dtype: npt.DTypeLike, capacity: float = math.inf) -> Self:
        """Memory that is poison until it is written. It is freed with its last reference."""
        sizes = tuple(map(int, shape)) if isinstance(shape, tuple | list) else (int(shape),)
        if any(size < 0 for size in sizes):
            raise KernelError("launch", f"The shape {sizes} has a negative size.")
        element = cls.element_type(dtype, "The array")
        return cls(Allocation(math.prod(sizes) * element.itemsize, written=False, capacity=capacity), 0, sizes, element)

    @classmethod
    def holding(
        cls, array: np.ndarray, what: str = "The array", *, read_only: bool = False, capacity: float = math.inf
    ) -> Self:
        """A copy of the array, taking no simulated time."""
        element = cls.element_type(array.dtype, what)
        placed = cls(
            Allocation(array.nbytes, written=True, read_only=read_only, capacity=capacity), 0, array.shape, element
        )
        placed.contents[...] = array
        return placed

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
    def strides(self) -> tuple[int, ...]:
        itemsize = self.dtype.itemsize
        return self.spacing or tuple(itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))

    @property
    def contents(self) -> np.ndarray:
        """The simulator's own view of the data, with no check and no time taken."""
        return self._laid_over(self.allocation.data, self.dtype)

    @property
    def poison(self) -> np.ndarray | None:
        """Non-zero for each element that is not wholly written; None if none ever was."""
        marks = self.allocation.unwritten
        return None if marks is None else self._laid_over(marks, np.dtype(f"u{self.dtype.itemsize}"))

    def _laid_over(self, memory: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if not self.size:
            return np.empty(self.shape, dtype)
        return np.ndarray(self.shape, dtype, memory, self.offset, self.spacing)

    def viewed_as(self, view: np.ndarray) -> Self:
        """The tensor for a NumPy view of `contents`."""
        offset = view.ctypes.data - self.allocation.data.ctypes.data if view.size else 0
        spacing = None if view.flags.c_contiguous else view.strides
        return replace(self, offset=offset, shape=view.shape, dtype=view.dtype, spacing=spacing)

    def __getitem__(self, index: int | slice) -> Self:
        """One row, or a run of rows, along the first axis."""
        rows = range(self.shape[0])[index]
        if isinstance(rows, range) and rows.step != 1:
            raise KernelError("launch", "A slice of device memory cannot have a step.")
        first, shape = (rows.start, (len(rows), *self.shape[1:])) if isinstance(rows, range) else (rows, self.shape[1:])
        row_bytes = self.spacing[0] if self.spacing else math.prod(self.shape[1:]) * self.dtype.itemsize
        spacing = self.spacing[self.ndim - len(shape) :] if self.spacing else None
        return replace(self, offset=self.offset + first * row_bytes, shape=shape, spacing=spacing or None)

    def reshape(self, *shape: Any) -> Self:
        """The same elements in another shape, in which one size may be -1."""
        sizes = [int(size) for size in (shape[0] if shape and isinstance(shape[0], tuple | list) else shape)]
        wanted, known = tuple(sizes), math.prod(size for size in sizes if size != -1)
        if sizes.count(-1) == 1 and known > 0:
            sizes[sizes.index(-1)] = self.size // known
        if math.prod(sizes) != self.size or any(size < 0 for size in sizes):
            raise KernelError("launch", f"An array of shape {self.shape} cannot be reshaped to {wanted}.")
        if self.spacing:
            raise KernelError("launch", "An array whose rows are not in order, with no gaps, cannot be reshaped.")
        return replace(self, shape=tuple(sizes))

    def ravel(self) -> Self:
        return self.reshape(self.size)

    def require_written(self, name: str, advice: str = "") -> None:
        """Raise unless every element has been written."""
        marks = self.poison
        if marks is None or not marks.any():
            return
        missing = marks != 0
        count, first = np.count_nonzero(missing), int(missing.argmax())
        if count == self.size:
            raise KernelError("uninitialised", f"Nothing was written to {name}. {advice}".strip())
        detail = f"{count:,} of the {self.size:,} elements of {name} were never written, starting at element {first:,}."
        raise KernelError("uninitialised", f"{detail} {advice}".strip())

    def fill_from(self, array: np.ndarray) -> None:
        """Overwrite every element, taking no simulated time."""
        self.require_like(array)
        self.contents[...] = array.reshape(self.shape)
        if (marks := self.poison) is not None:
            marks[...] = 0

    def require_like(self, array: np.ndarray) -> None:
        if array.size != self.size or array.dtype.name != self.dtype.name:
            sides = f"{array.size:,} of {array.dtype} on the host and {self.size:,} of {self.dtype} on the card"
            raise KernelError("launch", f"A copy needs the same elements at both ends, but there are {sides}.")


def element_type(dtype: npt.DTypeLike, what: str) -> np.dtype:
    """The type in the card's byte order, if it is a number that a kernel can work on."""
    scalar = Scalar.of(np.dtype(dtype))
    if scalar is None:
        detail = f"{what} holds {np.dtype(dtype)}, but device memory holds only numbers."
        raise KernelError("launch", f"{detail} Convert it first, as with .astype(np.float32).")
    return scalar.dtype
