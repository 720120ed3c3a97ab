"""Numba's signatures, such as ``"void(float32[:], int32)"``, read as text and never evaluated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.compiler.types import Scalar
from labkit.errors import CompileError, Location
from labkit.languages.numba_cuda import complex_numbers
from labkit.simt.operations import Strided

_SHORT = {"f2": "float16", "f4": "float32", "f8": "float64", "double": "float64", "boolean": "bool", "b1": "bool"}
_SHORT |= {
    f"{letter}{size}": f"{word}{8 * size}" for letter, word in (("i", "int"), ("u", "uint")) for size in (1, 2, 4, 8)
}
_SHORT |= {
    "intp": "int64",
    "uintp": "uint64",
    "intc": "int32",
    "uintc": "uint32",
    "int_": "int64",
    "uint": "uint64",
    "float_": "float32",
    "bool_": "bool",
}
_ANY = "_"
_TYPE = re.compile(r"(?:\w+\.){0,3}(\w+)(?:\[([:1,]{1,64})\])?")
_SIGNATURE = re.compile(r"([\w.]*)\((.*)\)")

Signature = tuple[Any, ...]
"""The result's type, and then each parameter's. None stands for no result, or for any record or tuple."""

NUMBA_TYPES: dict[str, Any] = {scalar.value: scalar for scalar in Scalar} | {
    short: Scalar(long) for short, long in _SHORT.items()
}
NUMBA_TYPES |= {**complex_numbers.TYPES, "c8": complex_numbers.TYPES["complex64"]}
NUMBA_TYPES["c16"] = NUMBA_TYPES["complex128"]


def as_text(signature: Any) -> str:
    """A signature made of Numba's own objects, as it would be written."""
    if isinstance(signature, str):
        return signature
    if isinstance(signature, list):
        return f"[{','.join(map(as_text, signature))}]"
    if hasattr(getattr(signature, "dtype", signature), "fields") or hasattr(signature, "types"):
        return _ANY
    if hasattr(signature, "ndim"):
        return f"{signature.dtype}[{','.join(':' * signature.ndim)}]"
    if isinstance(signature, tuple) or hasattr(signature, "args"):
        parameters = signature if isinstance(signature, tuple) else signature.args
        return f"{getattr(signature, 'return_type', None) or ''}({','.join(map(as_text, parameters))})"
    return str(signature)


def parse(text: str, count: int, location: Location) -> list[Signature]:
    """One signature, or a list of them, for a function of ``count`` parameters."""
    compact = re.sub(r"[\s'\"]", "", text[:5000])
    listed = re.findall(r"[\w.]*\([^()]*\)", compact) if compact.startswith("[") else [compact]
    found = [_one(each if "(" in each else f"({each})", location) for each in listed]
    for signature in found:
        if len(signature) != count + 1:
            detail = f"The signature has {len(signature) - 1} parameters, but the function has {count}."
            raise CompileError(detail, location)
    return found


def _one(text: str, location: Location) -> Signature:
    whole = _SIGNATURE.fullmatch(text)
    if not whole:
        raise CompileError('This signature cannot be read. Write one such as "void(float32[:], int32)".', location)
    result = None if whole[1].rpartition(".")[2] in ("", "void", "none") else _type(whole[1], location)
    return result, *(_type(each, location) for each in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", whole[2]))


def _type(text: str, location: Location) -> Any:
    if text == _ANY:
        return None
    parts = _TYPE.fullmatch(text)
    if not parts or parts[1] not in NUMBA_TYPES:
        detail = f"{text[:40]} in the signature is not a number type or an array of one, such as float32[:]."
        raise CompileError(detail, location)
    return Strided(NUMBA_TYPES[parts[1]], parts[2].count(",") + 1) if parts[2] else NUMBA_TYPES[parts[1]]


def best(signatures: Sequence[Signature], types: Sequence[Any], name: str) -> list[Signature]:
    """Numba's choice, with any ties: the fewest unsafe conversions, then safe ones, then promotions."""
    rated = {}
    for signature in signatures:
        steps = [_conversion(*pair) for pair in zip(types, signature[1:], strict=False)]
        if "none" not in steps:
            rated[signature] = tuple(map(steps.count, ("unsafe", "safe", "promotion")))
    chosen = [signature for signature, rating in rated.items() if rating == min(rated.values())]
    if not chosen:
        wanted = " or ".join(f"({', '.join(map(str, each[1:]))})" for each in signatures)
        raise TypeError(f"{name} is declared for {wanted}, but it is given ({', '.join(map(str, types))}).")
    return chosen


def _conversion(have: Any, want: Any) -> str:
    if want is None or have == want:
        return "exact"
    if not (hasattr(have, "dtype") and hasattr(want, "dtype")) or have.dtype.kind == "c" != want.dtype.kind:
        return "none"
    if not np.can_cast(have.dtype, want.dtype):
        return "unsafe"
    return "promotion" if have.dtype.kind == want.dtype.kind else "safe"
