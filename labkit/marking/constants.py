"""Exercises whose answer is a constant: a number, text, or a dict or list of those."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from labkit.marking.answer import part
from labkit.marking.exercise import Exercise
from labkit.marking.measures import NOT_STARTED, WRONG_RESULTS, AnswerError

if TYPE_CHECKING:
    from labkit.loading import Module

MOST_CHARACTERS_QUOTED = 80


class ConstantExercise(Exercise):
    """Released as None or empty, it is not begun."""

    first_step = "Replace None with a number, or with a sum that works it out, and run this again."

    @abstractmethod
    def problem(self, value: Any) -> str:
        """What is wrong with the value, which may be of any type, or "" if nothing is."""

    def take(self, answer: Module) -> Any:
        return self.accept(part(answer, self.subject, self.first_step))

    def accept(self, value: Any) -> Any:
        if value is None or (isinstance(value, list | tuple) and not value):
            raise AnswerError(NOT_STARTED, self.subject and f"{self.subject} is still empty.", self.first_step)
        if problem := self.problem(value):
            raise AnswerError(WRONG_RESULTS, self.subject and f"{self.subject} is not right yet.", problem)
        return value


class Prediction(ConstantExercise):
    """A number to work out. Anything within 3% counts."""

    def __init__(self, value: float, praise: str, advice: str, slips: Mapping[float, str]) -> None:
        """`slips` says what to tell an answer that is some multiple of the right one."""
        self.value, self.success, self.advice, self.slips = value, praise, advice, slips

    def problem(self, value: Any) -> str:
        if not isinstance(value, Real):
            return f"The answer must be a number, but it is a {type(value).__name__}."
        for multiple, words in {1: "", **self.slips}.items():
            if 0.97 * multiple * self.value <= value <= 1.03 * multiple * self.value:  # type: ignore[operator]
                return words
        return self.advice


def quoted(value: object) -> str:
    """A student's value, cut short for a message."""
    text = repr(value)
    return text if len(text) <= MOST_CHARACTERS_QUOTED else f"{text[:MOST_CHARACTERS_QUOTED]}..."
