"""The variables for a program that labkit starts."""

from __future__ import annotations

import contextlib
import os
import sysconfig
from collections.abc import Iterator

from labkit import paths


def child_environment() -> dict[str, str]:
    """This process's variables, made fit for a program that runs in another folder, with no environment activated."""
    return {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        "LABKIT_CACHE": str(paths.cache_dir()),
        "LABKIT_DATA": str(paths.data_dir()),
    }


@contextlib.contextmanager
def programs_on_path() -> Iterator[None]:
    """Lets a library find this environment's programs by name. nbgrader's ``setenv`` would delete PATH afterwards."""
    before = os.environ.get("PATH")
    os.environ["PATH"] = child_environment()["PATH"]
    try:
        yield
    finally:
        if before is None:
            del os.environ["PATH"]
        else:
            os.environ["PATH"] = before
