"""Numba's rules for the types of mixed arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from labkit.compiler.types import Scalar

_KEEP_THEIR_TYPE = ("min", "max", "abs", "eq", "ne", "lt", "le", "gt", "ge")


def unify(left: Scalar, right: Scalar) -> Scalar:
    """The type of a variable that may hold either."""
    return Scalar(np.promote_types(left.dtype, right.dtype).name)


def operand_type(operation: str, types: Sequence[Scalar]) -> Scalar:
    if operation == "pow" and types[0].is_float and not types[1].is_float:
        return types[0]
    if operation == "neg" and types[0].size >= 4:  # Numba widens the result, but only after it has wrapped.
        return types[0]
    if operation in _KEEP_THEIR_TYPE:
        return reduce(unify, types)
    if any(kind.is_float for kind in types):  # Unlike NumPy, Numba does not trust a float32 to hold a uint16.
        widened: list[Scalar] = [Scalar.UINT32 if kind is Scalar.UINT16 else kind for kind in types]
        return reduce(unify, widened)
    if all(kind is Scalar.BOOL for kind in types):
        return Scalar.BOOL
    deciding = types[:1] if operation in ("shl", "shr") else types
    return Scalar.UINT64 if all(kind.dtype.kind == "u" for kind in deciding) else Scalar.INT64
