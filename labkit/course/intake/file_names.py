"""What a file's name says about it: which lab it is for, and which of several copies it is."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from labkit.course.intake.roster import squashed


def _words(latin: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{latin})(?![a-z])|{chinese}")


_OLD = _words("old|older|backups?|bak|draft|orig|original", "旧版本?|旧|备份|草稿|初稿")
_FINAL = _words("final|latest|new|fixed|revised", "最终版?|终版|最新版?|新版|修改版?|修订版")
_COPY = _words("copy of|copy|kopie|copie|copia", "的?副本|複本|拷贝|复件")
_NUMBER = re.compile(r"\((\d{1,3})\)|(?:[ _.-]v?|(?<=copy))(\d{1,2})(?=$|[ _.(-])")
_SUFFIXES = re.compile(r"\.(?:ipynb|py|json|txt|mlu|cl|hpp|h)(?![a-z])")


@dataclass(frozen=True)
class Version:
    base: str
    """The name without its marks of a copy."""
    stage: int
    """-1 if the path calls it old, 1 if it calls it final, and otherwise 0."""
    numbers: tuple[int, ...]
    """(1, 2) for "qbn(1)(2)"."""
    copied: bool
    """A copy made by hand may be the later work, or a backup of the earlier."""

    @property
    def order(self) -> tuple[int, bool, tuple[int, ...]]:
        return self.stage, self.copied, self.numbers


def version(parts: Sequence[str]) -> Version:
    path = unicodedata.normalize("NFKC", "/".join(parts)).casefold()
    name = _SUFFIXES.sub("", path.rpartition("/")[2])
    numbers = tuple(int(first or second) for first, second in _NUMBER.findall(name))
    base = _COPY.sub("", _FINAL.sub("", _OLD.sub("", _NUMBER.sub("", name))))
    stage = -1 if _OLD.search(path) else int(bool(_FINAL.search(path)))
    return Version(squashed(base), stage, numbers, bool(_COPY.search(name)))


def mentions(parts: Sequence[str], names: Iterable[str]) -> bool:
    return any(squashed(name) in squashed(part) for name in names for part in parts)
