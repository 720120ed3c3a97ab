"""The variables for a program that labkit starts, and keeping this process's own as they were."""

from __future__ import annotations

import contextlib
import os
import sysconfig
from collections.abc import Iterator

from labkit import paths

NBGRADER_STAGE = "NBGRADER_EXECUTION"
"""nbgrader sets it to "autograde" or "validate" while it runs a notebook."""


def child_environment() -> dict[str, str]:
    """This process's variables, made fit for a program that runs in another folder, with no environment activated."""
    return {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        "LABKIT_CACHE": str(paths.cache_dir()),
        "LABKIT_DATA": str(paths.data_dir()),
    }


@contextlib.contextmanager
def variable(name: str, value: str | None = None) -> Iterator[None]:
    """Puts a variable back as it was, however the block ends, having set it to `value` if that is given.

    nbgrader's ``setenv`` deletes a variable that was there before, and after an error leaves its own behind.
    """
    before = os.environ.get(name)
    if value is not None:
        os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
