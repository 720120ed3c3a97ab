"""The one writer of the gradebook. It hands each worker's result to nbgrader's own autograde and feedback steps."""

from __future__ import annotations

import contextlib
import glob
import warnings
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from nbformat import v4
from nbgrader.api import MissingEntry
from nbgrader.converters import Autograde, GenerateFeedback, NbGraderException
from nbgrader.converters.base import BaseConverter
from nbgrader.preprocessors import AssignLatePenalties
from sqlalchemy.exc import SAWarning

from labkit.course.cells import MARK_CELL
from labkit.course.course import CONFIG_FILE, QUIET, Course, Lab
from labkit.course.environment import NBGRADER_STAGE, variable
from labkit.course.grading import decisions
from labkit.course.grading.execute import MARKED
from labkit.course.grading.results import last_state
from labkit.course.grading.terms import Marked
from labkit.course.records import digest, keep, signature, student_record, write_record
from labkit.course.settings import CourseError


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """SQLAlchemy warns about the way in which nbgrader adds a submission. It works all the same."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SAWarning)
        yield


@_quietly()
def convert(course: Course, converter: type[BaseConverter], extra: dict[str, Any], **choice: str) -> None:
    """Run one of nbgrader's commands in this process, with `extra` among its resources."""
    causes: list[Exception] = []
    step = converter(course.selection(**choice), config=course.config, log=QUIET, force=True)
    find_resources, convert_notebook = step.init_single_notebook_resources, step.convert_single_notebook

    def convert_keeping_the_cause(filename: str) -> None:  # nbgrader only logs it.
        try:
            convert_notebook(filename)
        except Exception as error:
            causes.append(error)
            raise

    step.init_single_notebook_resources = lambda filename: find_resources(filename) | extra
    step.convert_single_notebook = convert_keeping_the_cause
    try:
        with variable(NBGRADER_STAGE):
            step.start()
    except NbGraderException as error:
        raise CourseError(str(causes[0] if causes else error)) from None


class Writer(contextlib.AbstractContextManager):
    """Use it while the course is locked. A student's state is saved last, so a run may stop at any moment."""

    def __init__(self, course: Course, lab: Lab) -> None:
        self.course, self.lab = course, lab
        self.gradebook = course.gradebook()

    def __exit__(self, *_: object) -> None:
        self.gradebook.close()

    def state(self, student: str) -> dict[str, Any]:
        return last_state(self.course, self.lab, student)

    def _save(self, student: str, **state: object) -> None:
        state["autograded"] = signature(self.course.file("autograded", self.lab, student))
        write_record(student_record(self.course.root, self.lab.name, student, "state"), state)

    def flag(self, student: str, problem: str, inputs: str = "") -> None:
        self._save(student, problem=problem, inputs=inputs)

    def record(self, student: str, marked: Marked, inputs: str, answer: str) -> None:
        """`inputs` stands for all that the mark depends on, and `answer` for the student's files alone."""
        same_answer = self.state(student).get("answer") == answer
        reviewed = [grade.name for grade in self._grades(student) if same_answer and not grade.needs_manual_grade]
        self.gradebook.db.rollback()
        student_record(self.course.root, self.lab.name, student, "state").unlink(missing_ok=True)
        self._convert(Autograde, student, {MARKED: marked})
        # nbgrader asks again for every mark that was given by hand, even if the words have not changed.
        for grade in self._grades(student):
            if grade.name in reviewed and grade.manual_score is not None:
                grade.needs_manual_grade = False
        if not (self.course.folder("submitted", self.lab.name, student) / "timestamp.txt").exists():
            self._submission(student).timestamp = None  # nbgrader would keep that of an earlier attempt.
        self.gradebook.db.commit()
        self._save(student, inputs=inputs, answer=answer)
        self.present(student)

    def present(self, student: str) -> None:
        """Bring the late penalty and the feedback page up to date with what the instructor has done."""
        submission = self._submission(student)
        if submission is None or not self.course.file("autograded", self.lab, student).exists():
            return
        if extension := decisions.latest(self.course.root, self.lab.name, student, "extension"):
            due, until = submission.assignment.duedate, extension.value
            submission.extension = max(datetime.fromisoformat(str(until)), due) - due if until and due else None
            self.gradebook.db.commit()
        state, shown = self.state(student), self._by_hand(submission)
        self.gradebook.db.rollback()
        if state.get("shown") == shown and self.course.file("feedback", self.lab, student).exists():
            return
        names = {"assignment": self.lab.name, "notebook": self.lab.notebook, "student": student}
        penalties = AssignLatePenalties(config=self.course.config, log=QUIET)
        penalties.preprocess(v4.new_notebook(), {"nbgrader": {**names, "db_url": self.course.directory.db_url}})
        keep(self.course.folder("feedback", self.lab.name, student))
        self._convert(GenerateFeedback, student, {})
        self._save(student, **{**state, "shown": shown})

    @_quietly()
    def override(self, student: str, points: float | None, reason: str) -> None:
        """Set the lab's mark by hand, as Formgrader would, or take that back."""
        if points is not None and not 0 <= points <= self.lab.points:
            raise CourseError(f"The mark must be from 0 to {self.lab.points:g}.")
        decisions.decide(self.course.root, self.lab.name, student, "override", points, reason)
        self.gradebook.update_or_create_submission(self.lab.name, student)
        grade = self.gradebook.find_grade(MARK_CELL, self.lab.notebook, self.lab.name, student)
        grade.manual_score, grade.needs_manual_grade = points, points is None and grade.auto_score is None
        self.gradebook.db.commit()
        self.present(student)

    def extend(self, student: str, until: datetime | None, reason: str) -> None:
        """Unlike nbgrader's own, this works before the student has handed anything in."""
        due = self.gradebook.find_assignment(self.lab.name).duedate
        if until is not None and due is None:
            raise CourseError(f"{self.lab.name} has no due time. Set one with: labkit course release ... --due TIME")
        if until is not None and until <= due:
            raise CourseError(f"{self.lab.name} is due at {due} UTC, so an extension must end later than that.")
        value = until.isoformat(" ") if until else None
        decisions.decide(self.course.root, self.lab.name, student, "extension", value, reason)
        self.present(student)

    def _convert(self, converter: type[BaseConverter], student: str, extra: dict[str, Any]) -> None:
        convert(self.course, converter, extra, assignment_id=self.lab.name, student_id=glob.escape(student))

    def _submission(self, student: str) -> Any:
        try:
            return self.gradebook.find_submission(self.lab.name, student)
        except MissingEntry:
            return None

    def _grades(self, student: str) -> list[Any]:
        submission = self._submission(student)
        return [grade for notebook in submission.notebooks for grade in notebook.grades] if submission else []

    def _by_hand(self, submission: Any) -> str:
        notebook = submission.notebooks[0]
        return digest(
            sorted((grade.id, grade.manual_score, grade.extra_credit) for grade in notebook.grades),
            sorted((comment.id, comment.manual_comment) for comment in notebook.comments),
            (submission.timestamp, submission.assignment.duedate, submission.extension),
            decisions.decisions(self.course.root, self.lab.name, submission.student_id),
            signature(self.course.root / CONFIG_FILE),  # which holds the rule for late work
        )
