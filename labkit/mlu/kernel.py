"""Kernels and their helpers: compiling on first use, and launching."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from labkit import devices
from labkit.compiler import ir, live, values
from labkit.compiler.pipeline import Compilation, compile_function
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Compiled, Definition
from labkit.errors import CompileError, KernelError, KernelWarning, LabkitError, Location
from labkit.launch import Launch
from labkit.mlu import faults, record, runtime
from labkit.mlu.device import current
from labkit.mlu.dialect import KernelDialect
from labkit.mlu.encoding import Program, encode
from labkit.mlu.intrinsics import TaskType
from labkit.mlu.run import TRACE_EVENTS, Argument, Run
from labkit.mlu.runtime import DeviceArray, Queue

MOST_TASKS = 65_536


class DeviceFunction(Compiled):
    """A helper, inlined wherever compiled code calls it."""

    decorator = "bang.func"

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise LabkitError(
            f"{self.__name__} is a @bang.func, so only a kernel or another compiled function can call it."
        )


class Kernel(Compiled):
    """A function that runs on the card. Launch it with ``kernel[task type, number of tasks](arguments)``."""

    decorator = "bang.kernel"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._programs: dict[tuple[Type, ...], tuple[Compilation, Program]] = {}

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise self._misuse("A launch needs a task type and a number of tasks")

    def __getitem__(self, configuration: Any) -> Callable[..., Launch]:
        parts = configuration if isinstance(configuration, tuple) else (configuration,)
        if len(parts) not in (2, 3) or (len(parts) == 3 and not isinstance(parts[2], Queue)):
            raise self._misuse("The brackets take a task type, a number of tasks and perhaps a bang.Queue")
        return partial(self._launch_from_python, *check_tasks(parts[0], parts[1]), parts[2] if parts[2:] else None)

    def _misuse(self, problem: str) -> KernelError:
        example = f"{self.__name__}[bang.UNION4, 16]({', '.join(self.parameters)})"
        return KernelError("launch", f"{problem}, as in {example}.")

    def program(self, types: Sequence[Type]) -> Program:
        """The kernel compiled for arguments of these types."""
        cached = self._programs.get(tuple(types))
        if cached is None or not cached[0].is_current():
            compilation = compile_function(self, types, KernelDialect())
            if compilation.function.result is not None:
                detail = "A kernel cannot return a value. Write its results through a pointer."
                raise CompileError(detail, self.definition.location)
            live.warn_if_unfoldable(compilation.definitions)
            cached = self._programs[tuple(types)] = compilation, encode(compilation.function)
        return cached[1]

    def check_count(self, count: int, location: Location | None = None) -> None:
        names = self.parameters
        if not len(names) - len(self.definition.node.args.defaults) <= count <= len(names):
            detail = f"{self.__name__}({', '.join(names)}) takes {len(names)} arguments, but the launch passes {count}."
            raise KernelError("launch", detail, location or self.definition.location)

    def launch(
        self,
        task_type: TaskType,
        task_count: int,
        arguments: Sequence[Argument],
        *,
        step_limit: int,
        trace_events: int = TRACE_EVENTS,
        show: Callable[[str], object] = lambda text: None,
    ) -> Launch:
        """Run on arguments that are already on the card. ``show`` gets what was printed, even before a fault."""
        program = self.program([type_of(argument) for argument in arguments])
        run = Run(program, current(), task_type, task_count, arguments, step_limit, trace_events)
        if not run.finish():
            show(record.printed(run))
            raise faults.explain(run)
        launch = record.launch_record(run)
        show(launch.printed)
        return launch

    def _launch_from_python(self, task_type: TaskType, task_count: int, queue: Queue | None, *given: object) -> Launch:
        self.check_count(len(given))
        arguments = HostArguments(dict(zip(self.parameters, given, strict=False)))
        launch = self.launch(
            task_type, task_count, arguments.values, step_limit=devices.step_limit(), show=partial(print, end="")
        )
        arguments.copy_back()
        runtime.launch_on(queue, launch.seconds)
        warn(launch)
        return launch


def warn(launch: Launch) -> None:
    for notice in launch.warnings:
        warnings.warn_explicit(str(notice), KernelWarning, notice.location.source, notice.line)


def type_of(argument: Argument) -> Type:
    return argument.type if isinstance(argument, ir.Constant) else Array(Scalar(argument.dtype.name))


def check_tasks(task_type: Any, task_count: Any, location: Location | None = None) -> tuple[TaskType, int]:
    """The two numbers in a launch's brackets, if the card can run them."""
    if not isinstance(task_type, int | np.integer) or task_type not in list(TaskType):
        names = ", ".join(f"bang.{each.name}" for each in TaskType)
        raise KernelError("launch", f"The task type is {task_type!r}, but it must be one of {names}.", location)
    chosen, device = TaskType(int(task_type)), current()
    if not isinstance(task_count, int | np.integer) or not 1 <= task_count <= MOST_TASKS:
        detail = f"The number of tasks is {task_count!r}, but it must be an integer from 1 to {MOST_TASKS:,}."
    elif task_count % chosen:
        detail = (
            f"{chosen.name} runs {chosen.value} tasks at once, so their number must be a multiple of {chosen.value}, "
            f"and {task_count} is not.\nUse {-(-task_count // chosen) * chosen}, and let the spare tasks do nothing."
        )
    elif chosen > device.cores:
        detail = f"{chosen.name} needs {chosen.value} cores, but the {device.name} has {device.cores}."
    else:
        return chosen, int(task_count)
    raise KernelError("launch", detail, location)


class HostArguments:
    """Python's arguments as the card takes them. Arrays are copied, so a launch that faults changes none of them."""

    def __init__(self, given: dict[str, object]) -> None:
        self._placed: list[tuple[str, np.ndarray, DeviceArray]] = []
        # The largest come first, so that a slice finds the array that it is part of.
        by_size = sorted(given, key=lambda name: -getattr(given[name], "nbytes", 0))
        converted = {name: self._convert(name, given[name]) for name in by_size}
        self.values = [converted[name] for name in given]

    def _convert(self, name: str, value: object) -> Argument:
        if isinstance(value, DeviceArray):
            return value
        if isinstance(value, np.ndarray):
            return self._place(name, value)
        lifted = live.lift(value)
        if not values.is_scalar(lifted):
            detail = (
                f"{name} is a {type(value).__name__}, but a kernel takes NumPy arrays and numbers of up to 64 bits."
            )
            raise KernelError("launch", detail)
        return lifted

    def _place(self, name: str, array: np.ndarray) -> DeviceArray:
        for other_name, other, placed in self._placed:
            if array.size and array.__array_interface__ == other.__array_interface__:
                return placed
            if np.shares_memory(array, other):
                return self._place_within(array, other, placed) or _refuse_overlap(name, other_name)
        self._placed.append((name, array, runtime.place(array, name, read_only=not array.flags.writeable)))
        return self._placed[-1][2]

    @staticmethod
    def _place_within(array: np.ndarray, whole: np.ndarray, placed: DeviceArray) -> DeviceArray | None:
        offset = array.ctypes.data - whole.ctypes.data
        if array.flags.c_contiguous and whole.flags.c_contiguous and 0 <= offset <= whole.nbytes - array.nbytes:
            return DeviceArray(placed.allocation, offset, array.shape, runtime.storable(array.dtype, "The array"))
        return None

    def copy_back(self) -> None:
        for _, array, placed in self._placed:
            if placed.allocation.changed:
                array[...] = placed.contents


def _refuse_overlap(name: str, other: str) -> DeviceArray:
    detail = f"{name} and {other} partly share their memory.\nPass the whole array once, and slice it in the kernel."
    raise KernelError("launch", detail)
