"""The GPU's language and runtime: ``from labkit import cuda``, in place of ``from numba import cuda``.

``help(cuda.shfl_down_sync)`` describes one name, and docs/simt.md lists them all.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from labkit.compiler import live, values
from labkit.compiler.module import Decorator
from labkit.compiler.types import Scalar
from labkit.runtime import language
from labkit.simt import kernel, signatures
from labkit.simt.intrinsics import NAMES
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
        compiled: Any = kernel.decorate(live.define(function), texts, options)
        compiled.py_func = function
        return compiled

    return decorate


def _in_launchers(name: str, lower: Callable[..., Any]) -> values.Builtin:
    return values.Builtin(f"cuda.{name}", lower)


def _device_array(builder: Any, shape: Any, dtype: Any = Scalar.FLOAT64) -> Any:
    return language.allocate("cuda.device_array", builder, shape, dtype)


def _device_array_like(builder: Any, ary: Any) -> Any:
    if not values.is_array(ary):
        raise builder.error(f"cuda.device_array_like takes an array, but this is {values.describe(ary)}.")
    return _device_array(builder, builder.dialect.attribute(builder, ary, "shape"), ary.type.element)


_NAMESPACE = values.namespace(
    __name__,
    {
        **NAMES,
        "jit": Decorator(kernel.decorate, takes_options=True),
        "device_array": _in_launchers("device_array", _device_array),
        "device_array_like": _in_launchers("device_array_like", _device_array_like),
        "synchronize": _in_launchers("synchronize", lambda builder: None),
    },
)
# An answer that was tried on a real GPU is read the same with Numba's import.
values.NAMESPACES["numba.cuda"] = values.NAMESPACES["numba"].members["cuda"] = _NAMESPACE
globals().update(NAMES, warpsize=32)

__all__ = ["device_array", "device_array_like", "event", "event_elapsed_time", "is_available", "jit", "options"]
__all__ += ["pinned_array", "stream", "synchronize", "to_device", *NAMES]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
