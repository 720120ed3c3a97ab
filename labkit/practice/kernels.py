"""An exercise whose answer is a kernel: it must be right on every trial, and then use the idea being taught."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from labkit import bang, views
from labkit.errors import CompileError, KernelError
from labkit.mlu.intrinsics import TaskType
from labkit.practice.verdict import Verdict
from labkit.runtime import devices
from labkit.runtime.launch import Launch, duration
from labkit.runtime.launchable import Launchable
from labkit.runtime.memory import Tensor
from labkit.tasks.common.answer import is_blank

STEP_LIMIT = 100_000_000
"""Ample for any exercise, and low enough to report an endless loop in a second or two."""


@dataclass(frozen=True)
class AnyTrial(ABC):
    """One launch. The kernel's arguments are its result, then the inputs, then the numbers."""

    decorator: ClassVar[str]

    inputs: dict[str, np.ndarray]
    numbers: dict[str, int]
    expected: np.ndarray
    drawn: dict[str, np.ndarray] | None = field(default=None, kw_only=True)
    """What to draw above the result, if not the inputs as they are."""

    @abstractmethod
    def launch(self, kernel: Any, *arguments: object) -> tuple[Launch, Tensor]:
        """Run the kernel on a new result and then these arguments."""


@dataclass(frozen=True)
class Trial(AnyTrial):
    """On the MLU."""

    decorator = "bang.kernel"

    task_type: TaskType = TaskType.BLOCK
    tasks: int = 1

    def launch(self, kernel: Any, *arguments: object) -> tuple[Launch, Tensor]:
        result = bang.malloc(self.expected.shape, self.expected.dtype)
        with devices.device("mlu270", STEP_LIMIT):
            return kernel[self.task_type, self.tasks](result, *arguments), result

    def __str__(self) -> str:
        numbers = "".join(f", {name} = {value:,}" for name, value in self.numbers.items())
        return f"[bang.{self.task_type.name}, {self.tasks}]{numbers}"


@dataclass(frozen=True)
class KernelExercise:
    trials: Callable[[], Sequence[AnyTrial]]
    """The first is small enough to draw. The last is the one on which the idea must show."""
    missing_idea: Callable[[Launch], str] = lambda launch: ""
    """What a right answer still has to do, or ""."""

    def __call__(self, kernel: object) -> Verdict:
        trials = self.trials()
        if not isinstance(kernel, Launchable) or kernel.decorator != trials[0].decorator:
            return Verdict("not yet", f"Pass the kernel itself, and keep @{trials[0].decorator} above its def.")
        verdicts: list[Verdict] = []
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


def _attempt(kernel: Launchable, trial: AnyTrial, is_first: bool) -> Verdict:
    inputs = [array.copy() for array in trial.inputs.values()]
    try:
        launch, result = trial.launch(kernel, *inputs, *trial.numbers.values())
    except (CompileError, KernelError) as error:
        moment = views.fault(error, message=False) if isinstance(error, KernelError) and error.moment else None
        return Verdict("not yet", f"Launched with {trial}, the kernel stopped with this message.", str(error), moment)

    unwritten = np.zeros(result.shape, bool) if result.poison is None else result.poison != 0
    picture = views.elements(result.contents, trial.expected, trial.drawn or trial.inputs, unwritten)
    if is_first and is_blank(kernel):
        reason = "Replace `pass` with your code, run that cell, and then this one. Here is what is expected."
        return Verdict("not started", reason, picture=picture, launch=launch)
    if unwritten.any() or not np.array_equal(result.contents, trial.expected):
        reason = f"Launched with {trial}, the result differs.{_why_unwritten(unwritten, trial, launch)}"
        return Verdict("not yet", reason, picture=picture, launch=launch)
    if not all(map(np.array_equal, inputs, trial.inputs.values())):
        return Verdict("not yet", "The result is right, but the kernel also changes its input.", launch=launch)
    return Verdict("passed", "", picture=picture, launch=launch)


def _why_unwritten(unwritten: np.ndarray, trial: AnyTrial, launch: Launch) -> str:
    if unwritten.all():
        return " Nothing was stored in it. Assigning to its name alone does not change the array: write its elements."
    size = trial.expected.itemsize
    if launch.counters.get("copies") and np.count_nonzero(~unwritten) == unwritten.size // size:
        return f" Just 1/{size} of it was written. A copy counts bytes, not elements: {size} for each of these."
    return ""
