"""The class list: reading it from a registrar's, Canvas's or Moodle's table, and keeping it in the gradebook."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from nbgrader import api

from labkit.course.course import Course
from labkit.course.intake import spreadsheet
from labkit.course.records import RECORDS, read_record, write_record
from labkit.course.settings import CourseError

MOST_STUDENTS = 20_000
MOST_TITLE_ROWS = 20
LONGEST_TEXT = 128
"""What the gradebook's columns hold."""

_ID = re.compile(r"\w(?:[\w.@+-]*\w)?")
"""An id names a folder, and nbgrader puts it into glob patterns."""
_SWALLOWED_ROW = re.compile(r"\n.*[,;\t]")
_ROUNDED = re.compile(r"\d[.,]\d*E\+\d+", re.IGNORECASE)

# Each field's headings, best first, without case, spaces or punctuation.
_HEADINGS = {
    "id": "studentid 学号 學號 学生学号 sisuserid idnumber studentnumber studentno matriculationnumber username 用户名 "
    "sisloginid login netid userid id",
    "name": "fullname name studentname student 姓名 学生姓名 全名",
    "first_name": "firstname givenname forename first 名 名字",
    "last_name": "lastname surname familyname last 姓 姓氏",
    "email": "email emailaddress mail 邮箱 电子邮箱 电子邮件 电子邮件地址 email地址",
    "lms_id": "lmsuserid canvasid canvasuserid identifier",
    "sis_user_id": "sisuserid",
    "sis_login_id": "sisloginid",
    "section": "section 班级",
}
_CANVAS_EXTRAS = ("points possible", "student, test", "test student")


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


def is_valid_id(text: str) -> bool:
    return bool(_ID.fullmatch(text)) and len(text) <= LONGEST_TEXT


def squashed(text: str) -> str:
    """Only the letters and digits, in lower case and without accents, to compare spellings."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text))).casefold()


def read_roster(path: Path, id_column: str | None = None) -> list[Student]:
    columns, heading, rows = _table(path, id_column)
    if len(rows) > MOST_STUDENTS:
        raise CourseError(f"{path} has {len(rows):,} rows; the limit is {MOST_STUDENTS:,}.")
    students: dict[str, tuple[int, Student]] = {}
    for line, cells in rows:
        fields = {field: cells[index] if index < len(cells) else "" for field, index in columns.items()}
        if cells == heading or _is_no_student(fields, cells):
            continue
        try:
            if any(cells[len(heading) :]):
                raise ValueError("it has more cells than the heading. Put quotation marks round a name with a comma")
            if any(_SWALLOWED_ROW.search(cell) for cell in cells):
                raise ValueError("a cell runs on into the next rows. Look for a quotation mark that is not closed")
            student = _student(fields)
            first_line, same = students.setdefault(student.id.casefold(), (line, student))
            if same != student:
                raise ValueError(f"the id {student.id} is also on line {first_line}, with other details")
        except ValueError as error:
            raise CourseError(f"{path}, line {line}: {error}. No student was added.") from None
    if not students:
        raise CourseError(f"{path} has a heading and no students.")
    return [student for _, student in students.values()]


def _table(path: Path, id_column: str | None) -> tuple[dict[str, int], list[str], list[spreadsheet.Row]]:
    """The heading is the row, under any separator, that names the most fields."""
    found = [
        (columns, cells, rows[index + 1 :])
        for rows in spreadsheet.readings(path)
        for index, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS])
        if "id" in (columns := _columns(cells, id_column))
    ]
    if not found:
        wanted = repr(id_column) if id_column else "such as id, student id, SIS User ID, ID number, username or 学号"
        raise CourseError(f"{path} has no column headed {wanted}. Add a heading, or name one with --id-column.")
    return max(found, key=lambda table: (len(table[0]), len(table[1])))


def _columns(cells: Sequence[str], id_column: str | None) -> dict[str, int]:
    headings = [squashed(cell) for cell in cells]
    choices = {field: words.split() for field, words in _HEADINGS.items()}
    if "sisloginid" in headings or "sisuserid" in headings:  # In Canvas's gradebook, "ID" is its own user number.
        choices["lms_id"].append("id")
    if "identifier" in headings:  # Moodle's grading worksheet may know its students only by address.
        choices["id"] += choices["email"]
    if id_column:
        choices["id"] = [squashed(id_column)]
    best = {field: next((word for word in words if word in headings), None) for field, words in choices.items()}
    return {field: headings.index(word) for field, word in best.items() if word is not None}


def _is_no_student(fields: Mapping[str, str], cells: Sequence[str]) -> bool:
    """Canvas's own rows, a ruled line, or a remark under the table such as "Total: 200"."""
    if not squashed("".join(cells)):
        return True
    if "sis_login_id" in fields or "sis_user_id" in fields:
        return fields.get("name", "").lower() in _CANVAS_EXTRAS or not (fields.get("name") or fields["id"])
    alone = sum(map(bool, cells)) == 1 and bool(cells[0])
    return alone and len(fields) > 1 and bool(fields["id"]) and bool(re.search(r"[\s:\uff1a]", cells[0]))


def _student(fields: dict[str, str]) -> Student:
    fields = {key: " ".join(unicodedata.normalize("NFC", text).split()) for key, text in fields.items()}
    identity = fields["id"] = unicodedata.normalize("NFKC", fields["id"])
    if not identity:
        raise ValueError("the student has no id. Fill it in, or choose another column with --id-column")
    if _ROUNDED.fullmatch(identity) or re.fullmatch(r"\d+\.0+", identity):
        raise ValueError(f"a spreadsheet has turned the id into the number {identity}. Format that column as text")
    if not is_valid_id(identity):
        raise ValueError(f"the id {identity[:40]!r} names a folder, so it may hold only letters, digits and . _ @ + -")
    if long := [key for key, text in fields.items() if len(text) > LONGEST_TEXT]:
        raise ValueError(f"the {long[0].replace('_', ' ')} is over {LONGEST_TEXT} characters long")
    student = Student(**{**fields, "lms_id": "".join(re.findall(r"\d+$", fields.get("lms_id", "")))})
    if student.first_name or student.last_name:
        return replace(student, name=student.name or _full_name(student.first_name, student.last_name))
    # Only a comma says which part is the family name. Any other name is kept whole.
    last, _, first = student.name.partition(",")
    return replace(student, first_name=first.strip(), last_name=last.strip())


def _full_name(first: str, last: str) -> str:
    chinese = all(unicodedata.name(character, "").startswith("CJK") for character in first + last)
    return last + first if chinese else f"{first} {last}".strip()


def enrol(course: Course, students: Sequence[Student]) -> list[Student]:
    """Add or update these students, and return them as the course has them. Nobody is removed, and nothing blanked."""
    with course.writing():
        known = class_list(course)
        # Moodle's worksheet knows by address the students whom its list of participants knows by id.
        by_address = {each.email.casefold(): each.id for each in known.values() if each.email}
        students = [replace(each, id=by_address.get(each.id.casefold(), each.id)) for each in students]
        spellings = {_bare(identity): identity for identity in known}
        listed = {student.id for student in students}
        for student in students:
            other = spellings.get(_bare(student.id), student.id)
            if student.id not in known and other not in listed:
                raise CourseError(
                    f"The roster has {student.id}, and the course has {other}. A spreadsheet may have dropped zeros "
                    "or changed the case. Spell the id as the course does. No student was added."
                )
        merged = dict(known)
        with course.gradebook() as gradebook:
            rows = {row.id: row for row in gradebook.students}
            for student in students:
                details = {key: value for key, value in asdict(student).items() if value}
                whole = merged[student.id] = replace(known.get(student.id, student), **details)
                row = rows.get(student.id) or api.Student(id=student.id)
                row.first_name, row.last_name = whole.first_name or None, whole.last_name or None
                row.email, row.lms_user_id = whole.email or None, whole.lms_id or None
                gradebook.db.add(row)
            gradebook.db.commit()
        write_record(_details_file(course), {"students": [asdict(student) for student in merged.values()]})
    return [merged[student.id] for student in students]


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
            name = student.name if (first, last) == (student.first_name, student.last_name) else _full_name(first, last)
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
