"""``cuda.jit``, in a running program."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

from labkit.compiler import live, syntax
from labkit.display import running_shell
from labkit.errors import CompileError, KernelWarning
from labkit.languages.numba_cuda import WORDING, kernels, signatures


def jit(func_or_sig: Any = None, **options: Any) -> Any:
    """Make a function a kernel, to be launched as ``function[grid, block](arguments)``.

    With ``device=True`` it is a helper for kernels instead. A signature fixes the types of the arguments.
    As in Numba, a function that cannot be compiled is refused at its first launch. A notebook warns at once.
    """
    if isinstance(func_or_sig, FunctionType) or hasattr(func_or_sig, "py_func"):
        return jit(**options)(func_or_sig)
    texts = () if func_or_sig is None else (signatures.as_text(func_or_sig),)

    def decorate(function: Callable[..., Any]) -> Any:
        function = getattr(function, "py_func", function)
        definition = live.read(function, WORDING)
        try:
            syntax.check(definition)
        except CompileError as error:
            if running_shell():
                warnings.warn_explicit(str(error), KernelWarning, definition.location.source, error.line or 0)
        live.warn_if_unfoldable([definition])
        compiled: Any = kernels.decorate(definition, texts, options)
        compiled.py_func = function
        return compiled

    return decorate
