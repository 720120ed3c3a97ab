"""Making a standard nbgrader course folder that holds the labs."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

from nbgrader import utils
from nbgrader.api import Gradebook

from labkit import marking
from labkit.course import lessons
from labkit.course.environment import child_environment
from labkit.course.settings import SEED_FILE, SETTINGS_FILE, CourseError
from labkit.paths import course_files

COURSE_ID = "labkit"

# nbgrader puts the course's path, unescaped, into glob patterns and a database URL.
_MISREAD_IN_A_PATH = "[*?%"


def create_course(folder: str | Path) -> Path:
    """Make a course in a new or empty folder, with a new secret seed, and return its absolute path."""
    course = checked_path(folder)
    try:
        if course.exists() and (not course.is_dir() or any(course.iterdir())):
            raise CourseError(f"{course} already exists and is not an empty folder. Name a new one.")
        fill_course(course)
    except OSError as error:
        raise CourseError(f"Cannot make a course in {course}: {error.strerror}.") from None
    return course


def checked_path(folder: str | Path) -> Path:
    course = Path(folder).expanduser().resolve()
    if misread := [character for character in _MISREAD_IN_A_PATH if character in str(course)]:
        raise CourseError(f"nbgrader cannot work in {course}, because the path holds {misread[0]!r}. Name another.")
    return course


def fill_course(course: Path) -> None:
    for name in marking.assignments():
        text = lessons.notebook_text(lessons.source_notebook(lessons.master_path(name)))
        (course / "source" / name).mkdir(parents=True)
        (course / "source" / name / f"{name}.ipynb").write_text(text, encoding="utf-8", newline="\n")
    (course / "submitted").mkdir()
    for name in ("nbgrader_config.py", SETTINGS_FILE):
        shutil.copyfile(course_files("grading") / name, course / name)

    # nbgrader hands out only what is under source/, so the top of the course is out of students' reach.
    with open(os.open(course / SEED_FILE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii") as seed:
        seed.write(secrets.token_hex(16) + "\n")
    (course / ".gitignore").write_text(f"{SEED_FILE}\n", encoding="ascii")

    # A new gradebook runs the `alembic` program, which is on PATH only in an activated environment.
    with utils.setenv(PATH=child_environment()["PATH"]), open_gradebook(course) as gradebook:
        gradebook.check_course(COURSE_ID)


def open_gradebook(course: Path) -> Gradebook:
    return Gradebook(f"sqlite:///{course / 'gradebook.db'}")
