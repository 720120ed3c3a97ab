"""A BANG C file's kernels and device functions, as Python sees them."""

from __future__ import annotations

from labkit.compiler.c.functions import FromC, Translation
from labkit.compiler.c.tree import Prototype
from labkit.compiler.values import Compiled
from labkit.mlu.kernel import DeviceFunction, Kernel


class CKernel(FromC, Kernel):
    """A ``__mlu_entry__`` function."""


class CFunction(FromC, DeviceFunction):
    """A ``__mlu_func__`` function."""


def function(translation: Translation, prototype: Prototype) -> Compiled:
    return (CKernel if "entry" in prototype.marks else CFunction)(translation, prototype)
