"""Reading text as people really save it, and writing a count with its noun."""

from __future__ import annotations

import math
from pathlib import Path

from labkit.errors import LabkitError

_ENCODINGS = {"utf_32": -9, "utf_16": -9, "utf_8": -3, "gb2312": -0.5, "cp1252": 0, "gb18030": 0.1}
_ENCODINGS |= {"utf_16_le": 0.3, "utf_16_be": 0.3, "latin_1": 9}
"""Each with how unlikely it is in a class's files. A name or a short roster is too little text to settle that."""


class FileError(LabkitError):
    """A file is missing, unreadable, too large or not of the expected kind."""


def decode(data: bytes) -> str:
    """Text with ``\\n`` line ends and no byte-order mark, from UTF-8, -16, -32, GBK or Windows-1252."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False)
    readings = (each for match in matches for each in (match, *match.submatch))
    best = min(readings, key=lambda each: each.chaos + _ENCODINGS[each.encoding])
    return unix_line_ends(str(best).lstrip("\ufeff"))


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def read_text(path: str | Path, limit_bytes: int) -> str:
    """The decoded text of a file of at most ``limit_bytes``."""
    path = Path(path)
    if not path.is_file():
        raise FileError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    try:
        size = path.stat().st_size
        if size > limit_bytes:
            raise FileError(f"{path} holds {size:,} bytes; the limit is {limit_bytes:,}.")
        return decode(path.read_bytes())
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
