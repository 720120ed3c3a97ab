"""Reading a class list from a registrar's, Canvas's or Moodle's table."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from labkit.course.intake import spreadsheet
from labkit.course.intake.roster import LONGEST_TEXT, Student, full_name, is_valid_id, squashed
from labkit.course.intake.spreadsheet import Row
from labkit.course.settings import CourseError

MOST_STUDENTS = 20_000
MOST_TITLE_ROWS = 20

PARTICIPANT = re.compile(
    "participante?|teilnehmer(in|ende)?|partecipante|deelnemer|delta[gk](er|are)|uczestnik|участник|"
    "参与者|參與者|参加者|參加者"
)
"""Moodle's word for a student whom it calls by a number, in its commoner languages, squashed."""
TEST_STUDENT = ("studenttest", "teststudent", "测试学生", "学生测试")
"""The names, squashed, of the student whom Canvas adds for the instructor's "student view"."""

_SWALLOWED_ROW = re.compile(r"\n.*[,;\t]")
_ROUNDED = re.compile(r"\d[.,]\d*E\+\d+", re.IGNORECASE)
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+")

# Each field's headings, best first, without case, accents, spaces or punctuation.
_HEADINGS = {
    "id": "studentid 学号 學號 学生学号 sisuserid idnumber idnummer studentnumber studentno matriculationnumber "
    "matrikelnummer sid username 用户名 sisloginid login loginid netid userid id",
    "name": "fullname name studentname student 姓名 学生姓名 全名 vollstandigername",
    "first_name": "firstname givenname forename first 名 名字 vorname prenom nombre",
    "last_name": "lastname surname familyname last 姓 姓氏 nachname nomdefamille nom apellidos",
    "email": "email emailaddress mail 邮箱 电子邮箱 电子邮件 电子邮件地址 email地址 emailadresse",
    "lms_id": "lmsuserid canvasid canvasuserid identifier",
    "sis_user_id": "sisuserid",
    "sis_login_id": "sisloginid",
    "login": "username 用户名 login loginid netid",
    "section": "section 班级",
    "group": "team teamname pair group groupname groups 小组 小组名称 组 组别 组号 分组 gruppe gruppen groupe grupo",
}


@dataclass(frozen=True)
class _Table:
    heading: list[str]
    rows: list[Row]
    columns: dict[str, int]
    """Where each field is."""
    spare_ids: tuple[str, ...] = ()
    """The fields that stand in for a missing id. A platform leaves it empty for guests, and a registrar does not."""
    canvas: bool = False


def read_roster(path: Path, id_column: str | None = None, sheet: str | None = None) -> list[Student]:
    table = _find_table(path, id_column, sheet)
    if len(table.rows) > MOST_STUDENTS:
        raise CourseError(f"{path} has {len(table.rows):,} rows; the limit is {MOST_STUDENTS:,}.")
    students: dict[str, tuple[int, Student]] = {}
    for line, cells in table.rows:
        fields = {field: cells[index] if index < len(cells) else "" for field, index in table.columns.items()}
        if cells == table.heading or _is_no_student(table, fields, cells):
            continue
        fields["id"] = next(filter(None, map(fields.get, ("id", *table.spare_ids))), "")
        try:
            if any(cells[len(table.heading) :]):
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


def _find_table(path: Path, id_column: str | None, sheet: str | None) -> _Table:
    if spreadsheet.is_workbook(path):
        sheets = spreadsheet.sheets(path)
        if sheet is not None and sheet not in sheets:
            raise CourseError(f"{path} has no sheet {sheet!r}. Its sheets are {', '.join(sheets)}.")
        tables = {name: _best_table([rows], id_column) for name, rows in sheets.items() if sheet in (None, name)}
    else:
        tables = {"": _best_table(spreadsheet.readings(path), id_column)}
    found = {name: table for name, table in tables.items() if table}
    if len(found) > 1:
        raise CourseError(f"{path} lists students on the sheets {', '.join(found)}. Load each with --sheet NAME.")
    if not found:
        wanted = repr(id_column) if id_column else "such as id, student id, SIS User ID, ID number, username or 学号"
        raise CourseError(f"{path} has no column headed {wanted}. Add a heading, or name one with --id-column.")
    return next(iter(found.values()))


def _best_table(readings: Iterable[list[Row]], id_column: str | None) -> _Table | None:
    """The heading is the row, under any separator, that names the most fields."""
    tables = (
        _table(cells, rows[index + 1 :], id_column)
        for rows in readings
        for index, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS])
    )
    usable = (table for table in tables if "id" in table.columns)
    return max(usable, key=lambda table: (len(table.columns), len(table.heading)), default=None)


def _table(heading: list[str], rows: list[Row], id_column: str | None) -> _Table:
    words = [squashed(cell) for cell in heading]
    choices = {field: each.split() for field, each in _HEADINGS.items()}
    canvas = "sisloginid" in words or "sisuserid" in words or words[:3] == ["student", "id", "section"]
    worksheet = bool(rows) and _is_participant(rows[0][1][0]) and not _is_participant(heading[0])
    if canvas:  # In Canvas's gradebook, "ID" is its own user number.
        choices["lms_id"].append("id")
    if worksheet:  # Moodle's grading worksheet starts with that number and the full name, in any language.
        words[:2] = ["identifier", "fullname"]
        if addresses := [index for index, cell in enumerate(rows[0][1][: len(words)]) if _ADDRESS.fullmatch(cell)]:
            words[addresses[-1]] = "email"
    if "name" in words and not {*choices["last_name"]} & {*words} and {*choices["first_name"]} & {*words}:
        words[words.index("name")] = "lastname"
    choices["id"] = [squashed(id_column)] if id_column else choices["id"] + choices["email"]
    best = {field: next((word for word in each if word in words), None) for field, each in choices.items()}
    columns = {field: words.index(word) for field, word in best.items() if word is not None}
    platform = canvas or worksheet or best["id"] in ("idnumber", "idnummer", "sid")
    spare_ids = ("sis_login_id", "login", "email", *["lms_id"] * canvas) if platform and not id_column else ()
    return _Table(heading, rows, columns, spare_ids, canvas)


def _is_participant(cell: str) -> bool:
    return cell[-1:].isdigit() and bool(PARTICIPANT.fullmatch(squashed(cell).rstrip("0123456789")))


def _is_no_student(table: _Table, fields: Mapping[str, str], cells: Sequence[str]) -> bool:
    """Canvas's own rows, a ruled line, or a remark under the table such as "Total: 200"."""
    if not squashed("".join(cells)):
        return True
    if table.canvas:
        name = squashed("".join(fields.get(key, "") for key in ("name", "last_name", "first_name")))
        if not any(fields.get(key) for key in ("id", "lms_id", "sis_login_id")):
            return "lms_id" in fields or name in ("", "pointspossible")
        # The test student's name is translated, but it never has an SIS id, and its login is a hash.
        hashed = re.fullmatch(r"(?=.*[a-f])(?=.*\d)[0-9a-f]{12,}", fields.get("sis_login_id", ""))
        return not fields.get("sis_user_id") and (name in TEST_STUDENT or bool(hashed))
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
    if long := [key for key, text in fields.items() if len(text) > LONGEST_TEXT and key != "group"]:
        raise ValueError(f"the {long[0].replace('_', ' ')} is over {LONGEST_TEXT} characters long")
    if squashed(fields.get("group", "")) in ("", "none", "na", "nogroup", "nogroups", "defaultgroup", "无"):
        fields["group"] = ""
    student = Student(**{**fields, "lms_id": "".join(re.findall(r"\d+$", fields.get("lms_id", "")))})
    if student.first_name or student.last_name:
        return replace(student, name=student.name or full_name(student.first_name, student.last_name))
    # Only a comma says which part is the family name. Any other name is kept whole.
    last, _, first = student.name.partition(",")
    return replace(student, first_name=first.strip(), last_name=last.strip())
