"""An exercise whose answer is a function in ordinary Python. Marking runs none, so it can only be a self-check."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labkit.marking.cases import Case
from labkit.marking.exercise import Arrays, Exercise
from labkit.marking.measures import AnswerError
from labkit.marking.trials import Trial
from labkit.marking.verdict import Verdict
from labkit.runtime.operator import OperatorRun


class PythonExercise(Exercise):
    keeps_inputs = False
    """Whether the function must leave its arguments as they were."""

    def __init__(
        self, arguments: Callable[[], Sequence[Sequence[Any]]], objection: Callable[..., str], praise: str
    ) -> None:
        """`objection` takes a result and its arguments, and says what is wrong, or ""."""
        self.arguments, self.objection, self.success = arguments, objection, praise

    def accept(self, value: Any) -> Any:
        if not callable(value):
            raise AnswerError("compile", "Pass the function itself, with no brackets after its name.")
        return value

    def cases(self, seed: int | str) -> list[Case]:
        return [Case("", functools.partial(list, each)) for each in self.arguments()]

    def run(self, taken: Any, case: Case, inputs: Arrays, expected: Arrays) -> OperatorRun:
        given = copy.deepcopy(inputs)
        try:
            result = taken(*given)
        except Exception as error:
            headline = f"Given {' and '.join(map(_described, inputs))}, the function raised an error."
            raise AnswerError("python", headline, f"{type(error).__name__}: {error}") from None
        if self.keeps_inputs and not all(map(np.array_equal, given, inputs)):
            raise AnswerError("python", "The function changes its input. Return a new array: use - and not -=.")
        return OperatorRun([result], (), ())

    def is_begun(self, trial: Trial) -> bool:
        return trial.run.outputs[0] is not None

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        return self.objection(run.outputs[0], *inputs)

    def praise(self, taken: Any, trials: Sequence[Trial]) -> Verdict:
        return Verdict("passed", self.success, picture=self.picture(trials[-1]))


def _described(argument: object) -> str:
    if not isinstance(argument, np.ndarray):
        return repr(argument)
    return (
        str(argument.tolist())
        if argument.shape < (9,) and argument.ndim == 1
        else f"an array of shape {argument.shape}"
    )
