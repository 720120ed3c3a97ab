"""How an engine's functions become native code, and how they reach memory.

Nothing here allocates or counts references: Python owns every array and hands over its address.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

import numba
import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from labkit.runtime.native.structs import Address, dtype_of

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.void}
_TYPES |= {np.float32: types.float32, np.uint16: types.uint16}


def _numba_type(hint: Any) -> Any:
    return _TYPES.get(hint) or numba.from_dtype(dtype_of(hint))


def untyped(function: Callable[..., Any], *, inline: bool) -> Any:
    """Compile a function for whatever types other native code calls it with."""
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "forceinline": inline}
    return numba.njit(**options)(function)


def native(function: Function, *, inline: bool = False) -> Function:
    """Compile the function, for exactly its annotated types, when other native code first needs it.

    Left to itself, Numba would compile it again for each literal argument; and given the types up front, it
    would compile on import even when the whole engine is in its cache.
    """
    hints = get_type_hints(function)
    signature = _numba_type(hints.pop("return"))(*map(_numba_type, hints.values()))
    dispatcher = untyped(function, inline=inline)
    find_overload = dispatcher.get_call_template

    def compile_once(arguments: Any, keywords: Any) -> Any:
        if not dispatcher.overloads:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return find_overload(arguments, keywords)

    dispatcher.get_call_template = compile_once
    return dispatcher


def inlined(function: Function) -> Function:
    """`native`, for small functions on a hot path."""
    return native(function, inline=True)


if TYPE_CHECKING:

    def record(dtype: Any, address: Address, index: int) -> Any: ...
    def pointer(dtype: Any, address: Address) -> Any: ...
    def copy_bytes(target: Address, source: Address, count: int) -> None: ...
    def fill_bytes(target: Address, value: int, count: int) -> None: ...

else:

    @intrinsic
    def record(context, dtype, address, index):
        """Record number ``index`` of a table."""

        def generate(context, builder, signature, arguments):
            step = builder.mul(arguments[2], arguments[2].type(dtype.dtype.size))
            return builder.inttoptr(builder.add(arguments[1], step), context.get_value_type(dtype.dtype))

        return dtype.dtype(dtype, types.int64, types.int64), generate

    @intrinsic
    def pointer(context, dtype, address):
        """Numbers at an address, to be indexed without checks."""
        result = types.CPointer(dtype.dtype)

        def generate(context, builder, signature, arguments):
            return builder.inttoptr(arguments[1], context.get_value_type(result))

        return result(dtype, types.int64), generate

    @intrinsic
    def copy_bytes(context, target, source, count):
        """C's memmove."""

        def generate(context, builder, signature, arguments):
            ends = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
            cgutils.raw_memmove(builder, *ends, arguments[2], 1)

        return types.void(types.int64, types.int64, types.int64), generate

    @intrinsic
    def fill_bytes(context, target, value, count):
        """C's memset."""

        def generate(context, builder, signature, arguments):
            start = builder.inttoptr(arguments[0], cgutils.voidptr_t)
            cgutils.memset(builder, start, arguments[2], builder.trunc(arguments[1], llvm.IntType(8)))

        return types.void(types.int64, types.int64, types.int64), generate
