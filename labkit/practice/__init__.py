"""Instant self-checks for the lessons. They run a student's own code at home, and give no marks.

A lesson's self-checks are the ``EXERCISES`` table of the practice.py in its lab's folder.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

from labkit import aliases
from labkit.errors import LabkitError
from labkit.marking import catalogue
from labkit.marking.exercise import Exercise
from labkit.marking.verdict import Verdict
from labkit.text import decode

__all__ = ["Verdict", "check"]
__getattr__ = functools.partial(aliases.read, __name__)


def _tables(naming: str = "") -> Iterator[dict[str, Exercise]]:
    """Only the files that hold these letters are imported. The lab of the notebook's own folder comes first."""
    for _, files in sorted(catalogue.located().items(), key=lambda lab: (lab[0] != Path.cwd().name, lab[1].is_own)):
        text = decode(files.practice.read_bytes()) if files.practice.is_file() else ""
        if f'"{naming}' in text or f"'{naming}" in text:
            yield catalogue.imported(files, files.practice).EXERCISES


def exercises() -> dict[str, Exercise]:
    return {name: exercise for table in _tables() for name, exercise in table.items()}


def check(exercise: str, answer: object) -> Verdict:
    """Try an answer. The verdict shows itself in a notebook, and is true if the exercise is done."""
    for table in _tables(exercise) if isinstance(exercise, str) else ():
        if exercise in table:
            return table[exercise].check(answer)
    raise LabkitError(f"There is no exercise {exercise!r}. The exercises are: {', '.join(exercises())}.")
