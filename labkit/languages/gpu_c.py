"""What CUDA C++ and OpenCL C ask of the GPU in the same way."""

from __future__ import annotations

import numpy as np

from labkit.compiler import ir
from labkit.compiler.c.target import CONSTANT, STACK, Target
from labkit.compiler.types import Array, Scalar
from labkit.errors import KernelError
from labkit.simt.operations import Access, Declaration

SHARED = "shared"
"""OpenCL calls this memory local. What the GPU calls local, OpenCL calls private."""


class GpuTarget(Target):
    access = Access(pointer=True)

    def allocate(self, name: str, space: str, element: Scalar, count: int) -> ir.Operand:
        if count < 1:
            raise KernelError("capacity", f"{name} has no room for even one element.", self.builder.location)
        declaration = Declaration(name, "local" if space == STACK else space, element, (count,))
        return self.builder.compute("buffer", Array(element), [], declaration)

    def table(self, name: str, contents: np.ndarray) -> ir.Operand:
        element = Scalar(contents.dtype.name)
        declaration = Declaration(name, CONSTANT, element, contents.shape, contents)
        return self.builder.compute("buffer", Array(element), [], declaration)

    def select(self, condition: ir.Operand, if_true: ir.Operand, if_false: ir.Operand) -> ir.Operand:
        if isinstance(if_true.type, Array):
            return super().select(condition, if_true, if_false)
        return self.builder.compute("select", if_true.type, [condition, if_true, if_false])

    def before_cast(self, number: ir.Operand, kind: Scalar) -> ir.Operand:
        """The GPU's own cast rounds a half to an integer, as Numba does, but C's drops the fraction."""
        if number.type is Scalar.FLOAT16 and kind.dtype.kind in "iu" and isinstance(number, ir.Register):
            return self.builder.compute("cast", Scalar.FLOAT32, [number])
        return number

    def return_early(self) -> None:
        self.builder.perform("leave", [])
