"""Instant self-checks for the lessons' exercises. They run a student's own code at home, and give no marks.

A lesson's exercises are the ``EXERCISES`` table of one module here.
"""

from __future__ import annotations

from labkit.errors import LabkitError
from labkit.practice import intro_mlu, sbc_mlu
from labkit.practice.verdict import Verdict

__all__ = ["Verdict", "check"]

_EXERCISES = {**intro_mlu.EXERCISES, **sbc_mlu.EXERCISES}


def check(exercise: str, answer: object) -> Verdict:
    """Try an answer. The verdict shows itself in a notebook, and is true if the exercise is done."""
    if exercise not in _EXERCISES:
        raise LabkitError(f"There is no exercise {exercise!r}. The exercises are: {', '.join(_EXERCISES)}.")
    return _EXERCISES[exercise](answer)
