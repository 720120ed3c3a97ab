"""The GPU's language and runtime: ``from labkit import cuda``, in place of ``from numba import cuda``.

``help(cuda.shfl_down_sync)`` describes one name, and docs/simt.md lists them all.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from labkit.compiler import live
from labkit.languages.numba_cuda import WORDING, kernels, signatures
from labkit.languages.numba_cuda.intrinsics import NAMES
from labkit.simt.options import options
from labkit.simt.runtime import (
    device_array,
    device_array_like,
    event,
    event_elapsed_time,
    is_available,
    pinned_array,
    stream,
    synchronize,
    to_device,
)


def jit(func_or_sig: Any = None, **options: Any) -> Any:
    """Make a function a kernel, to be launched as ``function[grid, block](arguments)``.

    With ``device=True`` it is a helper for kernels instead. A signature fixes the types of the arguments.
    """
    if isinstance(func_or_sig, FunctionType):
        return jit(**options)(func_or_sig)
    texts = () if func_or_sig is None else (signatures.as_text(func_or_sig),)

    def decorate(function: Callable[..., Any]) -> Any:
        compiled: Any = kernels.decorate(live.define(function, WORDING), texts, options)
        compiled.py_func = function
        return compiled

    return decorate


globals().update(NAMES, warpsize=32)

__all__ = ["device_array", "device_array_like", "event", "event_elapsed_time", "is_available", "jit", "options"]
__all__ += ["pinned_array", "stream", "synchronize", "to_device", *NAMES]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
