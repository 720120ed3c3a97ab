"""A CUDA file's kernels and device functions, as Python sees them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from labkit.compiler import arithmetic, ir, values
from labkit.compiler.builder import Builder
from labkit.compiler.c.functions import CDefinition, FromC, Translation
from labkit.compiler.c.target import CONSTANT, Target
from labkit.compiler.c.tree import CType, Node, Prototype
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Compiled, Value
from labkit.errors import KernelError, LabkitError
from labkit.languages.cuda_c import variables
from labkit.languages.cuda_c.target import CudaTarget, space_of_variable
from labkit.runtime.arguments import Argument
from labkit.runtime.memory import Tensor
from labkit.simt.configuration import Configuration
from labkit.simt.kernel import DeviceFunction, GpuKernel
from labkit.simt.record import GpuLaunch, Listing

_VERSIONS_KEPT = 16


class _Version(CDefinition):
    """A kernel with the contents of its constant memory. Its variables in global memory are further parameters."""

    def __init__(self, of: CDefinition, constants: dict[Node, np.ndarray], others: Sequence[Node]) -> None:
        super().__init__(of.translation, of.prototype, True, of.instance, of.spreads)
        self._constants, self._others, self._count = constants, others, len(self.parameters)
        names = map(variables.key_of, others)
        self.parameters = [*self.parameters, *(f"::{each}" if each in self.parameters else each for each in names)]
        self.defaults = {}
        self._pointers: dict[Node, Value] = {}

    def lower(self, builder: Builder, arguments: Sequence[Value]) -> Value:
        self._pointers = dict(zip(self._others, arguments[self._count :], strict=True))
        return super().lower(builder, arguments[: self._count])

    def target(self, builder: Builder) -> Target:
        return CudaTarget(builder, self._constants | self._pointers)


class CudaKernel(FromC, GpuKernel):
    """A ``__global__`` function. Launch it with ``kernel[grid, block, stream, shared bytes](arguments)``."""

    definition: CDefinition

    def variable(self, name: str) -> Tensor:
        """A ``__device__`` or ``__constant__`` variable that the file's kernels use, as a device array."""
        unit = self.definition.function()[0] if self.definition.instance else self.translation.unit()
        for each in unit.globals.values():
            if variables.key_of(each) == name and space_of_variable(each) in ("global", CONSTANT):
                return variables.memory_of(self.translation, unit, each)
        raise LabkitError(f"No kernel here uses a variable on the device that is named {name}.")

    def listing(self, *given: object) -> Listing:
        version, arguments = self._prepared(self._arguments(given).values)
        return version.listing(
            *(each if isinstance(each, Tensor) else each.type.dtype.type(each.value) for each in arguments)
        )

    def launch(self, configuration: Configuration, arguments: Sequence[Argument], **options: Any) -> GpuLaunch:
        version, passed = self._prepared(arguments)
        if not any(re.search(r"blockIdx\s*\.\s*[yz]", cell.text) for _, cell in self.translation.sources.files):
            configuration = replace(configuration, axes=3)  # A grid's group reads all three, and that is no mistake.
        return version.launch(configuration, passed, **options)

    def _launch_from_python(self, configuration: Configuration, stream: Any, *given: object) -> GpuLaunch:
        if any(isinstance(each, tuple) for each in given):
            return self._spread._launch_from_python(configuration, stream, *_flattened(given))
        return super()._launch_from_python(configuration, stream, *given)

    @cached_property
    def _spread(self) -> CudaKernel:
        return CudaKernel(self.translation, self.prototype, self.definition.instance, spreads=True)

    @cached_property
    def _versions(self) -> dict[object, GpuKernel]:
        return {}

    def _prepared(self, arguments: Sequence[Argument]) -> tuple[GpuKernel, list[Argument]]:
        definition = self.definition
        passed: list[Any] = [
            *map(_flat, self.parameters, arguments),
            *map(definition.defaults.get, self.parameters[len(arguments) :]),
        ]
        typed = (ir.Unset(Array(Scalar(x.dtype.name)), "") if isinstance(x, Tensor) else x for x in passed)
        unit, function = definition.function(dict(enumerate(typed)))
        if not definition.spreads:
            passed = list(map(_as_declared, passed, (each.type for each in function.parameters)))
        memory = {each: variables.memory_of(self.translation, unit, each) for each in variables.used_by(unit, function)}
        constants = {each: x.contents.flatten() for each, x in memory.items() if space_of_variable(each) == CONSTANT}
        others = [each for each in memory if each not in constants]
        key = function, *(each.tobytes() for each in constants.values())
        if key not in self._versions:
            if len(self._versions) == _VERSIONS_KEPT:
                del self._versions[next(iter(self._versions))]
            restricted = [each.detail.name for each in function.parameters if each.type.is_restricted]
            self._versions[key] = GpuKernel(_Version(definition, constants, others), restricted)
        return self._versions[key], [*passed, *(memory[each].ravel() for each in others)]


def _flat(name: str, argument: Argument) -> Any:
    if isinstance(argument, Tensor) and argument.spacing:
        detail = (
            f"{name} has gaps, or is not in the order of its rows, but a pointer is flat. Pass a copy in C's order."
        )
        raise KernelError("launch", detail)
    return argument.ravel() if isinstance(argument, Tensor) else argument


def _as_declared(argument: Any, kind: CType) -> Any:
    """The host converts a number, so that the kernel need not."""
    if kind.kind == "number" and isinstance(argument, ir.Constant):  # noqa: SIM102
        if kind.scalar.is_float or values.is_integer(argument):
            return ir.Constant(kind.scalar, arithmetic.convert(argument.value, kind.scalar))
    return argument


def _flattened(given: Sequence[object]) -> Iterator[object]:
    for each in given:
        yield from _flattened(each) if isinstance(each, tuple) else (each,)


class CudaFunction(FromC, DeviceFunction):
    """A ``__device__`` function."""


def function(translation: Translation, prototype: Prototype) -> Compiled:
    return (CudaKernel if "entry" in prototype.marks else CudaFunction)(translation, prototype)
