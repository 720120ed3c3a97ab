"""An exercise whose answer is a formula, marked against a Python function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from labkit.tasks.common.cases import Case, generator
from labkit.tasks.common.exercises import FunctionExercise


class Formula(FunctionExercise):
    """It is named after `right`. There is a hint for each result, and the first that is wrong gives its own."""

    hidden_rows = 40

    def __init__(
        self,
        right: Callable[..., Any],
        hints: Sequence[str],
        shown: Mapping[str, Sequence[float]],
        draw: Callable[[np.random.Generator], Sequence[float]],
    ) -> None:
        self.name = self.subject = right.__name__
        self.right, self.hints, self.first_step, self.shown, self.draw = right, hints, hints[0], shown, draw

    def cases(self, seed: int | str) -> list[Case]:
        def drawn() -> list[np.ndarray]:
            random = generator(seed, self.name)
            return _columns([self.draw(random) for _ in range(self.hidden_rows)])

        cases = [Case(title, functools.partial(_columns, [row])) for title, row in self.shown.items()]
        return [*cases, Case("random arguments", drawn, hidden=True)]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        rows = [self.right(*arguments) for arguments in zip(*(array.tolist() for array in inputs), strict=True)]
        return list(np.array(rows, np.float64).reshape(len(rows), -1).T)

    def diagnose(
        self, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
    ) -> str:
        right = np.isclose(outputs, expected, self.tolerance, self.tolerance).all(axis=1)
        return self.hints[int(right.argmin())]


def _columns(rows: Sequence[Sequence[float]]) -> list[np.ndarray]:
    return [np.array(column) for column in zip(*rows, strict=True)]
