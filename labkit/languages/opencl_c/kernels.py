"""A ``__kernel`` function as something that the GPU can launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from labkit.compiler import ir, values
from labkit.compiler.builder import Builder
from labkit.compiler.c.functions import CDefinition, Translation
from labkit.compiler.c.statements import Statements
from labkit.compiler.c.target import Target
from labkit.compiler.c.tree import Node, Prototype
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value
from labkit.errors import KernelError
from labkit.languages.gpu_c import SHARED
from labkit.languages.opencl_c.target import OpenClTarget, Range
from labkit.runtime import devices
from labkit.runtime.arguments import Argument
from labkit.runtime.memory import Tensor
from labkit.simt.configuration import Configuration
from labkit.simt.kernel import GpuKernel
from labkit.simt.operations import Strided
from labkit.simt.record import GpuLaunch, Listing

_VERSIONS_KEPT = 64


def is_local(parameter: Node) -> bool:
    kind = parameter.type.decayed
    return kind.kind == "pointer" and kind.item.space == "local"


class _Version(CDefinition):
    """A kernel for one kind of launch. ``fixed`` has, by a pointer's position, its local bytes, or 0 for NULL."""

    def __init__(
        self, translation: Translation, prototype: Prototype, launched: Range, fixed: Mapping[int, int]
    ) -> None:
        self.launched, self.fixed = launched, fixed
        super().__init__(translation, prototype, is_kernel=True)

    def is_supplied(self, position: int) -> bool:
        return position in self.fixed

    def supply(self, body: Statements, position: int, parameter: Node) -> Value:
        element = parameter.type.decayed.item.element
        if not is_local(parameter):
            return body.target.null(element)
        return body.target.allocate(parameter.detail.name, SHARED, element, self.fixed[position] // element.size)

    def target(self, builder: Builder) -> Target:
        return OpenClTarget(builder, self.launched)


class ClKernel(GpuKernel):
    """Besides going through `labkit.opencl`, it can be launched as ``kernel[groups, work-items in each](...)``."""

    def __init__(self, translation: Translation, prototype: Prototype) -> None:
        super().__init__(CDefinition(translation, prototype, is_kernel=True))
        assert prototype.number is not None
        self._translation, self._prototype = translation, prototype
        self.declared = translation.unit().functions[prototype.number].parameters
        self._versions: dict[object, GpuKernel] = {}

    def check(self) -> None:
        """Compile it now, for its declared types, so that unsupported C is reported when the program is built."""
        fixed = {position: 1024 for position, each in enumerate(self.declared) if is_local(each)}
        kinds = [each.type.decayed for each in self.declared if not is_local(each)]
        arrays = [kind.item if kind.kind == "pointer" else kind for kind in kinds]
        types = [
            Scalar(kind.scalar) if kind.kind == "number" else Strided(item.element)
            for kind, item in zip(kinds, arrays, strict=True)
        ]
        self._version(Range(), fixed).lower(types)

    def listing(self, *given: object) -> Listing:
        version, arguments = self._prepared(Range(), self._arguments(given).values)
        return version.listing(
            *(each if isinstance(each, Tensor) else each.type.dtype.type(each.value) for each in arguments)
        )

    def launch(self, configuration: Configuration, arguments: Sequence[Argument], **options: Any) -> GpuLaunch:
        sizes = zip(configuration.grid, configuration.block, strict=True)
        dimensions = max((axis for axis, pair in enumerate(sizes, start=1) if pair != (1, 1)), default=1)
        version, passed = self._prepared(Range(dimensions), arguments)
        return version.launch(configuration, passed, **options)

    def dispatch(
        self, grid: Sequence[int], group: Sequence[int], launched: Range, arguments: Sequence[Any]
    ) -> GpuLaunch:
        """For `labkit.opencl`, where an argument may also be None or `LocalMemory`."""
        numbers = [each if isinstance(each, Argument) else values.integer(int(each or 0)) for each in arguments]
        version, passed = self._prepared(launched, numbers)
        show = partial(print, end="")
        return version.launch(Configuration.checked(grid, group), passed, step_limit=devices.step_limit(), show=show)

    def _prepared(self, launched: Range, arguments: Sequence[Argument]) -> tuple[GpuKernel, list[Argument]]:
        fixed: dict[int, int] = {}
        passed: list[Argument] = []
        for position, (parameter, argument) in enumerate(zip(self.declared, arguments, strict=True)):
            number = int(argument.value) if isinstance(argument, ir.Constant) and values.is_integer(argument) else -1
            if is_local(parameter) and number < 1:
                detail = (
                    f"{parameter.detail.name} points to local memory, so pass a size: labkit.opencl.LocalMemory(bytes)."
                )
                raise KernelError("launch", detail, parameter.location)
            if is_local(parameter) or (number == 0 and parameter.type.decayed.kind == "pointer"):
                fixed[position] = number
            else:
                passed.append(argument.ravel() if isinstance(argument, Tensor) else argument)
        return self._version(launched, fixed), passed

    def _version(self, launched: Range, fixed: dict[int, int]) -> GpuKernel:
        key = launched, tuple(fixed.items())
        if key not in self._versions:
            if len(self._versions) == _VERSIONS_KEPT:
                del self._versions[next(iter(self._versions))]
            restricted = [each.detail.name for each in self.declared if each.type.is_restricted]
            self._versions[key] = GpuKernel(_Version(self._translation, self._prototype, launched, fixed), restricted)
        return self._versions[key]
