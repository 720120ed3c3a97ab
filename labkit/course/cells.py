"""The cell conventions that the lessons, the grader and the feedback page share."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

MARK_CELL = "labkit-mark"
"""The grade id of the test cell that gives a lab's mark. A source notebook that has it is a lab."""

QUESTION_SUFFIX = "-question"
"""A written answer's grade id, followed by this, is the grade id of its question."""

KERNELSPEC = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}


_STANDARD_MARK_CELL = """
from labkit.course import Examiner
examiner = Examiner({name!r})
examiner.use_hidden_cases()
examiner.mark()
"""


def examined_lab(source: str) -> str | None:
    """The lab that a mark cell names."""
    match = re.search(r"""(?m)^[^#\n]*Examiner\(\s*["']([\w.-]+)["']""", source)
    return match[1] if match else None


def lab_of(notebook: Mapping[str, Any]) -> str | None:
    return next((examined_lab(cell["source"]) for cell in notebook["cells"] if grade_id(cell) == MARK_CELL), None)


def only_marks(source: str) -> bool:
    """Whether a mark cell does nothing but give the lab's mark, so that its outputs are known without running it."""
    try:
        return ast.dump(ast.parse(source)) == ast.dump(ast.parse(_STANDARD_MARK_CELL.format(name=examined_lab(source))))
    except SyntaxError:
        return False


def _nbgrader(cell: Mapping[str, Any]) -> Mapping[str, Any]:
    """A cell's nbgrader metadata. The cell may be a student's, so it may hold anything."""
    metadata = cell.get("metadata")
    fields = metadata.get("nbgrader") if isinstance(metadata, Mapping) else None
    return fields if isinstance(fields, Mapping) else {}


def grade_id(cell: Mapping[str, Any]) -> str:
    """The cell's grade id, or "" if it has none."""
    name = _nbgrader(cell).get("grade_id")
    return name if isinstance(name, str) else ""


def is_answer(cell: Mapping[str, Any]) -> bool:
    return bool(_nbgrader(cell).get("solution"))


def is_prose_answer(cell: Mapping[str, Any]) -> bool:
    return is_answer(cell) and cell.get("cell_type") == "markdown"


def is_test(cell: Mapping[str, Any]) -> bool:
    return bool(_nbgrader(cell).get("grade")) and not is_answer(cell) and cell.get("cell_type") == "code"
