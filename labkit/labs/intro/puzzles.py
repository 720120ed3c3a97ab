"""A puzzle: a kernel that must be right on every case, and then use the idea being taught."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit import bang, cuda, views
from labkit.marking.answer import is_blank
from labkit.marking.cases import Case
from labkit.marking.exercise import Arrays, handed
from labkit.marking.kernels import KernelExercise
from labkit.marking.trials import Trial
from labkit.marking.verdict import Verdict
from labkit.runtime.launch import Launch, duration
from labkit.runtime.operator import OperatorRun


@dataclass(frozen=True, kw_only=True)
class PuzzleCase(Case):
    """One launch. The kernel's arguments are its result, then the inputs, then the numbers in `attrs`."""

    brackets: tuple[Any, Any]
    expected: np.ndarray
    drawn: dict[str, np.ndarray]
    """What to draw above the result."""
    starts_at_zero: bool = False
    """For a result that the kernel adds to. Any other starts as poison."""

    @classmethod
    def of(cls, words: str, inputs: dict[str, np.ndarray], drawn: Any = None, **more: Any) -> PuzzleCase:
        return cls(words, lambda: list(inputs.values()), drawn=drawn or inputs, **more)


class Puzzle(KernelExercise):
    def __init__(self, launches: Callable[[], Sequence[PuzzleCase]], missing_idea: Callable[[Launch], str]) -> None:
        """The first case is small enough to draw. On the last, `missing_idea` says what is still to do, or ""."""
        self.launches, self.missing_idea = launches, missing_idea

    def cases(self, seed: int | str) -> Sequence[Case]:
        return self.launches()

    def expected(self, case: Any, inputs: Arrays) -> list[np.ndarray]:
        return [case.expected]

    def accept(self, value: Any) -> Any:
        return handed(value, self.decorator, may_be_blank=True)

    def is_begun(self, trial: Trial) -> bool:
        return not is_blank(trial.taken)

    def run(self, taken: Any, case: Any, inputs: Arrays, expected: Arrays) -> OperatorRun:
        """Its outputs are the result, and which elements of that were never written."""
        zeros, copies = np.zeros_like(case.expected), [array.copy() for array in inputs]
        if self.machine == "mlu":
            result: Any = bang.malloc(zeros.shape, zeros.dtype)
        else:
            result = cuda.to_device(zeros) if case.starts_at_zero else cuda.device_array_like(zeros)
        launch = taken[case.brackets](result, *copies, *case.attrs.values())
        unwritten = np.zeros(result.shape, bool) if result.poison is None else result.poison != 0
        changed = () if all(map(np.array_equal, copies, inputs)) else ("its input",)
        return OperatorRun([result.contents, unwritten], (launch,), changed)

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        (result, unwritten), size = run.outputs, expected[0].itemsize
        if unwritten.all():
            return "Nothing was stored. Assigning to the result's name does not change the array: write its elements."
        if run.launches[0].counters.get("copies") and np.count_nonzero(~unwritten) == unwritten.size // size:
            return f"Just 1/{size} of the result was written. A copy counts bytes, not elements: {size} for each here."
        return "The result differs." if unwritten.any() or not np.array_equal(result, expected[0]) else ""

    def picture(self, trial: Any) -> views.View:
        return views.elements(trial.run.outputs[0], trial.case.expected, trial.case.drawn, trial.run.outputs[1])

    def praise(self, taken: Any, trials: Sequence[Trial]) -> Verdict:
        (launch,), last = trials[-1].run.launches, trials[-1].case.description
        if advice := self.missing_idea(launch):
            return Verdict("not yet", f"The results are right. {advice}", picture=views.profile(launch), launch=launch)
        reason = f"Right in all {len(trials)} trials. With {last}, it takes {duration(launch.seconds)} simulated."
        return Verdict("passed", reason, picture=self.picture(trials[0]), launch=launch)
