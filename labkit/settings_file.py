"""Small TOML files of settings. Each table is described by a dataclass, and pydantic checks it against that."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import tomllib
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from labkit.errors import LabkitError
from labkit.text import read_text

LARGEST_FILE = 100_000  # bytes
Table = TypeVar("Table")


class SettingsError(LabkitError):
    """A setting is unknown, missing or out of range."""


def setting(wanted: str, default: Any = dataclasses.MISSING, **constraints: Any) -> Any:
    """A field with pydantic's constraints. `wanted` ends the sentence "it must be ..."."""
    return dataclasses.field(default=default, metadata={"description": wanted, **constraints})


def number(default: Any, low: float, high: float) -> Any:
    wanted = f"a whole number from {low:,} to {high:,}" if type(low) is int else f"a number from {low:g} to {high:g}"
    return setting(wanted, default, ge=low, le=high)


def choice(words: Sequence[str]) -> Any:
    """The first is the default."""
    return setting(" or ".join(words), words[0], pattern=f"^({'|'.join(words)})$")


@dataclasses.dataclass(frozen=True)
class Format:
    """One kind of file: its newest version, and how its faults are worded."""

    version: int = 1
    error: type[LabkitError] = SettingsError
    not_toml: str = (
        "{where} is not valid TOML: {cause}. Text goes in straight quotes, a Windows path in 'single' ones, "
        "and a number has a decimal point, not a comma."
    )
    no_version: str = "{where} must start with the line version = {version}, with no quotes."
    newer: str = "{where} has version {found}; this labkit reads version = {version}. Upgrade labkit."
    unknown: str = "{where} has no setting {key}.{hint} It has {known}."
    missing: str = "{where} needs a value for {key}."
    wrong: str = "In {where}, {key} is {value}, but it must be {wanted}."

    def read(self, path: str | Path) -> dict[str, Any]:
        """The file's tables, without its version."""
        tables = self.loads(read_text(Path(path).expanduser(), LARGEST_FILE), path)
        return {key: value for key, value in tables.items() if key != "version"}

    def loads(self, text: str, where: object) -> dict[str, Any]:
        if text.lstrip().startswith("```"):
            raise self.error(
                f"{where} starts with ```, which only marks code on a page. Delete its first and last lines."
            )
        try:
            tables = tomllib.loads(text.rstrip("\x1a").replace("\N{NO-BREAK SPACE}", " "))
        except (ValueError, RecursionError) as error:
            cause = "its brackets are nested too deeply" if isinstance(error, RecursionError) else error
            raise self.error(self.not_toml.format(where=where, cause=cause)) from None
        found = tables.get("version")
        if type(found) not in (int, float) or found not in range(1, self.version + 1):
            words = self.newer if type(found) is int and found > self.version else self.no_version
            raise self.error(words.format(where=where, found=repr(found)[:60], version=self.version))
        return tables

    def require_known(self, given: object, known: Collection[str], where: object) -> Mapping[str, Any]:
        names = ", ".join(known)
        if not isinstance(given, Mapping):
            raise self.error(f"{where} must be a table (a dict) of settings, not {repr(given)[:60]}. It has {names}.")
        for key in (key for key in given if key not in known):
            hint = "".join(
                f" Did you mean {close}?" for close in difflib.get_close_matches(str(key)[:60].lower(), known, 1)
            )
            raise self.error(self.unknown.format(where=where, key=repr(key)[:60], hint=hint, known=names))
        return given

    def check(self, kind: type, given: object, where: object) -> dict[str, Any]:
        """The values for the fields of a dataclass. Types are strict: "2" is no number, and 1 is not true."""
        from pydantic import ValidationError

        model = _model(kind)
        values = dict(self.require_known(given, [field.name for field in dataclasses.fields(kind)], where))
        try:
            return dict(model.model_validate(values))
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            field = model.model_fields[key]
            wanted = field.description or _KINDS.get(field.annotation, "of another kind")
            words = self.wrong if key in values else self.missing
            raise self.error(
                words.format(where=where, key=key, value=repr(values.get(key))[:60], wanted=wanted)
            ) from None

    def parse(self, kind: type[Table], given: object, where: object) -> Table:
        return kind(**self.check(kind, given, where))


_KINDS = {str: "text in quotes", bool: "true or false", int: "a whole number"}


@functools.cache
def _model(kind: type) -> Any:
    from pydantic import Field, create_model  # slow to import, and a kernel launch has no need of it

    hints = get_type_hints(kind, include_extras=True)
    fields: dict[str, Any] = {
        field.name: (
            hints[field.name],
            Field(... if field.default is dataclasses.MISSING else field.default, **field.metadata),
        )
        for field in dataclasses.fields(kind)
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A setting may be named like a method.
        return create_model(kind.__name__, __config__={"strict": True}, **fields)


_USUAL = Format()
read, parse, check, require_known = _USUAL.read, _USUAL.parse, _USUAL.check, _USUAL.require_known
