"""Kernels and their helpers: compiling on first use, and launching."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from labkit.compiler import ir
from labkit.compiler.builder import Builder
from labkit.compiler.pipeline import Compilation
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Definition, Value
from labkit.errors import KernelError, Location
from labkit.mlu import faults, recording, runtime
from labkit.mlu.device import MluDevice, current
from labkit.mlu.encoding import Program, encode
from labkit.mlu.intrinsics import TaskType
from labkit.mlu.operations import MluDialect
from labkit.mlu.run import TRACE_EVENTS, Run
from labkit.runtime import devices, queues
from labkit.runtime.arguments import Argument, HostArguments
from labkit.runtime.launch import Launch, Notice
from labkit.runtime.launchable import Helper, Launchable, warn
from labkit.runtime.memory import Tensor
from labkit.runtime.queues import Queue

MOST_TASKS = 65_536

Tasks = int | tuple[int, int, int]
"""A number of tasks, or their numbers along x, y and z."""


class DeviceFunction(Helper):
    decorator, kind = "bang.func", "a @bang.func"


class Kernel(Launchable):
    """A function that runs on the card. Launch it with ``kernel[task type, number of tasks](arguments)``."""

    decorator, dialect = "bang.kernel", MluDialect
    brackets_hold, example_brackets = "a task type and a number of tasks", "bang.UNION4, 16"
    results_go = "through a pointer"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._programs: dict[tuple[Type, ...], tuple[ir.Function, Program]] = {}
        self._lowered_for: dict[MluDevice, dict[tuple[Type, ...], Compilation]] = {}

    def lower(self, types: Sequence[Type]) -> ir.Function:
        """C can ask which card it is compiled for, so each device has its own IR."""
        self._lowered = self._lowered_for.setdefault(current(), {})
        return super().lower(types)

    def __getitem__(self, configuration: Any) -> Callable[..., Launch]:
        parts = configuration if isinstance(configuration, tuple) else (configuration,)
        if len(parts) not in (2, 3) or (len(parts) == 3 and not isinstance(parts[2], Queue)):
            raise self._misuse("The brackets take a task type, a number of tasks and perhaps a bang.Queue")
        return partial(self._launch_from_python, *check_tasks(parts[0], parts[1]), parts[2] if parts[2:] else None)

    def program(self, types: Sequence[Type]) -> Program:
        """The kernel compiled for arguments of these types."""
        function, key = self.lower(types), tuple(types)
        if key not in self._programs or self._programs[key][0] is not function:
            self._programs[key] = function, encode(function)
        return self._programs[key][1]

    def read_brackets(self, builder: Builder, configuration: Value) -> list[ir.Operand]:
        if not isinstance(configuration, tuple) or len(configuration) != 2:
            raise builder.error("The brackets take a task type and a number of tasks, as in [bang.UNION4, 16].")
        task_type, tasks = configuration
        counts = [
            builder.need_integer(each, "The number of tasks")
            for each in (tasks if isinstance(tasks, tuple) else (tasks,))
        ]
        return [builder.need_integer(task_type, "The task type"), *counts]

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
        task_type, tasks = check_tasks(brackets[0], tuple(brackets[1:]), location)
        events = TRACE_EVENTS if detailed else TRACE_EVENTS // 20
        return self.launch(task_type, tasks, arguments, step_limit=step_limit, trace_events=events, show=show)

    def launch(
        self,
        task_type: TaskType,
        task_count: Tasks,
        arguments: Sequence[Argument],
        *,
        step_limit: int,
        trace_events: int = TRACE_EVENTS,
        show: Callable[[str], object] = lambda text: None,
    ) -> Launch:
        """Run on arguments that are already on the card. ``show`` gets what was printed, even before a fault."""
        for name, argument in zip(self.parameters, arguments, strict=False):
            if isinstance(argument, Tensor):
                runtime.storable(argument.dtype, name)
                if argument.spacing:
                    raise KernelError("launch", f"{name} has gaps between its elements, but a pointer is flat.")
        program = self.program([type_of(argument) for argument in arguments])
        dimensions = task_count if isinstance(task_count, tuple) else (task_count, 1, 1)
        run = Run(program, current(), task_type, dimensions, arguments, step_limit, trace_events)
        notices: dict[tuple[Location, str | None], Notice] = {}
        while not run.finish():
            notice = faults.as_warning(run)
            if notice is None:
                show(recording.printed(run))
                raise faults.explain(run, notices.values())
            notices.setdefault((notice.location, notice.kind), notice)
            run.excuse()
        launch = recording.launch_record(run, notices=notices.values())
        show(launch.printed)
        return launch

    def _launch_from_python(
        self, task_type: TaskType, task_count: Tasks, queue: Queue | None, *given: object
    ) -> Launch:
        self.check_count(len(given))
        arguments = HostArguments(dict(zip(self.parameters, given, strict=False)), runtime.place)
        launch = self.launch(
            task_type, task_count, arguments.values, step_limit=devices.step_limit(), show=partial(print, end="")
        )
        arguments.copy_back()
        queues.use(queue, "cores", launch.seconds)
        warn(launch)
        return launch


def type_of(argument: Argument) -> Type:
    return argument.type if isinstance(argument, ir.Constant) else Array(Scalar(argument.dtype.name))


def check_tasks(task_type: Any, tasks: Any, location: Location | None = None) -> tuple[TaskType, Tasks]:
    """What a launch's brackets hold, if the card can run it."""
    if not isinstance(task_type, int | np.integer) or task_type not in list(TaskType):
        names = ", ".join(f"bang.{each.name}" for each in TaskType)
        raise KernelError("launch", f"The task type is {task_type!r}, but it must be one of {names}.", location)
    chosen, device = TaskType(int(task_type)), current()
    counts = tuple(tasks) if isinstance(tasks, tuple | list) else (tasks,)
    whole = 1 <= len(counts) <= 3 and all(isinstance(each, int | np.integer) and each >= 1 for each in counts)
    if not whole or math.prod(map(int, counts)) > MOST_TASKS:
        detail = (
            f"The number of tasks is {counts[0] if len(counts) == 1 else counts!r}, but it must be an integer from 1 "
            f"to {MOST_TASKS:,}, or a tuple (x, y, z) with such a product."
        )
    elif counts[0] % chosen:
        what = "their number" if len(counts) == 1 else "their number along x"
        detail = (
            f"{chosen.name} runs {chosen.value} tasks at once, so {what} must be a multiple of {chosen.value}, "
            f"and {counts[0]} is not.\nUse {-(-counts[0] // chosen) * chosen}, and let the spare tasks do nothing."
        )
    elif chosen > device.cores:
        detail = f"{chosen.name} needs {chosen.value} cores, but the {device.name} has {device.cores}."
    else:
        x, y, z = map(int, (*counts, 1, 1)[:3])
        return chosen, (x, y, z)
    raise KernelError("launch", detail, location)
