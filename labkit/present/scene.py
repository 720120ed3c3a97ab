"""A scene: a kernel, the code that launches it, sliders, and a question for the room. docs/views.md has the format."""

from __future__ import annotations

import keyword
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.text import read_text

VERSION = 1
LARGEST_SCENE_BYTES = 100_000
MOST_CHOICES, MOST_SLIDERS, MOST_VALUES = 6, 4, 64

Value = int | float | str


class SceneError(LabkitError):
    """A scene's file breaks the format."""


@dataclass(frozen=True)
class Slider:
    values: tuple[Value, ...]
    start: Value


@dataclass(frozen=True)
class Scene:
    title: str
    question: str
    choices: tuple[str, ...]
    answer: str
    """One of the choices. It holds for the kernel as written, with the sliders where they start."""
    explanation: str
    kernel: str
    launch: str
    """Python that ends with what to show."""
    sliders: Mapping[str, Slider]
    """Each is a global variable of both pieces of code."""

    @property
    def settings(self) -> dict[str, Value]:
        return {name: slider.start for name, slider in self.sliders.items()}


def built_in() -> list[Scene]:
    return [read(path) for path in sorted(Path(__file__).with_name("scenes").glob("*.toml"))]


def read(path: Path) -> Scene:
    try:
        return _scene(tomllib.loads(read_text(path, LARGEST_SCENE_BYTES).replace("\N{NO-BREAK SPACE}", " ")))
    except (tomllib.TOMLDecodeError, RecursionError, SceneError) as error:
        raise SceneError(f"{path} is not a scene: {error}") from None


def _scene(table: dict[str, Any]) -> Scene:
    if (version := table.pop("version", None)) != VERSION:
        raise SceneError(f"its version is {version!r}, and this labkit reads version = {VERSION}.")
    names = [field.name for field in fields(Scene)]
    if unknown := table.keys() - set(names):
        raise SceneError(f"it has the key {min(unknown)!r}, but the keys are version, {', '.join(names)}.")
    sliders, choices = table.pop("sliders", {}), table.pop("choices", None)
    for name in names:
        if name not in ("sliders", "choices") and not isinstance(table.get(name), str):
            raise SceneError(f"{name} must be a text.")
    if not (isinstance(choices, list) and 2 <= len(choices) <= MOST_CHOICES and set(map(type, choices)) == {str}):
        raise SceneError(f"choices must be a list of 2 to {MOST_CHOICES} texts.")
    if table["answer"] not in choices:
        raise SceneError("answer must be one of the choices, word for word.")
    if not isinstance(sliders, dict) or len(sliders) > MOST_SLIDERS:
        raise SceneError(f"[sliders] must be a table of at most {MOST_SLIDERS}.")
    texts = {name: text.strip("\n") for name, text in table.items()}
    texts["answer"] = table["answer"]
    return Scene(**texts, choices=tuple(choices), sliders={name: _slider(name, each) for name, each in sliders.items()})


def _slider(name: str, table: Any) -> Slider:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise SceneError(f"the slider {name!r} needs a name that a Python variable can have.")
    values = table.get("values") if isinstance(table, dict) and table.keys() <= {"values", "start"} else None
    if not (isinstance(values, list) and 1 <= len(values) <= MOST_VALUES and all(map(_is_value, values))):
        raise SceneError(
            f"write {name} = {{ values = [1, 2, 4], start = 2 }}, with up to {MOST_VALUES} numbers or texts."
        )
    if (start := table.get("start", values[0])) not in values:
        raise SceneError(f"the start of {name} must be one of its values.")
    return Slider(tuple(values), values[values.index(start)])


def _is_value(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
