"""Darknet's cfg format: sections in square brackets, in order, each with lines of ``key = value``."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from labkit.errors import LabkitError
from labkit.text import read_text, unix_line_ends

LARGEST_FILE = 1_000_000  # bytes
MOST_SECTIONS = 1000
_COMMENT = re.compile("[#;].*")
_KEY = re.compile(r"\w+")


class DarknetError(LabkitError):
    """A cfg or a weights file cannot be used, or the two do not belong together."""


@dataclass(frozen=True)
class Section:
    """The settings of the network, or of one layer."""

    kind: str  # without the brackets
    source: str  # the file's name, for messages
    line: int
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # where each key stands

    def error(self, problem: str, key: str = "") -> DarknetError:
        return DarknetError(f"{self.source}, line {self.lines.get(key, self.line)}, [{self.kind}]: {problem}")

    def integer(self, key: str, default: int | None = None, low: int = 1, high: int = 65536) -> int:
        if key not in self.values and default is not None:
            return default
        found = self.integers(key)
        if len(found) != 1 or not low <= found[0] <= high:
            raise self.error(f"{key} must be one whole number from {low} to {high}, not {self._quoted(key)}.", key)
        return found[0]

    def integers(self, key: str) -> list[int]:
        found = self.numbers(key)
        if not all(number.is_integer() for number in found):
            raise self.error(f"{key} must hold whole numbers, not {self._quoted(key)}.", key)
        return [int(number) for number in found]

    def numbers(self, key: str) -> list[float]:
        if key not in self.values:
            raise self.error(f"{key} is missing.")
        try:
            found = [float(item) for item in self.values[key].rstrip(",").split(",")]
        except ValueError:
            found = [math.nan]
        if not all(map(math.isfinite, found)):
            raise self.error(f"{key} must hold numbers with commas between them, not {self._quoted(key)}.", key)
        return found

    def choice(self, key: str, default: str, choices: Collection[str]) -> str:
        found = self.values.get(key, default).lower()
        if found not in choices:
            raise self.error(f"labkit has no {key} {self._quoted(key)}. It has {', '.join(choices)}.", key)
        return found

    def _quoted(self, key: str) -> str:
        return repr(self.values[key][:60])


def read_cfg(path: str | Path) -> list[Section]:
    return parse_cfg(read_text(path, LARGEST_FILE), Path(path).name)


def parse_cfg(text: str, source: str = "the cfg") -> list[Section]:
    """The ``[net]`` section, then the layers. A comment starts at ``#`` or ``;``, anywhere in a line."""
    sections: list[Section] = []
    for number, whole in enumerate(unix_line_ends(text).split("\n"), start=1):
        line = _COMMENT.sub("", whole).strip().strip("\ufeff\x1a")
        key, equals, value = (part.strip() for part in line.partition("="))
        key = key.lower()
        if not line:
            continue
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1].strip().lower()[:40], source, number))
            if len(sections) > MOST_SECTIONS:
                raise DarknetError(f"{source} has more than {MOST_SECTIONS} sections.")
        elif not (sections and equals and _KEY.fullmatch(key)):
            expected = "a [section] or key=value" if sections else "[net], which starts every Darknet cfg"
            raise DarknetError(f"{source}, line {number}: expected {expected}, and found {line[:40]!r}.")
        elif sections[-1].values.setdefault(key, value) != value and len(sections) > 1:
            raise DarknetError(
                f"{source}, line {number}: {key} already has another value, on line {sections[-1].lines[key]}. "
                "Is a [section] missing between them?"
            )
        else:  # Of repeats in [net] the first counts, as in Darknet. Published files do repeat `batch` there.
            sections[-1].lines.setdefault(key, number)
    if len(sections) < 2 or sections[0].kind not in ("net", "network"):
        raise DarknetError(f"{source} is not a Darknet cfg: it must start with [net] and have at least one layer.")
    return sections
