"""A BANG C file's kernels and device functions, as Python sees them."""

from __future__ import annotations

from typing import Self

from labkit.compiler.c.functions import CDefinition, Translation
from labkit.compiler.c.tree import Prototype
from labkit.compiler.values import Compiled
from labkit.errors import LabkitError
from labkit.mlu.kernel import DeviceFunction, Kernel


class _FromC(Compiled):
    def __init__(self, translation: Translation, prototype: Prototype, instance: str = "") -> None:
        super().__init__(CDefinition(translation, prototype, isinstance(self, Kernel), instance))
        self._translation, self._prototype = translation, prototype

    def instance(self, arguments: str) -> Self:
        """A template with its arguments given, as in ``kernel.instance("half, 4")``."""
        if self._prototype.number is not None:
            raise LabkitError(f"{self.__name__} is not a template.")
        return type(self)(self._translation, self._prototype, f"<{arguments}>")


class CKernel(_FromC, Kernel):
    """A ``__mlu_entry__`` function."""


class CFunction(_FromC, DeviceFunction):
    """A ``__mlu_func__`` function."""


def function(translation: Translation, prototype: Prototype) -> Compiled:
    return (CKernel if "entry" in prototype.marks else CFunction)(translation, prototype)
