"""Where labkit keeps its files."""

from __future__ import annotations

import functools
import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent


def course_files(name: str) -> Path:
    """A folder such as ``labs``, ``solutions`` or ``grading``, in an installed wheel or a checkout."""
    packaged = PACKAGE / "_files"
    return (packaged if packaged.is_dir() else PACKAGE.parent) / name


def cache_dir() -> Path:
    """Results that can be computed again. ``LABKIT_CACHE`` moves the folder."""
    return _from_environment("LABKIT_CACHE") or platformdirs.user_cache_path("labkit", appauthor=False)


def data_dir() -> Path:
    """Published models and data sets. ``LABKIT_DATA`` moves the folder."""
    return _from_environment("LABKIT_DATA") or platformdirs.user_data_path("labkit", appauthor=False)


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return _absolute(value) if value else None


@functools.cache
def _absolute(value: str) -> Path:
    return Path(value).expanduser().absolute()


# A relative path is fixed now, because nbgrader changes the working folder while it converts a notebook.
_from_environment("LABKIT_CACHE")
_from_environment("LABKIT_DATA")
