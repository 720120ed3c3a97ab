"""What a kernel of either machine offers to the host."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from labkit.compiler import ir
from labkit.compiler.builder import Builder
from labkit.compiler.values import Compiled, Value
from labkit.errors import KernelError, KernelWarning, Location
from labkit.hosting.arguments import Argument
from labkit.launch import Launch


class Launchable(Compiled, ABC):
    @abstractmethod
    def read_brackets(self, builder: Builder, configuration: Value) -> list[ir.Operand]:
        """What host code wrote in ``kernel[...]``, as a fixed number of integers."""

    @abstractmethod
    def launch_from_host(
        self,
        brackets: Sequence[int],
        arguments: Sequence[Argument],
        location: Location,
        *,
        step_limit: int,
        detailed: bool,
        show: Callable[[str], object],
    ) -> Launch:
        """Run with those integers. A launch that is not ``detailed`` keeps a smaller trace."""

    def check_count(self, count: int, location: Location | None = None) -> None:
        names = self.parameters
        if not len(names) - len(self.definition.node.args.defaults) <= count <= len(names):
            detail = f"{self.__name__}({', '.join(names)}) takes {len(names)} arguments, but the launch passes {count}."
            raise KernelError("launch", detail, location or self.definition.location)


def warn(launch: Launch) -> None:
    for notice in launch.warnings:
        warnings.warn_explicit(str(notice), KernelWarning, notice.location.source, notice.line)
