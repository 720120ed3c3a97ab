"""The class list, as the course keeps it."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from nbgrader import api

from labkit.course.course import Course
from labkit.course.records import RECORDS, read_record, write_record
from labkit.course.settings import CourseError

LONGEST_TEXT = 128
"""What the gradebook's columns hold."""

_ID = re.compile(r"\w(?:[\w.@+-]*\w)?")
"""An id names a folder, and nbgrader puts it into glob patterns."""


@dataclass(frozen=True)
class Student:
    id: str
    name: str = ""
    """As the roster writes it."""
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    lms_id: str = ""
    """Canvas's user number, or Moodle's participant number."""
    sis_user_id: str = ""
    sis_login_id: str = ""
    section: str = ""
    login: str = ""
    group: str = ""
    """Moodle lists several with commas between them."""


def is_valid_id(text: str) -> bool:
    return bool(_ID.fullmatch(text)) and len(text) <= LONGEST_TEXT


def squashed(text: str) -> str:
    """Only the letters and digits, in lower case and without accents, to compare spellings."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text))).casefold()


def full_name(first: str, last: str) -> str:
    chinese = all(unicodedata.name(character, "").startswith("CJK") for character in first + last)
    return last + first if chinese else f"{first} {last}".strip()


def enrol(course: Course, students: Sequence[Student]) -> list[Student]:
    """Add or update these students, and return them as the course has them. Nobody is removed."""
    with course.writing():
        known = class_list(course)
        students = _under_known_ids(students, known)
        spellings = {_bare(identity): identity for identity in known}
        listed = {student.id for student in students}
        for student in students:
            other = spellings.get(_bare(student.id), student.id)
            if student.id not in known and other not in listed:
                raise CourseError(
                    f"The roster has {student.id}, and the course has {other}. A spreadsheet may have dropped zeros "
                    "or changed the case. Spell the id as the course does. No student was added."
                )
        merged, grouped = dict(known), any(student.group for student in students)
        with course.gradebook() as gradebook:
            rows = {row.id: row for row in gradebook.students}
            for student in students:
                whole = merged[student.id] = _updated(known.get(student.id, student), student, grouped)
                row = rows.get(student.id) or api.Student(id=student.id)
                row.first_name, row.last_name = whole.first_name or None, whole.last_name or None
                row.email, row.lms_user_id = whole.email or None, whole.lms_id or None
                gradebook.db.add(row)
            gradebook.db.commit()
        write_record(_details_file(course), {"students": [asdict(student) for student in merged.values()]})
    return [merged[student.id] for student in students]


def _under_known_ids(students: Sequence[Student], known: dict[str, Student]) -> list[Student]:
    """Two tables may know one person in different ways: by id in one, and by address or login in the other."""
    ids = {identity.casefold(): identity for identity in known}
    others = [(key.casefold(), each.id) for each in known.values() for key in {each.email, each.sis_login_id} if key]
    counts, listed = Counter(key for key, _ in others), {student.id for student in students}
    by_other = {key: identity for key, identity in others if counts[key] == 1}

    def identity(student: Student) -> str:
        earlier = (ids.get(key.casefold()) for key in (student.sis_login_id, student.login, student.email))
        found = (by_other.get(student.id.casefold()), *earlier)
        return student.id if student.id in known else next((x for x in found if x and x not in listed), student.id)

    return [replace(student, id=identity(student)) for student in students]


def _updated(old: Student, new: Student, grouped: bool) -> Student:
    """A table that has groups can also take a student out of one."""
    details = {key: value for key, value in asdict(new).items() if value or (key == "group" and grouped)}
    if old.first_name and not new.first_name:  # A name kept whole does not replace the family name.
        details.pop("last_name", None)
    return replace(old, **details)


def _bare(identity: str) -> str:
    return identity.casefold().lstrip("0")


def class_list(course: Course) -> dict[str, Student]:
    """Everyone in the gradebook, by id. It has the last word, since Formgrader can edit it."""
    details = {fields["id"]: Student(**fields) for fields in read_record(_details_file(course)).get("students", [])}
    students = {}
    with course.gradebook() as gradebook:
        for row in sorted(gradebook.students, key=lambda row: row.id):
            student = details.get(row.id, Student(row.id))
            first, last = row.first_name or "", row.last_name or ""
            name = student.name if (first, last) == (student.first_name, student.last_name) else full_name(first, last)
            students[row.id] = replace(
                student,
                name=name,
                first_name=first,
                last_name=last,
                email=row.email or "",
                lms_id=row.lms_user_id or "",
            )
    return students


def is_loaded(course: Course) -> bool:
    return _details_file(course).exists()


def _details_file(course: Course) -> Path:
    """What the gradebook has no column for."""
    return course.root / RECORDS / "roster.json"
