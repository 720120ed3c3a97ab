"""Bringing all that derives from the ledger up to date: the gradebook, submitted/ and the pages."""

from __future__ import annotations

from pathlib import Path

from nbgrader.api import Gradebook
from nbgrader.converters import GenerateAssignment

from labkit.course.course import REPORTS, Course, Lab
from labkit.course.grading.ledger import Ledger
from labkit.course.grading.mirror import read_receipts, write_receipt
from labkit.course.grading.writer import convert
from labkit.course.intake import roster
from labkit.course.records import RECORDS, read_record, remove, write_if_changed
from labkit.course.reports import class_page, feedback, status
from labkit.course.reports.status import LabStatus

CLASS_PAGE, STATUS_PAGE = Path(REPORTS, "class.html"), Path(REPORTS, "status.html")


def refresh(course: Course) -> list[LabStatus]:
    """For a command that only reads. If another is at work, that one will publish when it ends."""
    return [status.lab_status(course, lab) for lab in course.labs()] if course.is_busy() else publish(course)


def publish(course: Course) -> list[LabStatus]:
    with course.writing():
        labs = [_publish_lab(course, lab) for lab in course.labs()]
        with course.gradebook() as gradebook:
            if (had := _ever_had(gradebook)) != read_receipts(gradebook, "").get(""):
                write_receipt(gradebook, "", "", had)
        write_if_changed(course.root / CLASS_PAGE, class_page.page_of(course, labs, projector=False).encode())
        write_if_changed(course.root / STATUS_PAGE, status.page_of(course, labs).encode())
    return labs


def _publish_lab(course: Course, lab: Lab) -> LabStatus:
    with Ledger(course, lab) as ledger:
        standings = ledger.save_all()
        for standing in standings.values():
            feedback.write_page(ledger, standing)
        return LabStatus(lab, ledger.due, standings, list(ledger.unclaimed))


def restore(course: Course) -> None:
    """Give a new or restored gradebook the students and labs that it has never had. What was deleted stays deleted."""
    with course.writing(), course.gradebook() as gradebook:
        had, labs = _ever_had(gradebook), {path.name for path in (course.root / RECORDS / "labs").glob("*")}
        if not labs:
            if had["labs"]:  # Version 1 kept no receipts, so its gradebook is taken as it is.
                return
            labs = {path.name for path in course.folder("release", "").glob("*")}
        enrolled = read_record(course.root / RECORDS / "roster.json").get("students", [])
        if lost := [roster.Student(**each) for each in enrolled if each["id"] not in had["students"]]:
            roster.enrol(course, lost)
        for name in sorted(labs - {*had["labs"]}):
            if course.folder("source", name).is_dir():
                _record_cells(course, name)


def _ever_had(gradebook: Gradebook) -> dict[str, list[str]]:
    before = read_receipts(gradebook, "").get("", {})
    now = {
        "students": [each.id for each in gradebook.students],
        "labs": [each.name for each in gradebook.assignments if each.notebooks],
    }
    return {key: sorted({*before.get(key, ()), *names}) for key, names in now.items()}


def _record_cells(course: Course, name: str) -> None:
    """Release an assignment into the gradebook alone. What students were given stays as it is."""
    scratch = Path(RECORDS, "scratch")
    convert(course, GenerateAssignment, {}, assignment_id=name, student_id=".", release_directory=str(scratch))
    remove(course.root / scratch)
