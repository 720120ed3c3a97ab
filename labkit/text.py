"""Reading text as people really save it."""

from __future__ import annotations

import codecs
from itertools import pairwise
from pathlib import Path

from labkit.errors import LabkitError

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class FileError(LabkitError):
    """A file is missing, unreadable, too large or not of the expected kind."""


def decode(data: bytes) -> str:
    """Text with ``\\n`` line ends and no byte-order mark, from UTF-8, -16, -32, GBK or Windows-1252."""
    return unix_line_ends(_decode(data).lstrip("\ufeff"))


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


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


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    # UTF-16 without a mark: mostly ASCII, so every second byte is zero.
    head = data[:256]
    for zeros, others, encoding in ((head[1::2], head[::2], "utf-16-le"), (head[::2], head[1::2], "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2 > others.count(0):
            return data.decode(encoding, errors="replace")
    for encoding in ("utf-8", "gb18030"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if encoding == "utf-8" or _looks_like_chinese(data):
            return text
    return data.decode("cp1252", errors="replace")


def _looks_like_chinese(data: bytes) -> bool:
    """Common Chinese characters are pairs of high bytes, while Western accents mostly stand alone."""
    high = [byte > 0x7F for byte in data[:1_000_000]]
    paired = sum(first and second for first, second in pairwise(high))
    return paired * 3 >= sum(high)
