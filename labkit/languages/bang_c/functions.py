"""A BANG C file's kernels and device functions, as Python sees them."""

from __future__ import annotations

from labkit.compiler.c.functions import CDefinition, FromC, Translation
from labkit.compiler.c.tree import Prototype
from labkit.compiler.types import Scalar
from labkit.compiler.values import Compiled
from labkit.mlu.kernel import DeviceFunction, Kernel


class CKernel(FromC, Kernel):
    """A ``__mlu_entry__`` function."""


class CFunction(FromC, DeviceFunction):
    """A ``__mlu_func__`` function."""

    def takes_only_half(self) -> bool:
        """Whether it is no template, and has pointers to half but none to float."""
        assert isinstance(self.definition, CDefinition)
        if self.definition.prototype.number is None:
            return False
        types = [each.type.decayed for each in self.definition.function()[1].parameters]
        elements = {each.item.element for each in types if each.kind == "pointer"}
        return Scalar.FLOAT16 in elements and Scalar.FLOAT32 not in elements


def function(translation: Translation, prototype: Prototype) -> Compiled:
    return (CKernel if "entry" in prototype.marks else CFunction)(translation, prototype)
