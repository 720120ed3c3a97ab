"""An exercise whose answer is a kernel: it must be right on every trial, and then use the idea being taught."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from labkit import bang, devices, views
from labkit.errors import CompileError, KernelError
from labkit.launch import Launch, duration
from labkit.mlu.intrinsics import TaskType
from labkit.mlu.kernel import Kernel
from labkit.practice.verdict import Verdict

STEP_LIMIT = 100_000_000
"""Ample for any exercise, and low enough to report an endless loop in a second or two."""


@dataclass(frozen=True)
class Trial:
    """One launch. The kernel's arguments are its result, then the inputs, then the numbers."""

    inputs: dict[str, np.ndarray]
    numbers: dict[str, int]
    expected: np.ndarray
    task_type: TaskType = TaskType.BLOCK
    tasks: int = 1
    drawn: dict[str, np.ndarray] | None = None
    """What to draw above the result, if not the inputs as they are."""

    def __str__(self) -> str:
        numbers = "".join(f", {name} = {value:,}" for name, value in self.numbers.items())
        return f"[bang.{self.task_type.name}, {self.tasks}]{numbers}"


@dataclass(frozen=True)
class KernelExercise:
    trials: Callable[[], Sequence[Trial]]
    """The first is small enough to draw. The last is the one on which the idea must show."""
    missing_idea: Callable[[Launch], str] = lambda launch: ""
    """What a right answer still has to do, or ""."""

    def __call__(self, kernel: object) -> Verdict:
        if not isinstance(kernel, Kernel):
            return Verdict("not yet", "Pass the kernel itself, and keep @bang.kernel above its def.")
        trials = self.trials()
        verdicts = []
        for trial in trials:
            verdicts.append(_attempt(kernel, trial, is_first=not verdicts))
            if not verdicts[-1]:
                return verdicts[-1]
        launch = verdicts[-1].launch
        assert launch is not None
        if advice := self.missing_idea(launch):
            return Verdict("not yet", f"The results are right. {advice}", picture=views.profile(launch), launch=launch)
        reason = f"Right in all {len(trials)} trials. With {trials[-1]}, it takes {duration(launch.seconds)} simulated."
        return Verdict("passed", reason, picture=verdicts[0].picture, launch=launch)


def _attempt(kernel: Kernel, trial: Trial, is_first: bool) -> Verdict:
    result = bang.malloc(trial.expected.size, trial.expected.dtype)
    inputs = [array.copy() for array in trial.inputs.values()]
    try:
        with devices.device("mlu270", STEP_LIMIT):
            launch = kernel[trial.task_type, trial.tasks](result, *inputs, *trial.numbers.values())
    except (CompileError, KernelError) as error:
        return Verdict("not yet", f"Launched with {trial}, the kernel stopped with this message.", str(error))

    marks = result.allocation.unwritten
    assert marks is not None
    unwritten = marks.reshape(result.size, -1).any(axis=1)
    picture = views.elements(result.contents, trial.expected, trial.drawn or trial.inputs, unwritten)
    if is_first and not any(line.cycles for line in launch.lines):
        reason = "Replace `pass` with your code, run that cell, and then this one. Here is what is expected."
        return Verdict("not started", reason, picture=picture, launch=launch)
    if unwritten.any() or not np.array_equal(result.contents, trial.expected):
        return Verdict("not yet", f"Launched with {trial}, the result differs.", picture=picture, launch=launch)
    if not all(map(np.array_equal, inputs, trial.inputs.values())):
        return Verdict("not yet", "The result is right, but the kernel also changes its input.", launch=launch)
    return Verdict("passed", "", picture=picture, launch=launch)
