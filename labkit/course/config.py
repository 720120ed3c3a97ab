"""Fits labkit's steps into nbgrader's commands. Each step leaves an ordinary assignment as nbgrader would."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader import preprocessors
from nbgrader.converters import Autograde, GenerateAssignment
from nbgrader.exchange import ExchangeFactory
from traitlets import import_item
from traitlets.config import Config

from labkit.course.cells import lab_of
from labkit.course.grading.execute import ExecuteTests
from labkit.course.grading.gradebook import DropUnusedAttachments, RecordCells, course_directory
from labkit.course.grading.submission import RebuildSubmission, SubmissionExporter
from labkit.course.grading.terms import course_terms
from labkit.course.lessons import StubSolutions, carrying
from labkit.course.reports.feedback import FeedbackExporter
from labkit.course.reports.handback import ReleaseFeedback
from labkit.marking.carried import CarriedTerms

_REPLACEMENTS = {
    preprocessors.ClearSolutions: StubSolutions,
    preprocessors.SaveCells: RecordCells,
    preprocessors.Execute: ExecuteTests,
}


class CarryTerms(preprocessors.NbGraderPreprocessor):
    """A released lab carries the course's rubric, edition and variant."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        if lab := lab_of(nb):
            terms = course_terms(Path(course_directory(self).root), resources["nbgrader"]["assignment"], lab)
            nb = carrying(
                nb, CarriedTerms(terms.rubric_name, terms.edition, terms.model, terms.variant, terms.rubric_text)
            )
        return nb, resources


def configure(config: Config) -> None:
    """Call this last in a course's nbgrader_config.py."""
    releasing = _steps(config, GenerateAssignment, "preprocessors")
    added = [step for step in (DropUnusedAttachments, CarryTerms) if step not in releasing]
    config.GenerateAssignment.preprocessors = [*releasing, *added]  # Some of nbgrader's steps must run twice.
    config.Autograde.exporter_class = SubmissionExporter
    sanitising = _steps(config, Autograde, "sanitize_preprocessors")
    config.Autograde.sanitize_preprocessors = list(dict.fromkeys([RebuildSubmission, *sanitising]))
    config.Autograde.autograde_preprocessors = _steps(config, Autograde, "autograde_preprocessors")
    config.GenerateFeedback.exporter_class = FeedbackExporter
    # As the default, and not as a setting, which would displace an exchange plugin that another file sets.
    ExchangeFactory.release_feedback.default_value = ReleaseFeedback


def _steps(config: Config, converter: type, option: str) -> list[type]:
    """The instructor's own list of steps, or else nbgrader's, with ours in place of those that they extend."""
    steps = getattr(converter, option).default()
    given = config[converter.__name__].get(option)
    if isinstance(given, list | tuple):
        steps = given
    elif given is not None:
        steps = given.get_value(steps)  # The instructor called .append() or the like on the option.
    classes = [import_item(step) if isinstance(step, str) else step for step in steps]
    return [_REPLACEMENTS.get(step, step) for step in classes]
