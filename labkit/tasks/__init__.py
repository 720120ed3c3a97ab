"""The labs: for each, its reference, its test cases and how an answer is measured.

Each module of this package that has a ``TASKS`` list adds those assignments. Nothing else needs to know of them.
The subpackages hold what the labs share.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from typing import TYPE_CHECKING

from labkit.errors import LabkitError
from labkit.tasks.common.task import PUBLIC_SEED, Task

if TYPE_CHECKING:
    from labkit.tasks.common.workbench import Workbench

__all__ = ["PUBLIC_SEED", "Task", "assignments", "find", "workbench"]


def assignments() -> list[str]:
    """The names of the assignments that can be marked."""
    return sorted(_discover())


def find(assignment: str) -> Task:
    if assignment not in _discover():
        raise LabkitError(f"There is no assignment {assignment!r}. The assignments are: {', '.join(assignments())}.")
    return _discover()[assignment]


def workbench(assignment: str, edition: str = "builtin", model: str | None = None) -> Workbench:
    """The assignment's model, to quantise, edit, run and price by hand."""
    return find(assignment).workbench(edition, model)


@functools.cache
def _discover() -> dict[str, Task]:
    names = (found.name for found in pkgutil.iter_modules(__path__, f"{__name__}.") if not found.ispkg)
    found: dict[str, Task] = {}
    for module in map(importlib.import_module, names):
        for task in getattr(module, "TASKS", ()):
            if found.setdefault(task.name, task) is not task:
                raise LabkitError(f"Two modules of {__name__} have a task named {task.name!r}. Give yours a new name.")
    return found
