"""Tables as spreadsheets save them, and as spreadsheets can safely open them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from labkit.course.records import write_whole
from labkit.course.settings import CourseError
from labkit.text import read_text

LARGEST_TABLE_BYTES = 10_000_000
SEPARATORS = ",;\t|\N{FULLWIDTH COMMA}"

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'([=+\-@\d].*)', re.DOTALL)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = tuple[int, list[str]]
"""A line number and the cells that start on it."""


def readings(path: Path) -> Iterator[list[Row]]:
    """The rows that are not blank, once for each separator that the file might have."""
    text = read_text(path, LARGEST_TABLE_BYTES)
    with path.open("rb") as file:
        if file.read(4) in _WORKBOOK_STARTS:
            raise CourseError(f"{path} is a workbook. In your spreadsheet, save it as CSV, and give that file.")
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows, line = [], 1
        try:
            for cells in reader:
                if any(tidied := [_tidied(cell) for cell in cells]):
                    rows.append((line, tidied))
                line = reader.line_num + 1
        except csv.Error as error:
            raise CourseError(f"{path}, line {line}: {error}. Look for a quotation mark that is not closed.") from None
        yield rows


def _tidied(cell: str) -> str:
    """Without invisible characters, or the wrapping that keeps a spreadsheet from reading 007 as a number."""
    cell = re.sub("[\u200b\u200e\u200f\u2060\ufeff]", "", cell).strip()
    kept = _KEPT_AS_TEXT.fullmatch(cell)
    return (kept[1] or kept[2] or "") if kept else cell


def write_table(path: Path, rows: Iterable[Sequence[object]], *, for_people: bool) -> None:
    """Excel needs a byte-order mark to read UTF-8, which programs that import a file may trip on."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    write_whole(path, text.getvalue().encode("utf-8-sig" if for_people else "utf-8", errors="replace"))


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return "" if value is None else str(round(value, 4) if isinstance(value, float) else value)
