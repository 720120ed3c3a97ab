"""nbgrader's exchange: the shared folder through which students fetch, submit and get their feedback."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Collection
from pathlib import Path

from nbgrader.auth import Authenticator
from nbgrader.exchange import ExchangeError, ExchangeFactory
from nbgrader.exchange.default import Exchange

from labkit.course.course import CONFIG_FILE, QUIET, Course, Lab
from labkit.course.grading.submission import EXCHANGE_FILES
from labkit.course.settings import CourseError

ARRIVAL_SECONDS, SECRET_SECONDS = 600, 0.5


def root(course: Course) -> Path | None:
    """Where the exchange is, if the course has one."""
    given = course.config.Exchange.get("root")
    if given is None:
        usual = Path(Exchange.root.default())
        return usual if usual.is_dir() else None
    return course.root / given


def _required_root(course: Course) -> Path:
    place = root(course)
    if place is None or sys.platform == "win32":
        raise CourseError(
            f"The course has no exchange. Name a folder or a zip, or set c.Exchange.root in {CONFIG_FILE} "
            "(not on Windows)."
        )
    return place


def is_open(course: Course) -> bool:
    place = root(course)
    return place is not None and (place / course.directory.course_id / "inbound").is_dir()


def timezone(course: Course) -> str:
    """The zone in which students' computers date their work."""
    return course.config.Exchange.get("timezone", "UTC")


def inbound(course: Course, lab: Lab) -> dict[Path, bool]:
    """The folder of each submission, and whether it is still arriving."""
    folder = _required_root(course) / course.directory.course_id / "inbound"
    if not folder.is_dir():
        raise CourseError(f"There is no {folder} yet. First: labkit course release DIR {lab.name}")
    paths = (path for path in folder.iterdir() if f"+{lab.name}+" in path.name and not path.is_symlink())
    return {path: _is_arriving(path) for path in sorted(paths)}


def _is_arriving(folder: Path) -> bool:
    """nbgrader copies the work, and then writes its time and its secret. Older versions write no secret."""
    stamp, secret = (os.path.exists(folder / name) for name in EXCHANGE_FILES)
    age = time.time() - folder.stat().st_ctime
    if stamp and not secret and 0 <= age < SECRET_SECONDS:
        time.sleep(SECRET_SECONDS - age)
    return not stamp and age < ARRIVAL_SECONDS


def sender(course: Course, folder: Path) -> str:
    """Anyone can submit under any name, but the folder then belongs to someone else. Returns that user, if any."""
    if not course.config.ExchangeCollect.get("check_owner", True):
        return ""
    try:
        owner = folder.owner()
    except KeyError:
        owner = "an unknown user"
    return "" if folder.name.startswith(f"{owner}+") else owner


def release(course: Course, assignment: str) -> None:
    _run(course, "ReleaseAssignment", {"assignment_id": assignment}, force=True)


def release_feedback(course: Course, lab: Lab, students: Collection[str]) -> list[str]:
    """Returns those who got a page. Only work that came through the exchange can be answered there."""
    folders = {student: course.folder("feedback", lab.name, student) for student in students}
    reachable = [each for each, folder in folders.items() if all((folder / name).exists() for name in EXCHANGE_FILES)]
    others = ",".join(sorted({*course.students_in("feedback", lab.name)} - {*reachable}))
    _run(course, "ReleaseFeedback", {"assignment_id": lab.name, "student_id_exclude": others})
    return reachable


def _run(course: Course, action: str, choice: dict[str, str], **options: bool) -> None:
    step = getattr(ExchangeFactory(config=course.config), action)(
        coursedir=course.selection(**choice),
        authenticator=Authenticator(config=course.config),
        config=course.config,
        log=QUIET,
        root=str(_required_root(course)),
        **options,
    )
    try:
        step.start()
    except ExchangeError as error:
        raise CourseError(f"nbgrader's exchange refused: {error}") from None
