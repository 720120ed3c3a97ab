"""The variables for a program that labkit starts."""

from __future__ import annotations

import os
import sysconfig

from labkit import paths


def child_environment() -> dict[str, str]:
    """This process's variables, made fit for a program that runs in another folder, with no environment activated."""
    return {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        "LABKIT_CACHE": str(paths.cache_dir()),
        "LABKIT_DATA": str(paths.data_dir()),
    }
