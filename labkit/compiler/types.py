"""The types of run-time values."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

import numpy as np


class Scalar(Enum):
    """A number's type. The value is NumPy's name for it."""

    BOOL = "bool"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    UINT16 = "uint16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    UINT64 = "uint64"
    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    def __init__(self, numpy_name: str) -> None:
        self.dtype = np.dtype(numpy_name)
        self.size: int = self.dtype.itemsize
        self.is_float: bool = self.dtype.kind == "f"
        self.is_signed: bool = self.dtype.kind == "i"

    def __str__(self) -> str:
        return str(self.value)

    @classmethod
    def of(cls, dtype: np.dtype) -> Scalar | None:
        return _BY_NAME.get(dtype.name)

    @classmethod
    def named(cls, name: str) -> Scalar | None:
        return _BY_NAME.get(name)


_BY_NAME = {scalar.value: scalar for scalar in Scalar} | {"half": Scalar.FLOAT16, "single": Scalar.FLOAT32}


@dataclass(frozen=True)
class Array:
    """A window on memory. Which memory is known only at run time. An MLU pointer has one dimension."""

    element: Scalar
    ndim: int = 1

    def __str__(self) -> str:
        return f"{self.element}[{','.join(':' * self.ndim)}]"


Type = Scalar | Array
