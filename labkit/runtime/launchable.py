"""What the kernels and helpers of both machines have in common."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from labkit.compiler import ir, live
from labkit.compiler.builder import Builder
from labkit.compiler.dialect import Dialect
from labkit.compiler.pipeline import Compilation, compile_function
from labkit.compiler.types import Type
from labkit.compiler.values import Compiled, Definition, Value
from labkit.errors import CompileError, KernelError, KernelWarning, LabkitError, Location
from labkit.runtime.arguments import Argument
from labkit.runtime.launch import Launch


class Helper(Compiled):
    """It is inlined wherever compiled code calls it."""

    kind = "a device function"

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise LabkitError(f"{self.__name__} is {self.kind}, so only a kernel or another compiled function can call it.")


class Launchable(Compiled, ABC):
    dialect: Callable[[], Dialect]
    brackets_hold: str
    """What a launch needs, in words."""
    example_brackets: str
    results_go: str
    """Where a kernel leaves its results, in words."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._lowered: dict[tuple[Type, ...], Compilation] = {}

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise self._misuse(f"A launch needs {self.brackets_hold}")

    def lower(self, types: Sequence[Type]) -> ir.Function:
        """The kernel's IR for arguments of these types. It is the same object for as long as it is up to date."""
        cached = self._lowered.get(tuple(types))
        changed = cached.changed() if cached else []
        if cached is None or changed:
            if changed:
                self.note_change(changed)
            cached = compile_function(self, types, self.dialect())
            if cached.function.result is not None:
                detail = f"A kernel cannot return a value. Write its results {self.results_go}."
                raise CompileError(detail, self.definition.location)
            live.warn_if_unfoldable(cached.definitions)
            self._lowered[tuple(types)] = cached
        live.check_current(cached.definitions)
        return cached.function

    def note_change(self, names: list[str]) -> None:
        """Called before the kernel is compiled again because these globals have changed."""
        return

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
        if not len(names) - len(self.definition.defaults) <= count <= len(names):
            detail = f"{self.__name__}({', '.join(names)}) takes {len(names)} arguments, but the launch passes {count}."
            raise KernelError("launch", detail, location or self.definition.location)

    def _misuse(self, problem: str) -> KernelError:
        example = f"{self.__name__}[{self.example_brackets}]({', '.join(self.parameters)})"
        return KernelError("launch", f"{problem}, as in {example}.")


def warn(launch: Launch) -> None:
    for notice in launch.warnings:
        warnings.warn_explicit(str(notice), KernelWarning, notice.location.source, notice.line)
