"""The page that ``nbgrader generate_feedback`` writes for a lab: one file, with no script and no network request."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import jinja2
from nbconvert.exporters import Exporter, HTMLExporter
from nbconvert.filters import markdown2html
from nbformat import NotebookNode
from nbgrader import utils

from labkit.course.cells import MARK_CELL, QUESTION_SUFFIX, grade_id, is_prose_answer
from labkit.course.examiner import FULL_MARKS, REPORT_TYPE
from labkit.course.gradebook import instructor_cells, unmarked_answers
from labkit.course.settings import CourseError
from labkit.course.submission import from_inert_markdown
from labkit.marking import Report

_AUTOMATIC_COMMENT = "No response."  # nbgrader's, which must not pass for the instructor's.

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("labkit.course", "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(markdown=markdown2html, number=lambda value: f"{round(value, 2):g}")


@dataclass(frozen=True)
class Item:
    """One thing that the page shows: a written answer, a code cell or a further test."""

    title: str
    """The question in Markdown, or the name of the cell."""
    text: str
    """The student's own words or code."""
    score: float | None
    """None if it carries no points, or if the instructor has yet to mark it."""
    points: float | None
    comment: str
    """The instructor's, in Markdown."""


class FeedbackExporter(HTMLExporter):
    """nbgrader's own page for an ordinary notebook, and ours for a lab."""

    def from_notebook_node(self, nb: NotebookNode, resources: Any = None, **options: Any) -> Any:
        if not instructor_cells(resources):
            return super().from_notebook_node(nb, resources, **options)
        # The base class runs the preprocessors, which fetch the marks and comments, and renders nothing.
        nb, resources = Exporter.from_notebook_node(self, nb, resources, **options)
        return _page(nb, resources["nbgrader"], unmarked_answers(resources)), resources


def report_of(notebook: NotebookNode) -> Report:
    """The report that ``nbgrader autograde`` left in a notebook."""
    for cell in notebook.cells:
        for output in cell.get("outputs", []) if grade_id(cell) == MARK_CELL else []:
            if REPORT_TYPE in output.get("data", {}):
                return Report.from_json(json.dumps(output.data[REPORT_TYPE]))
    raise CourseError("This notebook holds no labkit report. Run nbgrader autograde with --force first.")


def _page(notebook: NotebookNode, totals: dict[str, Any], unmarked: set[str]) -> str:
    report = report_of(notebook)
    by_id = {grade_id(cell): cell for cell in notebook.cells}

    def item(cell: NotebookNode, title: str, text: str) -> Item:
        marks = cell.metadata.get("nbgrader", {})
        score = None if grade_id(cell) in unmarked else marks.get("score")
        comment = marks.get("comment") or ""
        return Item(title, text, score, marks.get("points"), "" if comment == _AUTOMATIC_COMMENT else comment)

    written, notes, others = [], [], []
    code: list[Item] = []
    unchanged: list[Item] = []
    for cell in notebook.cells:
        if is_prose_answer(cell):
            question = by_id.get(grade_id(cell) + QUESTION_SUFFIX)
            answered = utils.compute_checksum(cell) != cell.metadata.nbgrader.checksum
            text = from_inert_markdown(cell.source) if answered else ""
            written.append(item(cell, question.source if question else grade_id(cell), text))
        elif "labkit" in cell.metadata and cell.cell_type == "markdown":
            notes.append(from_inert_markdown(cell.source))
        elif "labkit" in cell.metadata:
            shown = item(cell, cell.metadata.labkit.name, cell.source)
            (unchanged if cell.metadata.labkit.unchanged else code).append(shown)
        elif "points" in cell.metadata.get("nbgrader", {}) and grade_id(cell) != MARK_CELL:
            others.append(item(cell, grade_id(cell), ""))  # A test's source and output may be hidden ones.

    mark = item(by_id[MARK_CELL], "", "")
    return _TEMPLATES.get_template("feedback.html.j2").render(
        totals=totals,
        report=report,
        mark=mark,
        changed_by_hand=abs((mark.score or 0) - report.score * (mark.points or 0) / FULL_MARKS) > 0.005,
        written=written,
        notes=notes,
        others=others,
        code=code,
        unchanged=unchanged,
    )
