"""The libraries that only the models need, and that a light install leaves out. Each is imported on first use."""

from __future__ import annotations

from importlib import import_module, metadata
from types import ModuleType
from typing import TYPE_CHECKING, Any

from labkit.errors import LabkitError

if TYPE_CHECKING:
    from packaging.requirements import Requirement

EXTRA = "models"


class MissingLibraryError(LabkitError):
    """This step needs a library that is not installed."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


def requirements(extra: str = "") -> list[Requirement]:
    """What the installed labkit needs on this computer, with or without an extra."""
    from packaging.requirements import Requirement

    listed = map(Requirement, metadata.requires("labkit") or [])
    return [each for each in listed if each.marker is None or each.marker.evaluate({"extra": extra})]


def models_requirements() -> list[str]:
    """What the extra adds to a light install. A full install has nothing to add."""
    always = {each.name for each in requirements()}
    return [f"{each.name}{each.specifier}" for each in requirements(EXTRA) if each.name not in always]


def how_to_add_models() -> str:
    """It names the libraries, since labkit's wheel may be gone, and a package index has no labkit."""
    return (
        f"To add the models (about 1.8 GB), run this in a cell, or without the % in labkit's environment:\n"
        f"    %pip install {' '.join(models_requirements())}"
    )


def library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    if not models_requirements():
        raise MissingLibraryError(f"The library {name} is missing. `labkit doctor` says how to install it.")
    raise MissingLibraryError(
        f"This step needs the models, which the light labkit leaves out ({name} is missing).\n"
        f"The steps that use no model, such as writing and checking a kernel, work without them.\n{how_to_add_models()}"
    )


class _Lazy:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Tools that inspect modules must not trigger the import.
            raise AttributeError(attribute)
        return getattr(library(self._name), attribute)


if TYPE_CHECKING:
    import cv2 as cv2
    import shapely as shapely
else:
    cv2, shapely = _Lazy("cv2"), _Lazy("shapely")
