"""The labs: for each, its reference, its test cases and how an answer is measured.

Each module of this package that has a ``TASKS`` list adds those assignments. Nothing else needs to know of them.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil

from labkit.errors import LabkitError
from labkit.tasks.task import PUBLIC_SEED, Task

__all__ = ["PUBLIC_SEED", "Task", "assignments", "find"]


def assignments() -> list[str]:
    """The names of the assignments that can be marked."""
    return sorted(_discover())


def find(assignment: str) -> Task:
    if assignment not in _discover():
        raise LabkitError(f"There is no assignment {assignment!r}. The assignments are: {', '.join(assignments())}.")
    return _discover()[assignment]


@functools.cache
def _discover() -> dict[str, Task]:
    modules = (importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {task.name: task for module in modules for task in getattr(module, "TASKS", ())}
