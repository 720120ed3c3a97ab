"""An exercise whose answer is a formula: a ``@labkit.host`` function of numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from labkit.compiler import live
from labkit.errors import KernelError
from labkit.marking.cases import Case, generator
from labkit.marking.exercise import Arrays, Exercise
from labkit.marking.measures import AnswerError
from labkit.runtime.operator import OperatorRun


class FormulaExercise(Exercise):
    """It is named after `reference`, a Python function that gives the right number, or a tuple of them.

    A case's inputs are vectors of one length, one for each parameter, and the answer is called on each position.
    There is a hint for each result, and the first that is wrong gives its own.
    """

    tolerance: float = 1e-9
    """Relative to each result."""
    hidden_rows, hidden_title = 40, "random arguments"

    def __init__(
        self,
        reference: Callable[..., Any],
        hints: Sequence[str],
        shown: Mapping[str, Sequence[Any]],
        draw: Callable[[np.random.Generator], Sequence[float]],
    ) -> None:
        """`shown` gives the arguments of each visible case, or a list of them, and `draw` those of one hidden call."""
        self.name = self.subject = reference.__name__
        self.reference, self.hints, self.first_step, self.shown, self.draw = reference, hints, hints[0], shown, draw

    def cases(self, seed: int | str) -> list[Case]:
        def drawn() -> list[np.ndarray]:
            random = generator(seed, self.name)
            return _columns([self.draw(random) for _ in range(self.hidden_rows)])

        rows = {title: given if isinstance(given, list) else [given] for title, given in self.shown.items()}
        visible = [Case(title, functools.partial(_columns, each)) for title, each in rows.items()]
        return [*visible, Case(self.hidden_title, drawn, hidden=True)]

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        rows = [self.reference(*arguments) for arguments in _rows(inputs)]
        return list(np.array(rows, np.float64).reshape(len(rows), -1).T)

    def values(self, seed: int | str) -> dict[str, Any]:
        """The reference's results on all the cases, by their arguments."""
        rows = (row for case in self.cases(seed) for row in _rows(case.make_inputs()))
        return {repr(row): np.array(self.reference(*row), np.float64).tolist() for row in rows}

    def run(self, taken: Any, case: Case, inputs: Arrays, expected: Arrays) -> OperatorRun:
        location, rows = taken.definition.location, []
        if len(taken.parameters) != len(inputs):
            raise AnswerError("compile", f"{self.subject} must take {len(inputs)} arguments ({location}).")
        for arguments in _rows(inputs):
            result = taken.run([live.lift(each) for each in arguments], {}, may_launch=False).result
            row = result if isinstance(result, tuple) else (result,)
            if len(row) != len(expected) or not all(isinstance(each, int | float | np.number) for each in row):
                wanted = "one number" if len(expected) == 1 else f"a tuple of {len(expected)} numbers"
                raise KernelError("launch", f"{self.subject} must return {wanted}.", location)
            rows.append(row)
        return OperatorRun(list(np.array(rows, np.float64).T), (), ())

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        wrong = ~np.isclose(run.outputs, expected, self.tolerance, self.tolerance).all(axis=0)
        if not wrong.any():
            return ""
        hint = self.diagnose(case, inputs, run.outputs)
        if case.hidden:
            return f"It is wrong for {wrong.sum()} of {wrong.size} sets of arguments. {hint}".strip()

        def listed(arrays: Arrays) -> str:
            return ", ".join(f"{array[wrong.argmax()]:.10g}" for array in arrays)

        said = f"{self.subject}({listed(inputs)}) gives {listed(run.outputs)}, but it should give {listed(expected)}."
        return f"{said} {hint}".strip()

    def diagnose(self, case: Case, inputs: Arrays, outputs: Arrays) -> str:
        right = np.isclose(outputs, self.expected(case, inputs), self.tolerance, self.tolerance).all(axis=1)
        return self.hints[min(int(right.argmin()), len(self.hints) - 1)]

    def array_names(self, taken: Any) -> Sequence[str]:
        return [*taken.parameters, *(f"result {number}" for number in range(1, 9))]


def _columns(rows: Sequence[Sequence[float]]) -> list[np.ndarray]:
    return [np.array(column) for column in zip(*rows, strict=True)]


def _rows(columns: Arrays) -> list[tuple[Any, ...]]:
    return list(zip(*(array.tolist() for array in columns), strict=True))
