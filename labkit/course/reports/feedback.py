"""The page that ``nbgrader generate_feedback`` writes for a lab: one file, which asks nothing of the network."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbconvert.exporters import Exporter, HTMLExporter
from nbformat import NotebookNode
from nbgrader import utils

from labkit.course.cells import MARK_CELL, QUESTION_SUFFIX, grade_id, is_prose_answer
from labkit.course.examiner import marked_in, points_for
from labkit.course.grading import decisions
from labkit.course.grading.gradebook import course_directory, instructor_cells, unmarked_answers
from labkit.course.grading.submission import from_inert_markdown
from labkit.course.intake.times import shown
from labkit.course.reports.aliases import alias
from labkit.course.reports.pages import render
from labkit.course.settings import read_seed

_AUTOMATIC_COMMENT = "No response."  # nbgrader's, which must not pass for the instructor's.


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
        course = Path(course_directory(self).root)
        return _page(nb, course, resources["nbgrader"], unmarked_answers(resources)), resources


def _page(notebook: NotebookNode, course: Path, totals: dict[str, Any], unmarked: set[str]) -> str:
    marked = marked_in(notebook)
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
            listed = item(cell, cell.metadata.labkit.name, cell.source)
            (unchanged if cell.metadata.labkit.unchanged else code).append(listed)
        elif "points" in cell.metadata.get("nbgrader", {}) and grade_id(cell) != MARK_CELL:
            others.append(item(cell, grade_id(cell), ""))  # A test's source and output may be hidden ones.

    mark = item(by_id[MARK_CELL], "", "")
    student = (course, totals["assignment"], totals["student"])
    override = decisions.latest(*student, "override")
    extended = decisions.extended_until(*student)
    return render(
        "feedback",
        totals=totals,
        report=marked.report,
        picture=marked.picture,
        mark=mark,
        changed_by_hand=abs((mark.score or 0) - points_for(marked.report, mark.points or 0)) > 0.005,
        reason=override.reason if override and override.value == mark.score else "",
        extended=extended and shown(extended),
        alias=alias(read_seed(course), totals["student"]),
        written=written,
        notes=notes,
        others=others,
        code=code,
        unchanged=unchanged,
    )
