"""Small TOML files of settings: reading one, and checking its tables against dataclasses."""

from __future__ import annotations

import dataclasses
import difflib
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from labkit.errors import LabkitError
from labkit.text import read_text

LARGEST_FILE = 100_000  # bytes
Table = TypeVar("Table")


class SettingsError(LabkitError):
    """A setting is unknown, missing or out of range."""


def read(path: str | Path, version: int) -> dict[str, Any]:
    """The file's tables, without its version."""
    text = read_text(Path(path).expanduser(), LARGEST_FILE).rstrip("\x1a").replace("\N{NO-BREAK SPACE}", " ")
    if text.lstrip().startswith("```"):
        raise SettingsError(
            f"{path} starts with ```, which only marks code on a page. Delete its first and last lines."
        )
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, a Windows path in 'single' ones, "
            "and a number has a decimal point, not a comma."
        ) from None
    found = content.pop("version", None)
    if type(found) is not int or found != version:
        raise SettingsError(
            f"{path} must start with the line version = {version}, with no quotes. This labkit reads no other."
        )
    return content


def number(default: Any, low: float, high: float) -> Any:
    """A field for a number in a range. It must be whole if `low` is an int."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def require_known(given: object, known: Collection[str], where: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        names = ", ".join(known)
        raise SettingsError(f"{where} must be a table (a dict) of settings, not {repr(given)[:60]}. It has {names}.")
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(str(key)[:60].lower(), known, 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise SettingsError(f"{where} has no setting {repr(key)[:60]}.{hint} It has {', '.join(known)}.")
    return given


def parse(kind: type[Table], given: object, where: str) -> Table:
    """A dataclass whose fields are made by `number`, or have the type of their defaults."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    values = require_known(given, fields, where)
    for name, field in fields.items():
        if name in values:
            check(field, values[name], where)
        elif field.default is dataclasses.MISSING:
            raise SettingsError(f"{where} needs a value for {name}.")
    return kind(**values)


def check(field: dataclasses.Field[Any], value: Any, where: str) -> None:
    if "range" in field.metadata:
        low, high = field.metadata["range"]
        whole = isinstance(low, int)
        fits = type(value) in ((int,) if whole else (int, float)) and low <= value <= high
        wanted = f"a whole number from {low:,} to {high:,}" if whole else f"a number from {low:g} to {high:g}"
    else:
        fits = type(value) is type(field.default)
        wanted = "true or false" if isinstance(field.default, bool) else "text in quotes"
    if not fits:
        raise SettingsError(f"In {where}, {field.name} is {repr(value)[:60]}, but it must be {wanted}.")
