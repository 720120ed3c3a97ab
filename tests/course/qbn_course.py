"""A course of the lab that is quickest to mark, and all the places where it shows a mark."""

import csv
import functools
import re

import nbformat

from labkit.course.cells import grade_id, is_prose_answer
from labkit.course.grading.attempts import Attempts
from labkit.course.intake.handin import HandIn
from labkit.course.sample_class import SampleSubmission

LAB = "qbn"
DUE = "2027-03-14 18:00 UTC"
EARLY, LATE = "2027-03-10 12:00 UTC", "2027-03-16 12:00 UTC"


@functools.cache
def notebook(points, words=None):
    """The text of a ladder answer, with these words as its written answer. None points is the blank notebook."""
    return nbformat.writes(SampleSubmission("", LAB, "", points, prose=[words] if words else ()).notebook())


@functools.cache
def question():
    return next(grade_id(cell) for cell in nbformat.reads(notebook(None), 4).cells if is_prose_answer(cell))


def hand_in(room, student, text, at=EARLY):
    path = room.root.parent / "qbn.ipynb"
    path.write_text(text, encoding="utf-8")
    return room.labkit("collect", LAB, path, "--student", student, "--at", at)


def files(text, origin="qbn.ipynb"):
    return HandIn(origin, {"qbn.ipynb": text.encode()})


def add(room, student, text, **details):
    """As collecting does."""
    course = room.open()
    return Attempts(course, course.lab(LAB), student).add(files(text), "a download", **details)


def formgrader(room, student, points, comment=None, cell=None):
    with room.gradebook() as gradebook:
        grade = gradebook.find_grade(cell or question(), LAB, LAB, student)
        grade.manual_score, grade.needs_manual_grade = points, False
        if comment:
            gradebook.find_comment(question(), LAB, LAB, student).manual_comment = comment
        gradebook.db.commit()


def export(room, *words):
    said = room.labkit("export", room.root.parent / "out.csv", *words)
    with (room.root.parent / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file)), said


def number(text):
    return None if text in ("", "held") else float(text)


def scores(room):
    return {row["student_id"]: number(row["score"]) for row in export(room)[0]}


def page(room, name):
    return (room.root / "reports" / f"{name}.html").read_text(encoding="utf-8")


def status_scores(room):
    rows = re.findall(r'<tr id="qbn/(\w+)">.*?>([\w.]+)</td>\s*</tr>', page(room, "status"), re.DOTALL)
    return {student: number(score) for student, score in rows}


def feedback_score(room, student):
    found = re.search(r"your total is ([\d.]+) /", room.feedback(student, LAB))
    return found and float(found[1])


def gradebook_score(room, student):
    with room.gradebook() as gradebook:
        submission = gradebook.find_submission(LAB, student)
        return submission.score - submission.late_submission_penalty
