"""Records with named fields that Python and native code share."""

from __future__ import annotations

import dataclasses
from enum import IntEnum
from typing import Annotated, Any, get_type_hints

import numpy as np

from labkit.compiler.types import Scalar
from labkit.runtime.devices import Device

numbered: Any = IntEnum
"""Makes an enum from a list of names."""
Kind = numbered("Kind", [scalar.name for scalar in Scalar], module=__name__)
"""A `Scalar` as a number."""

Address = int
Int32 = Annotated[int, np.int32]
Int16 = Annotated[int, np.int16]
Int8 = Annotated[int, np.int8]


class Struct:
    """Subclasses declare fields by annotation. They are never instantiated: they describe a NumPy record."""

    dtype: Any

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        del hints["dtype"]
        widths = {int: np.int64, float: np.float64, bool: np.bool_, Int32: np.int32, Int16: np.int16, Int8: np.int8}
        cls.dtype = np.dtype([(name, widths.get(hint) or dtype_of(hint)) for name, hint in hints.items()], align=True)

    @classmethod
    def table(cls, *shape: int) -> np.ndarray:
        """Records with every field zero."""
        return np.zeros(shape, cls.dtype)


def address_of(array: np.ndarray) -> Address:
    return int(array.ctypes.data)


def dtype_of(table: type[Device | Struct]) -> np.dtype:
    """The record of a struct, or of a device table, whose fields are all doubles."""
    if issubclass(table, Struct):
        return table.dtype
    return np.dtype([(row.name, np.float64) for row in dataclasses.fields(table) if row.metadata], align=True)
