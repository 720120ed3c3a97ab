"""The IR operations that a language for the GPU may use, beyond those of `labkit.compiler.ir`.

    special     -                   ``detail`` is one of `SPECIALS`; an int32
    buffer      -                   ``detail`` is a `Declaration`
    dimension   a                   ``detail`` is the axis
    stride      a                   the same, in bytes
    size        a
    load        a, i...             ``detail`` is an `Access`, here and in the next two
    store       a, i..., x
    atomic      a, i..., x[, y]     gives the old value; for "cas", x is expected and y is new
    subarray    a, operands...      ``detail`` has a `Cut` for each leading axis
    offset      p, i                a one-dimensional array moved by i elements, with no check
    view        p                   the same with the result's element type
    null        -                   a pointer to nothing
    address     p                   p as an int64, for comparing pointers
    barrier     [x]                 ``detail`` is None or one of `BARRIERS`
    syncwarp    mask
    shuffle     mask, x, lane       ``detail`` is "index", "up", "down" or "xor"
    vote        mask, x             ``detail`` is "ballot", "all", "any" or "eq"
    activemask  -
    fence       -
    leave       -                   the thread returns early, so that barriers no longer wait for it
    copy_async  target, source      ``detail`` is 4, 8 or 16 bytes, to copy from global to shared memory
    commit      -                   the thread's copies since its last commit become a group
    wait_copies n                   wait for all the thread's groups but the last n

These two have several results. Each gives an int32 t, and ``component t`` then gives result number ``detail``.

    mma         8 a, 4 b, 4 c       PTX's ``mma.m16n8k16`` on the tensor core: 4 results of c's type
    load_matrix p, rows, columns    a 16 x 16 tile of 2-byte elements, as the 8 a of an ``mma``. The last two operands
                                    are the strides in elements, and one of them is the constant 1

These are pure, and have their result's type throughout: ``select`` (condition, x, y), ``fma``, ``popc``, ``clz``,
``brev``, ``ffs``, ``copysign`` and the rest of `isa.FUNCTIONS`. So is ``bitcast``, which gives its operand's
bits as another type of the same size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from labkit.compiler.dialect import Dialect
from labkit.compiler.types import Array, Scalar
from labkit.errors import Location

SPECIALS = (
    *(f"{name}.{axis}" for name in ("threadIdx", "blockIdx", "blockDim", "gridDim") for axis in "xyz"),
    "laneid",
)
ATOMICS = ("add", "sub", "and", "or", "xor", "min", "max", "nanmin", "nanmax", "inc", "dec", "exch", "cas")
BARRIERS = ("plain", "count", "and", "or", "shared", "global", "grid")
"""Three combine x over the block. Two order only that space, as OpenCL's flags can. The last waits for every block."""
MOST_DIMENSIONS = 8


@dataclass(frozen=True)
class Strided(Array):
    """An array with a shape and strides."""

    words: ClassVar[str] = "an array of"


@dataclass(frozen=True, eq=False)
class Declaration:
    name: str
    space: str
    """"shared", "local" or "constant"."""
    element: Scalar
    shape: tuple[int, ...] | None
    """None for the block's dynamic shared memory, whose size the launch gives."""
    contents: np.ndarray | None = None
    """Of constant memory."""
    location: Location | None = None
    """Filled in by the back end."""
    site: object = None
    """Shared arrays with an equal site are one array, as when a function that declares one is called twice."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.size if self.shape is not None else 0


@dataclass(frozen=True)
class Access:
    pointer: bool = False
    """As in C: a negative index does not count from the end, and only the whole allocation bounds it."""
    atomic: str = ""
    """One of `ATOMICS`."""
    volatile: bool = False
    """It is never merged, moved out of a loop or dropped."""
    align: int = 0
    within: int = 0
    """The element is this many bytes into an object with that alignment, whose elements may be accessed at once."""


@dataclass(frozen=True)
class Cut:
    """What a subscript does to one axis. An index takes one operand; a slice, one for each part that it has."""

    is_slice: bool = False
    has_start: bool = False
    has_stop: bool = False
    has_step: bool = False


class GpuDialect(Dialect):
    """The base of a language whose kernels run on the GPU, where each number keeps its type."""

    integers_wrap = True

    def register_type(self, stored: Scalar) -> Scalar:
        return stored
