"""Running nbgrader's own steps in this process."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from nbgrader.converters import NbGraderException
from nbgrader.converters.base import BaseConverter
from sqlalchemy.exc import DatabaseError, SAWarning

from labkit.course.course import QUIET, Course, gradebook_error
from labkit.course.environment import NBGRADER_STAGE, variable
from labkit.course.records import FULL_DISK
from labkit.course.settings import CourseError, DiskError


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """SQLAlchemy warns about the way in which nbgrader adds a submission. It works all the same."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SAWarning)
        yield


@_quietly()
def convert(course: Course, converter: type[BaseConverter], extra: dict[str, Any], **choice: str) -> None:
    """Run one of nbgrader's commands in this process, with `extra` among its resources."""
    causes: list[Exception] = []
    step = converter(course.selection(**choice), config=course.config, log=QUIET, force=True)
    find_resources = step.init_single_notebook_resources

    def keeping_the_cause(method: Callable[..., None], *arguments: str) -> None:  # nbgrader only logs it.
        try:
            method(*arguments)
        except Exception as error:
            causes.append(error)
            raise

    step.init_single_notebook_resources = lambda filename: find_resources(filename) | extra
    for name in ("init_assignment", "convert_single_notebook"):
        setattr(step, name, functools.partial(keeping_the_cause, getattr(step, name)))
    try:
        with variable(NBGRADER_STAGE):
            step.start()
    except NbGraderException as error:
        cause = causes[0] if causes else error
        for fault in (cause, cause.__context__):
            if isinstance(fault, DatabaseError):
                raise gradebook_error(course.root, fault) from None
        is_full = isinstance(cause, OSError) and cause.errno in FULL_DISK
        raise (
            DiskError(f"Cannot write in {course.root}: the disk is full.") if is_full else CourseError(str(cause))
        ) from None
