"""A BANG C file's kernels and device functions, as Python sees them."""

from __future__ import annotations

from typing import Self

from labkit.compiler.c import functions
from labkit.compiler.c.functions import Callee, Translation
from labkit.compiler.c.sources import Sources
from labkit.compiler.c.tree import Offer
from labkit.compiler.values import Compiled, Value
from labkit.errors import LabkitError
from labkit.languages.bang_c.target import BangTarget
from labkit.mlu.kernel import DeviceFunction, Kernel


class _FromC(Compiled):
    def __init__(self, translation: Translation, offer: Offer, instance: str = "") -> None:
        super().__init__(Callee(translation, offer, isinstance(self, Kernel), instance).definition())
        self._translation, self._offer = translation, offer

    def instance(self, arguments: str) -> Self:
        """A template with its arguments given, as in ``kernel.instance("half, 4")``."""
        if self._offer.number is not None:
            raise LabkitError(f"{self.__name__} is not a template.")
        return type(self)(self._translation, self._offer, f"<{arguments}>")


class CKernel(_FromC, Kernel):
    """A ``__mlu_entry__`` function."""


class CFunction(_FromC, DeviceFunction):
    """A ``__mlu_func__`` function."""


def members(sources: Sources, *, with_constants: bool = True) -> dict[str, Value]:
    """What a file defines, by name."""
    translation = Translation(BangTarget, sources)

    def make(offer: Offer) -> Compiled:
        return (CKernel if "entry" in offer.marks else CFunction)(translation, offer)

    return functions.members(translation.unit(), make, with_constants=with_constants)
