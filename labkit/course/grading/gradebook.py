"""The instructor's cells of a lab, as the gradebook holds them. Nothing that a student sends decides any of this."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from nbformat import NotebookNode, v4
from nbgrader import preprocessors
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Configurable

from labkit.course.cells import MARK_CELL, grade_id

# traitlets skips a config file that has an error, and nbgrader's own steps would then run the student's Python.
# They take the kernel's name from the gradebook, so under this one they stop before the first cell.
NO_KERNEL = {"name": "labkit-needs-its-nbgrader-config", "display_name": "None: marked by labkit", "language": "python"}


class RecordCells(preprocessors.SaveCells):
    """nbgrader's SaveCells, but a lab is recorded with a kernel that does not exist."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        if not any(grade_id(cell) == MARK_CELL for cell in nb.cells):
            return super().preprocess(nb, resources)
        kernelspec, nb.metadata.kernelspec = nb.metadata.kernelspec, NO_KERNEL
        nb, resources = super().preprocess(nb, resources)
        nb.metadata.kernelspec = kernelspec
        return nb, resources


class DropUnusedAttachments(preprocessors.NbGraderPreprocessor):
    """A picture that was pasted into a model answer stays in the cell when the answer's text is taken out."""

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> tuple[NotebookNode, Any]:
        used = unquote(cell.source) + cell.source
        pictures = {name: each for name, each in cell.pop("attachments", {}).items() if f"attachment:{name}" in used}
        cell.update({"attachments": pictures} if pictures else {})
        return cell, resources


def instructor_cells(resources: Any) -> list[NotebookNode]:
    """The tests, questions and unanswered answer cells of the lab in hand, in order; none if it is not a lab."""
    names = resources["nbgrader"]
    with Gradebook(names["db_url"]) as gradebook:
        notebook = gradebook.find_notebook(names["notebook"], names["assignment"])
        if not _is_lab(notebook):
            return []
        points = {cell.name: cell.max_score for cell in [*notebook.grade_cells, *notebook.task_cells]}
        answers = {cell.name for cell in notebook.solution_cells}
        tasks = {cell.name for cell in notebook.task_cells}
        cells = []
        for source in notebook.source_cells:
            fields = {
                "grade_id": source.name,
                "grade": source.name in points and source.name not in tasks,
                "solution": source.name in answers,
                "task": source.name in tasks,
                "locked": source.locked,
                "checksum": source.checksum,
                "cell_type": source.cell_type,
                "schema_version": 3,
            }
            if source.name in points:
                fields["points"] = points[source.name]
            new_cell = v4.new_code_cell if source.cell_type == "code" else v4.new_markdown_cell
            cells.append(new_cell(source.source, metadata={"nbgrader": fields}))
        return cells


def holds_only_labs(resources: Any) -> bool:
    """Whether no notebook of the assignment in hand will run a student's code."""
    names = resources["nbgrader"]
    with Gradebook(names["db_url"]) as gradebook:
        return all(_is_lab(notebook) for notebook in gradebook.find_assignment(names["assignment"]).notebooks)


def _is_lab(notebook: Any) -> bool:
    return any(cell.name == MARK_CELL for cell in notebook.grade_cells)


def course_directory(step: Configurable) -> CourseDirectory:
    """The layout of the course, from the nbgrader command that runs this step."""
    owner: Any = step
    while not hasattr(owner, "coursedir"):
        owner = owner.parent
    return owner.coursedir


def notebook_path(step: Configurable, stage: str, resources: Any) -> Path:
    """The notebook in hand at a stage: "release", "submitted" or "autograded"."""
    course, names = course_directory(step), resources["nbgrader"]
    student = "." if stage == "release" else names["student"]
    folder = course.format_path(getattr(course, f"{stage}_directory"), student, names["assignment"])
    return Path(folder) / f"{names['notebook']}.ipynb"
