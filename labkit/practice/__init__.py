"""Instant self-checks for the lessons' exercises. They run a student's own code at home, and give no marks.

A lesson's exercises are the ``EXERCISES`` table of one module here, which is found by itself.
"""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable
from importlib import import_module

from labkit.errors import LabkitError
from labkit.practice.verdict import Verdict

__all__ = ["Verdict", "check"]


@functools.cache
def exercises() -> dict[str, Callable[[object], Verdict]]:
    found: dict[str, Callable[[object], Verdict]] = {}
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        table = getattr(import_module(module.name), "EXERCISES", {})
        if taken := found.keys() & table.keys():
            raise LabkitError(f"{module.name} names the exercise {min(taken)!r}, which another lesson has.")
        found.update(table)
    return found


def check(exercise: str, answer: object) -> Verdict:
    """Try an answer. The verdict shows itself in a notebook, and is true if the exercise is done."""
    if not isinstance(exercise, str) or exercise not in exercises():
        raise LabkitError(f"There is no exercise {exercise!r}. The exercises are: {', '.join(exercises())}.")
    return exercises()[exercise](answer)
