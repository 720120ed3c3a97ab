"""Tables as spreadsheets save them, and as spreadsheets can safely open them."""

from __future__ import annotations

import csv
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from labkit.course.records import write_whole
from labkit.course.settings import CourseError
from labkit.text import read_text

LARGEST_TABLE_BYTES = 10_000_000
LARGEST_UNPACKED_BYTES = 50_000_000
MOST_COLUMNS = 1000
SEPARATORS = ",;\t|\N{FULLWIDTH COMMA}"

_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'([=+\-@\d].*)', re.DOTALL)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = tuple[int, list[str]]
"""A line number and the cells that start on it."""


def is_workbook(path: Path) -> bool:
    """By its content, since a platform may call a CSV file .xls, or the reverse."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in (_XLSX, _XLS)


def sheets(path: Path) -> dict[str, list[Row]]:
    """The rows that are not blank, of each visible sheet of an .xlsx workbook."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(info.file_size for info in archive.infolist())) > LARGEST_UNPACKED_BYTES:
                raise CourseError(f"{path} unpacks to {size:,} bytes; the limit is {LARGEST_UNPACKED_BYTES:,}.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(file, data_only=True)
    except CourseError:
        raise
    except Exception:  # openpyxl passes on whatever its parsers raise
        raise CourseError(
            f"{path} is damaged, has a password, or is not an .xlsx workbook. In your spreadsheet, save it as CSV or "
            ".xlsx, and give that file."
        ) from None
    return {sheet.title: _rows(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}


def _rows(sheet: Any) -> list[Row]:
    filled: dict[int, dict[int, str]] = defaultdict(dict)
    for (row, column), cell in sheet._cells.items():  # iter_rows would make every cell up to the last formatted one
        if column <= MOST_COLUMNS and (text := _tidied(_shown(cell))):
            filled[row][column] = text
    for merged in sheet.merged_cells.ranges:  # A group's name is often written once, beside all of its members.
        if text := filled.get(merged.min_row, {}).get(merged.min_col, ""):
            for row in filled.keys() & range(merged.min_row, merged.max_row + 1):
                filled[row][merged.min_col] = text
    return [(row, [cells.get(n + 1, "") for n in range(max(cells))]) for row, cells in sorted(filled.items())]


def _shown(cell: Any) -> str:
    """A whole number has the zeros that its format puts in front. Past 15 digits, a spreadsheet has rounded it."""
    if type(cell.value) not in (int, float) or cell.value % 1:
        return "" if cell.value is None else str(cell.value)
    width = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return f"{cell.value:E}" if cell.value >= 1e15 else str(int(cell.value)).zfill(width)


def readings(path: Path) -> Iterator[list[Row]]:
    """The rows of a text file that are not blank, once for each separator that it might have."""
    text = read_text(path, LARGEST_TABLE_BYTES).rstrip("\x1a")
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
    cell = re.sub("[\0\u200b\u200e\u200f\u2060\ufeff]", "", cell).strip()
    kept = _KEPT_AS_TEXT.fullmatch(cell)
    return (kept[1] or kept[2] or "") if kept else cell


def write_table(path: Path, rows: Iterable[Sequence[object]], *, for_people: bool) -> None:
    """A workbook if the name ends in .xlsx, and otherwise CSV.

    Excel needs a byte-order mark to read CSV as UTF-8, which programs that import a file may trip on.
    """
    if path.suffix.lower() == ".xlsx":
        return write_whole(path, _workbook(rows))
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    write_whole(path, text.getvalue().encode("utf-8-sig" if for_people else "utf-8", errors="replace"))


def _workbook(rows: Iterable[Sequence[object]]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook, packed = openpyxl.Workbook(), io.BytesIO()
    sheet = workbook.worksheets[0]
    sheet.freeze_panes = "A2"
    for row, values in enumerate(rows, 1):
        for column, value in enumerate(values, 1):
            if isinstance(value, int | float):
                sheet.cell(row, column, round(value, 4))
            elif value not in (None, ""):
                cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub("", str(value)))
                cell.data_type, cell.number_format = "s", "@"  # text, even if it looks like a formula or a number
                width = sheet.column_dimensions[cell.column_letter]
                width.width = min(max(width.width, len(cell.value) + 2), 40)
    workbook.save(packed)
    return packed.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return "" if value is None else str(round(value, 4) if isinstance(value, float) else value)
