"""An open course: nbgrader's settings, folders and gradebook, and the labs among its assignments."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
from jupyter_core.paths import jupyter_config_path
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from sqlalchemy import Engine, event
from sqlalchemy.exc import DatabaseError
from traitlets.config import Config, PyFileConfigLoader

from labkit import marking
from labkit.course.cells import MARK_CELL, examined_lab
from labkit.course.environment import child_environment, variable
from labkit.course.grading.submission import SubmissionExporter
from labkit.course.records import RECORDS, digest, keep, remove, transaction
from labkit.course.settings import SETTINGS_FILE, CourseError, DiskError, Settings, read_settings
from labkit.marking import catalogue

CONFIG_FILE = "nbgrader_config.py"
REPORTS = "reports"
LOCK_WAIT_SECONDS = 10

# nbgrader puts the course's path, unescaped, into glob patterns and a database URL.
_MISREAD_IN_A_PATH = "[*?%"

QUIET = logging.getLogger("labkit.nbgrader")
"""For nbgrader's running commentary, which labkit's own messages replace."""
QUIET.addHandler(logging.NullHandler())
QUIET.propagate = False


@dataclass(frozen=True)
class Lab:
    """An assignment that labkit marks."""

    name: str
    notebook: str
    task: str
    """Which of labkit's labs it is. An instructor may release one under another name."""
    points: float
    cells_digest: str
    """Changes with the instructor's tests, questions and points."""


class Course:
    def __init__(self, folder: str | Path) -> None:
        self.root = checked_path(folder)
        if not (self.root / SETTINGS_FILE).is_file():
            raise CourseError(f"{self.root} is not a labkit course. {_way_to_a_course(self.root)}")
        catalogue.use_course(self.root)
        self.typed = str(folder)
        """The folder as the instructor wrote it, for the commands that labkit suggests."""
        self.config = _nbgrader_config(self.root)
        self.directory = self.selection()
        self._lock = filelock.FileLock(self.root / RECORDS / "lock", timeout=LOCK_WAIT_SECONDS)

    def selection(self, **choice: str) -> CourseDirectory:
        """nbgrader's view of the course, narrowed to a ``student_id`` or an ``assignment_id``."""
        return CourseDirectory(config=self.config, log=QUIET, **choice)

    def gradebook(self) -> Gradebook:
        # A new gradebook runs the `alembic` program, which is on PATH only in an activated environment.
        is_new = not (self.root / "gradebook.db").exists()
        try:
            with variable("PATH", child_environment()["PATH"]) if is_new else nullcontext():
                return _Gradebook(self)
        except DatabaseError as error:
            raise gradebook_error(self.root, error) from None

    def settings(self, assignment: str) -> Settings:
        return read_settings(self.root, assignment)

    def folder(self, stage: str, assignment: str, student: str = ".") -> Path:
        """A stage is "source", "release", "submitted", "autograded" or "feedback"."""
        return Path(self.directory.format_path(getattr(self.directory, f"{stage}_directory"), student, assignment))

    def file(self, stage: str, lab: Lab, student: str = ".") -> Path:
        return self.folder(stage, lab.name, student) / f"{lab.notebook}.{'html' if stage == 'feedback' else 'ipynb'}"

    def students_in(self, stage: str, assignment: str) -> list[str]:
        parts = self.folder(stage, assignment, "*").relative_to(self.root).parts
        place = next(index for index, part in enumerate(parts) if "*" in part)
        before, after = parts[place].split("*")
        names = (path.relative_to(self.root).parts[place] for path in self.root.glob("/".join(parts)) if path.is_dir())
        return sorted(name.removeprefix(before).removesuffix(after) for name in names if not name.startswith("."))

    def files_in(self, stage: str, assignment: str) -> list[Path]:
        """Every student's. The assignment may be "*"."""
        return sorted(self.root.glob((self.folder(stage, assignment, "*").relative_to(self.root) / "*").as_posix()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One command at a time may change the course. The lock ends with its process, however that ends."""
        (self.root / RECORDS).mkdir(exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise CourseError(f"Another labkit command is working in {self.root}. Wait for it to end.") from None
        try:
            for leftover in (self.root / RECORDS).glob(".undo-*") if self._lock.lock_counter == 1 else ():
                remove(leftover)  # from a command that was killed
            yield
        finally:
            self._lock.release()

    def is_busy(self) -> bool:
        """Whether another command holds the lock, or the folder is not ours to write in."""
        try:
            with self._lock.acquire(blocking=False):
                return False
        except OSError:
            return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the course, and undo what the block has written if it fails."""
        with self.locked(), transaction(self.root / RECORDS):
            yield

    def assignments(self) -> dict[str, Lab | None]:
        """Those that have been released, by name. An ordinary nbgrader assignment is None."""
        with self.gradebook() as gradebook:
            released = (each for each in gradebook.assignments if each.notebooks)  # Formgrader can date the others.
            return {each.name: _lab(each) for each in sorted(released, key=lambda each: each.name)}

    def labs(self, only: str | None = None) -> list[Lab]:
        return [self.lab(only)] if only else [lab for lab in self.assignments().values() if lab]

    def unreleased_labs(self) -> list[str]:
        released = self.assignments()
        return [name for name in marking.assignments() if name not in released and self.folder("source", name).is_dir()]

    def lab(self, name: str) -> Lab:
        assignments = self.assignments()
        if name not in assignments:
            released = f"Those released are {', '.join(assignments)}." if assignments else "Nothing has been yet."
            raise CourseError(f"{name} has not been released. {released} See: labkit course release --help")
        if (lab := assignments[name]) is None:
            raise CourseError(
                f"{name} is an ordinary nbgrader assignment, whose marking runs students' code. Use nbgrader's own "
                f"commands for it, such as: nbgrader autograde {name}"
            )
        return lab

    def student(self, name: str) -> str:
        """The id as the gradebook spells it."""
        with self.gradebook() as gradebook:
            known = [student.id for student in gradebook.students]
        found = [each for each in known if each == name] or [each for each in known if each.lower() == name.lower()]
        if len(found) != 1:
            advice = f"Give an id, such as {min(known)}." if known else "First: labkit course roster DIR FILE"
            raise CourseError(f"There is no student {name!r} in the roster. {advice}")
        return found[0]


class _Gradebook(Gradebook):
    """A fault of the database, while it is open in a ``with`` block, becomes a message."""

    def __init__(self, course: Course) -> None:
        super().__init__(course.directory.db_url, course.directory.course_id)
        self._root = course.root

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()
        if isinstance(error, DatabaseError):
            raise gradebook_error(self._root, error) from None


def gradebook_error(root: Path, error: DatabaseError) -> DiskError:
    cause = str(error.orig)
    if "full" in cause or "I/O" in cause:
        advice = "Free some space on its disk, and run the command again."
    elif "locked" in cause or "readonly" in cause or "unable to open" in cause:
        advice = "See that you may write to it, and that no other program holds it."
    else:
        advice = (
            "Restore it from a backup, or move it away, and run: labkit course status DIR. That rebuilds the labs' "
            "marks from records/, but not those of ordinary assignments."
        )
    return DiskError(f"Cannot use the gradebook of {root}: {cause}. {advice}")


@event.listens_for(Engine, "before_cursor_execute")
def _keep_gradebook(connection: Any, _cursor: object, statement: str, *_: object) -> None:
    """nbgrader commits at every step, so a command's changes can be undone only from a copy."""
    url = connection.engine.url
    if url.get_backend_name() == "sqlite" and url.database and not statement.startswith(("SELECT", "PRAGMA")):
        keep(Path(url.database))


def checked_path(folder: str | Path) -> Path:
    course = Path(folder).expanduser().resolve()
    if misread := [character for character in _MISREAD_IN_A_PATH if character in str(course)]:
        raise CourseError(f"nbgrader cannot work in {course}, because the path holds {misread[0]!r}. Name another.")
    return course


def _way_to_a_course(missed: Path) -> str:
    """The instructor may be inside the course already, or have left its folder out of the command."""
    here = Path.cwd()
    near = [*missed.parents, here, *here.parents, *sorted(here.glob("*/"))]
    if found := next((folder for folder in near if os.path.isfile(folder / SETTINGS_FILE)), None):
        shown = found.relative_to(here) if found.is_relative_to(here) else found
        return f"The course's folder comes first in the command. Did you mean '{shown}'?"
    return "To make one: labkit course init DIR"


def _lab(assignment: Any) -> Lab | None:
    if len(assignment.notebooks) != 1:
        return None
    notebook = assignment.notebooks[0]
    points = {cell.name: cell.max_score for cell in notebook.grade_cells}
    sources = {cell.name: cell.source for cell in notebook.source_cells}
    if MARK_CELL not in points:
        return None
    task = examined_lab(sources[MARK_CELL]) or assignment.name
    return Lab(assignment.name, notebook.name, task, points[MARK_CELL], digest(points, sources))


def _nbgrader_config(root: Path) -> Config:
    """The files that nbgrader's own commands would read. Unlike them, this stops at an error."""
    config = Config()
    for folder in [*reversed(jupyter_config_path()), str(root)]:
        if (Path(folder) / CONFIG_FILE).is_file():
            try:
                config.merge(PyFileConfigLoader(CONFIG_FILE, path=folder, log=QUIET).load_config())
            except Exception as error:
                raise CourseError(f"{Path(folder) / CONFIG_FILE} has an error: {error!r}") from None
    if config.Autograde.get("exporter_class") is not SubmissionExporter:
        raise CourseError(f"{root / CONFIG_FILE} must end by calling labkit's configure(c). Restore those lines.")
    config.CourseDirectory.root = str(root)
    return config
