"""The file format of built-in models: named arrays in a NumPy archive, with a version and no pickle."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from labkit.errors import LabkitError

FORMAT_VERSION = 1
VERSION_KEY = "format_version"


def write_weights(path: Path, weights: Mapping[str, np.ndarray]) -> None:
    arrays: dict[str, Any] = {VERSION_KEY: np.array(FORMAT_VERSION), **weights}
    np.savez_compressed(path, allow_pickle=False, **arrays)


def read_weights(path: Path) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            weights = dict(archive)
        version = int(weights.pop(VERSION_KEY))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise LabkitError(f"The weights in {path} cannot be read ({error}). Reinstall labkit.") from None
    if version > FORMAT_VERSION:
        raise LabkitError(
            f"The weights in {path} are in format {version}, and this labkit reads up to {FORMAT_VERSION}. "
            "Upgrade labkit."
        )
    return weights
