"""Handing feedback pages back: through nbgrader's exchange, or as a zip."""

from __future__ import annotations

import io
import shutil
import zipfile
from pathlib import Path, PurePosixPath

from nbgrader.exchange.default import ExchangeReleaseFeedback
from nbgrader.utils import notebook_hash

from labkit.course.course import Course, Lab
from labkit.course.grading.ledger import Ledger
from labkit.course.grading.standing import Standing
from labkit.course.grading.submission import SECRET_FILE
from labkit.course.records import keep, write_whole
from labkit.course.reports import feedback
from labkit.course.settings import SETTINGS_FILE
from labkit.files import replace_file


def pages(course: Course, lab: Lab, standings: dict[str, Standing]) -> dict[str, Path]:
    """Of the students whose mark is final."""
    paths = {
        name: course.file("feedback", lab, name) for name, each in standings.items() if each.given and not each.holds
    }
    return {student: path for student, path in paths.items() if path.exists()}


def write_zip(target: Path, paths: dict[str, Path]) -> None:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for student, page in paths.items():
            archive.write(page, f"{student}_{page.name}")
    write_whole(target, packed.getvalue())


class ReleaseFeedback(ExchangeReleaseFeedback):
    """nbgrader's own step stops at work that came in a zip, and sends a renamed notebook's page to no address."""

    def copy_files(self) -> None:
        course = Course(self.coursedir.root) if Path(self.coursedir.root, SETTINGS_FILE).is_file() else None
        if course is None or (lab := course.assignments().get(self.coursedir.assignment_id)) is None:
            super().copy_files()
            return
        left_out = self.coursedir.student_id_exclude.split(",")
        with Ledger(course, lab) as ledger:
            wanted = [each for each in ledger.students if self.coursedir.student_id in ("", "*", each)]
            standings = {each: ledger.standing(each) for each in wanted if each not in left_out}
            for standing in standings.values():
                feedback.write_page(ledger, standing)
            for student, page in pages(course, lab, standings).items():
                secret = page.with_name(SECRET_FILE)  # It is the page's address.
                if not secret.is_file() or not secret.stat().st_size:
                    self.log.warning("The work of %s did not come through the exchange, so no page goes back.", student)
                    continue
                attempt = standings[student].attempt
                for name in {lab.notebook, PurePosixPath(attempt.origin).stem if attempt else ""} - {""}:
                    self._send(page, notebook_hash(secret=secret.read_text("latin-1"), notebook_id=name))

    def _send(self, page: Path, address: str) -> None:
        target = Path(self.dest_path, f"{address}.html")
        keep(target)
        replace_file(shutil.copy(page, target.with_suffix(".part")), target)
