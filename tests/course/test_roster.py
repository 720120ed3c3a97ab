"""Rosters as registrars, Canvas, Moodle and spreadsheets write them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.course.intake.roster import class_list, read_roster
from labkit.course.intake.spreadsheet import readings, write_table
from labkit.course.settings import CourseError

CLEAN = 'id,name,email\n00123,学生甲,a@example.org\n00124,"Student; Two",b@example.org\nstudent03,=1+1,\n'
CLASS = [("00123", "学生甲", "a@example.org"), ("00124", "Student; Two", "b@example.org"), ("student03", "=1+1", "")]


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "roster.csv").write_bytes(text.encode(encoding))
    return read_roster(tmp_path / "roster.csv", **options)


def separated_by(separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        separated_by(";"),
        separated_by("\t"),
        "sep=;\n" + separated_by(";"),
        f"智能计算系统 2027, class list,,\n,,\n{CLEAN}Total: 3,,\n",
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\r"),
        CLEAN.replace("Student; Two", "Student;\nTwo") + "-----\n",
        CLEAN.replace("id,name,email", "学号,姓名,邮箱"),
        CLEAN.replace("id,name,email", " Student ID , Full Name , E-mail "),
        CLEAN.replace("00123", '="00123"').replace("00124", "'00124").replace("=1+1", "'=1+1"),
        CLEAN.replace("00123", "\uff10\uff10123 ") + CLEAN,
    ],
    ids=range(12),
)
def test_every_way_of_saving_gives_the_same_class(tmp_path, text, encoding):
    assert [(each.id, each.name, each.email) for each in read(tmp_path, text, encoding)] == CLASS


def test_canvas_gradebook(tmp_path):
    [student] = read(
        tmp_path,
        "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (17)\n,,,,,Manual Posting\n    Points Possible,,,,,10\n"
        '"One, Student",4711,007,s1,Morning,9\n"Student, Test",99,,abcdef,Morning,\n',
    )
    assert (student.id, student.lms_id, student.first_name, student.last_name) == ("007", "4711", "Student", "One")


def test_moodle_participants_and_worksheet(tmp_path):
    [listed] = read(tmp_path, "First name,Surname,ID number,Email address\n甲,学生,007,a@example.org")
    assert (listed.id, listed.name) == ("007", "学生甲")
    [sheet] = read(tmp_path, "Identifier,Full name,Email address,Status\nParticipant 52,Student One,a@example.org,No")
    assert (sheet.id, sheet.lms_id) == ("a@example.org", "52")


def test_moodles_worksheet_adds_its_numbers_to_the_students_already_there(room):
    room.enrol("007,a@example.org", heading="ID number,Email address")
    room.enrol("Participant 52,Student One,A@example.org", heading="Identifier,Full name,Email address")
    assert [(each.id, each.lms_id) for each in class_list(room.open()).values()] == [("007", "52")]


def test_the_id_column_can_be_chosen(tmp_path):
    assert read(tmp_path, "id,Hub user\n1,s1", id_column="hub user")[0].id == "s1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column headed"),
        ("00123,Student One", "no column headed"),
        ("id,name\n", "no students"),
        ("id,name\n,Student One", "line 2: the student has no id"),
        ("id,name\n2.02601E+11,A", "Format that column as text"),
        ("id,name\n123.0,A", "Format that column as text"),
        ("id,name\n../seed,A", "names a folder"),
        ("id,name\ns*,A", "names a folder"),
        ("id,name\ns1,A\n\nS1,B", "line 4: the id S1 is also on line 2"),
        ("id,name\ns1,One, Student", "more cells than the heading"),
        ('id,name\ns1,"One\ns2,Two', "quotation mark"),
        ('id,name,note\ns1,One,"ill\ns2,Two,', "quotation mark"),
        ("PK\x03\x04 a workbook", "save it as CSV"),
        pytest.param("id\n" + "s\n" * 20_001, "the limit is 20,000", id="too many"),
    ],
)
def test_a_roster_that_cannot_be_trusted_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(CourseError, match=cause):
        read(tmp_path, text)


def test_a_second_roster_adds_and_updates_but_removes_nothing(room):
    room.enrol("007,Student One,a@example.org", "008,Student Two,", heading="id,name,email")
    assert "not in this file (1): 008" in room.enrol("007,", "009,Student Three", heading="id,name")
    assert {each.id: (each.name, each.email) for each in class_list(room.open()).values()} == {
        "007": ("Student One", "a@example.org"),
        "008": ("Student Two", ""),
        "009": ("Student Three", ""),
    }
    with pytest.raises(CourseError, match="may have dropped zeros"):
        room.enrol("7", "10")
    assert len(class_list(room.open())) == 3


@given(st.lists(st.text("=+-@\t\"',;a甲 1"), min_size=1, max_size=4))
def test_no_text_is_written_as_a_formula(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(path, [["x", *cells, -1.5]], for_people=True)
    [written] = csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig")))
    assert not any(cell.strip().startswith(tuple("=+-@")) for cell in written[:-1])
    assert [cell.lstrip("'") for cell in written] == ["x", *(cell.lstrip("'") for cell in cells), "-1.5"]
    assert len(next(readings(path))) == 1
