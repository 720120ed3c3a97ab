"""The pieces of a further lab: exercises that are each right or not yet, with no model around them.

An exercise called NAME gives a rubric the measure NAME, which is yes when all its cases pass. One that times a kernel
also gives NAME_cycles. `labkit.tasks.common.exercise_task` makes an assignment of several.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.compiler import live
from labkit.errors import KernelError
from labkit.runtime.operator import OperatorError, OperatorRun, run_launcher
from labkit.tasks.common.answer import function, part
from labkit.tasks.common.cases import Case
from labkit.tasks.common.running import CaseRuns
from labkit.tasks.common.task import NOT_STARTED, AnswerError, Measure, Reading

if TYPE_CHECKING:
    from labkit.loading import Module

RIGHT = "right"
"""The one reading of each case."""
MOST_CHARACTERS_QUOTED = 80


class Exercise(ABC):
    """Something for the student to write."""

    name: str
    """Of its measure. Each measure is also a step for ``labkit.check``."""
    subject: str
    """What the student writes, by its name in the answer."""
    first_step: str
    """What to tell a student who has not begun."""
    device: str | None = None
    """A preset, for an exercise that is not on the rubric's machine."""
    timed_work: str = ""
    """What a timed case does, such as "a batch of 8". Empty if no case is timed."""
    further_measures: tuple[Measure, ...] = ()
    """Those that `read` gives."""

    @abstractmethod
    def take(self, answer: Module) -> Any:
        """What the student wrote. Raises AnswerError if it is missing or cannot be used."""

    def read(self, measure: str, taken: Any, runs: CaseRuns) -> Reading:
        """One of `further_measures`, asked for only once every case has passed."""
        raise KeyError(measure)


class TriedExercise(Exercise):
    """One that is run on test cases. It is a `Trial`."""

    @abstractmethod
    def cases(self, seed: int | str) -> Sequence[Case]:
        """Visible cases first."""

    @abstractmethod
    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]: ...

    @abstractmethod
    def run(self, taken: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> OperatorRun:
        """One case on the device in force. A KernelError or a CompileError is blamed on the answer."""

    @abstractmethod
    def mistake(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> str:
        """What is wrong with the outputs, or "" if nothing is. It must give nothing of a hidden case away."""

    def compare(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> dict[str, Reading]:
        mistake = self.mistake(case, inputs, expected, run)
        if run.changed_inputs and not mistake:
            mistake = f"The kernel writes to {' and '.join(run.changed_inputs)}. Store to the output only."
        return {RIGHT: Reading(not mistake, mistake)}

    def fewest_cycles(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], device: Any) -> float:
        """An exercise is not held to a roofline."""
        return 0.0

    def array_names(self, taken: Any) -> Sequence[str]:
        """What to call a case's inputs and then its outputs."""
        return list(taken.parameters)


class KernelExercise(TriedExercise):
    """A kernel, `subject`. If the student writes no `launcher`, a lab overrides `run` and launches it itself."""

    decorator = "cuda.jit"
    launcher: str | None = None
    """It takes the inputs, the outputs, and by name any of the case's attributes."""

    def take(self, answer: Module) -> Any:
        kernel = function(answer, self.subject, self.decorator, self.first_step)
        if self.launcher is None:
            return kernel
        host = "bang.host" if self.decorator.startswith("bang.") else "labkit.host"
        return function(answer, self.launcher, host, f"Write {self.launcher}, which launches {self.subject}.")

    def run(self, taken: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> OperatorRun:
        try:
            return run_launcher(taken, inputs, [(array.shape, array.dtype) for array in expected], dict(case.attrs))
        except OperatorError as error:
            raise AnswerError("launcher", f"{self.launcher} cannot be called.", str(error)) from None

    def mistake(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> str:
        """By default, floats must agree to about four digits of the largest result, and whole numbers exactly."""
        for actual, wanted in zip(run.outputs, expected, strict=True):
            slack = 1e-4 * float(np.abs(wanted).max(initial=0)) if wanted.dtype.kind == "f" else 0
            wrong = ~(np.abs(actual.astype(np.float64) - wanted) <= slack)
            if wrong.any():
                return wrong_elements(case, actual, wanted, wrong)
        return ""


class FunctionExercise(TriedExercise):
    """A ``@labkit.host`` function of numbers, `subject`, that returns a number or a tuple of them.

    A case's inputs are vectors of one length, one for each parameter, and the function is called on each position.
    `expected` gives a vector for each result.
    """

    tolerance = 1e-9
    """Relative."""

    def take(self, answer: Module) -> Any:
        return function(answer, self.subject, "labkit.host", self.first_step)

    def run(self, taken: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> OperatorRun:
        location, rows = taken.definition.location, []
        if len(taken.parameters) != len(inputs):
            raise AnswerError("compile", f"{self.subject} must take {len(inputs)} arguments ({location}).")
        for arguments in zip(*(array.tolist() for array in inputs), strict=True):
            result = taken.run([live.lift(each) for each in arguments], {}, may_launch=False).result
            row = result if isinstance(result, tuple) else (result,)
            if len(row) != len(expected) or not all(isinstance(each, int | float | np.number) for each in row):
                wanted = "one number" if len(expected) == 1 else f"a tuple of {len(expected)} numbers"
                raise KernelError("launch", f"{self.subject} must return {wanted}.", location)
            rows.append(row)
        return OperatorRun(list(np.array(rows, np.float64).T), (), ())

    def mistake(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> str:
        wrong = ~np.isclose(run.outputs, expected, rtol=self.tolerance, atol=self.tolerance).all(axis=0)
        if not wrong.any():
            return ""
        hint = self.diagnose(inputs, expected, run.outputs)
        if case.hidden:
            return f"It is wrong for {wrong.sum()} of {wrong.size} sets of arguments. {hint}".strip()

        def listed(arrays: Sequence[np.ndarray]) -> str:
            return ", ".join(f"{array[wrong.argmax()]:.10g}" for array in arrays)

        said = f"{self.subject}({listed(inputs)}) gives {listed(run.outputs)}, but it should give {listed(expected)}."
        return f"{said} {hint}".strip()

    def diagnose(
        self, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
    ) -> str:
        """The likely cause of wrong results, if the lab can tell."""
        return ""

    def array_names(self, taken: Any) -> Sequence[str]:
        return [*taken.parameters, *(f"result {number}" for number in range(1, 9))]


class ConstantExercise(Exercise):
    """A constant, `subject`: a number, text, or a dict or list of those. Released as None or empty, it is not begun."""

    @abstractmethod
    def problem(self, value: Any) -> str:
        """What is wrong with the value, which may be of any type, or "" if nothing is."""

    def take(self, answer: Module) -> Any:
        value = part(answer, self.subject, self.first_step)
        if value is None or (isinstance(value, list | tuple) and not value):
            raise AnswerError(NOT_STARTED, f"{self.subject} is still empty.", self.first_step)
        if problem := self.problem(value):
            raise AnswerError("wrong results", f"{self.subject} is not right yet.", problem)
        return value


def wrong_elements(case: Case, actual: np.ndarray, expected: np.ndarray, wrong: np.ndarray) -> str:
    """How many are wrong, and for a visible case, the first of them."""
    count = f"{wrong.sum():,} of {wrong.size:,} elements are wrong."
    if case.hidden:
        return count
    place = tuple(np.argwhere(wrong)[0].tolist())
    return f"{count} The first is at {list(place)}: it is {actual[place]:.7g}, and should be {expected[place]:.7g}."


def quoted(value: object) -> str:
    """A student's value, cut short for a message."""
    text = repr(value)
    return text if len(text) <= MOST_CHARACTERS_QUOTED else f"{text[:MOST_CHARACTERS_QUOTED]}..."
