"""A course's labkit.toml and its secret seed."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.text import read_text

SETTINGS_FILE = "labkit.toml"
SEED_FILE = "secret-seed.txt"
SETTINGS_VERSION = 1
EDITIONS = ("builtin", "full")
LARGEST_FILE_BYTES = 100_000
SHORTEST_SEED = 16
ATTEMPT_RULES = ("latest", "latest-on-time", "first", "best")
_LARGEST = {"time_limit_seconds": 86_400, "memory_limit_mb": 1_000_000}


class CourseError(LabkitError):
    """Something in a course folder stops the work."""


@dataclass(frozen=True)
class Settings:
    """The terms on which one assignment is marked."""

    rubric: str = "textbook"
    """The name of one of the lab's rubrics, or the absolute path of a rubric file."""
    edition: str = "builtin"
    model: str | None = None
    time_limit_seconds: int = 1800
    """Wall-clock time for one submission. Like the next, it never changes a mark: past it, there is none."""
    memory_limit_mb: int = 4000
    attempts: str = "latest"
    """Which of a student's attempts counts."""
    weight: float | None = None
    """In the course's total. None is the lab's own weight, or 0 for a resit or an ordinary assignment."""


def read_settings(course: Path, assignment: str) -> Settings:
    path = course / SETTINGS_FILE
    try:
        table = tomllib.loads(read_text(path, LARGEST_FILE_BYTES).replace("\N{NO-BREAK SPACE}", " "))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CourseError(f"{path} is not valid TOML: {error}") from None

    version = table.pop("version", None)
    if type(version) is not int or version < 1:
        raise CourseError(f"{path} needs the line: version = {SETTINGS_VERSION}")
    if version > SETTINGS_VERSION:
        raise CourseError(f"{path} has version {version}; this labkit reads up to {SETTINGS_VERSION}. Upgrade labkit.")

    exceptions = table.pop("assignments", {})
    if not isinstance(exceptions, dict) or not all(isinstance(entry, dict) for entry in exceptions.values()):
        raise CourseError(f"In {path}, each assignment's settings go under a heading such as [assignments.sbc-mlu].")
    for name in exceptions:
        if not (course / "source" / name).is_dir():
            raise CourseError(f"{path} has settings for {name!r}, but source/ holds no such assignment.")
    return _checked({**table, **exceptions.get(assignment, {})}, path)


def _checked(table: dict[str, Any], path: Path) -> Settings:
    known = [field.name for field in fields(Settings)]
    for key in table:
        if key not in known:
            raise CourseError(f"{path} has an unknown setting {key!r}. The settings are {', '.join(known)}.")
    given = Settings(**table)
    for key, choices in (("edition", EDITIONS), ("attempts", ATTEMPT_RULES)):
        if getattr(given, key) not in choices:
            raise CourseError(f"In {path}, {key} is {getattr(given, key)!r}; it must be {' or '.join(choices)}.")
    for key, largest in _LARGEST.items():
        if type(getattr(given, key)) is not int or not 1 <= getattr(given, key) <= largest:
            raise CourseError(f"In {path}, {key} must be a whole number, 1 to {largest}.")
    if given.weight is not None and (type(given.weight) not in (int, float) or not 0 <= given.weight <= 1e6):
        raise CourseError(f"In {path}, weight must be a number from 0 up, with no quotes.")
    for key in ("rubric", "model"):
        if key in table and not isinstance(table[key], str):
            raise CourseError(f"In {path}, {key} must be in quotes.")
    if not given.rubric.lower().endswith(".toml"):
        return given
    rubric = (path.parent / given.rubric).absolute()
    if not rubric.is_file():
        raise CourseError(f"{path} names the rubric {rubric}, which does not exist.")
    return replace(given, rubric=str(rubric))


def read_seed(course: Path) -> str:
    """The secret from which the hidden cases are drawn."""
    seed = read_text(course / SEED_FILE, LARGEST_FILE_BYTES).strip()
    if len(seed) < SHORTEST_SEED:
        raise CourseError(f"{course / SEED_FILE} must hold at least {SHORTEST_SEED} characters. Restore it.")
    return seed
