"""Rosters as registrars, Canvas, Moodle and spreadsheets write them."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.course.intake.roster import class_list
from labkit.course.intake.roster_file import read_roster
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


CANVAS = "Student,ID,SIS User ID,SIS Login ID,Section\n    Points Possible,,,,\n"


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (CANVAS + '"A, B",1,007,s1,\n"C, D",2,,guest,\n"E, F",3,,,\n"Student, Test",9,,x,', ["007", "guest", "3"]),
        (CANVAS.replace("Points Possible", "Mögliche Punkte") + "A,1,007,s1,\nTestperson,9,," + "a1" * 20, ["007"]),
        (CANVAS + '"Student, Test",1,007,s1,', ["007"]),
        ("LastName,FirstName,ID,SIS User ID,SIS Login ID\nPoints Possible,,,,\nA,B,1,,s1\nStudent,Test,9,,x", ["s1"]),
        ("Student,ID,Section\nPoints Possible,,\nA,11,\nTest Student,9,", ["11"]),
        (
            "First name,Last name,ID number,Email address\nA,B,,a@example.org\nC,D,7,c@example.org",
            ["a@example.org", "7"],
        ),
        ("Vorname,Nachname,E-Mail-Adresse,Gruppen\nA,B,a@example.org,", ["a@example.org"]),
        ("Name,SID,Email,Role\nA,7,a@example.org,Student\nB,,b@example.org,Student", ["7", "b@example.org"]),
    ],
)
def test_nobody_but_the_test_student_is_left_out_of_a_platforms_table(tmp_path, text, ids):
    assert [each.id for each in read(tmp_path, text)] == ids


@pytest.mark.parametrize(
    "text",
    [
        "ID,Vollständiger Name,E-Mail-Adresse,Status\nTeilnehmer/in52,Student One,a@example.org,Abgegeben",
        "标识符,全名,电子邮件地址,状态\n参与者52,Student One,a@example.org,已提交",
        "Identifiant,Nom complet,Adresse de courriel,Statut\nParticipant 52,Student One,a@example.org,Remis",
    ],
)
def test_moodles_worksheet_in_other_languages(tmp_path, text):
    assert [(each.id, each.name, each.lms_id) for each in read(tmp_path, text)] == [
        ("a@example.org", "Student One", "52")
    ]


def test_a_guest_who_is_given_an_id_stays_one_student(room):
    for sis_id in ("", "007"):
        room.enrol(f"A,1,{sis_id},guest,", heading=CANVAS.strip())
    assert [(each.id, each.sis_user_id) for each in class_list(room.open()).values()] == [("guest", "007")]


def test_a_new_table_of_groups_replaces_the_old(room):
    room.enrol("s1,A", "s2,A", "s3,B", heading="id,Team")
    room.enrol("s1,B", "s2,-", heading="id,小组")
    room.enrol("s1", "s3")
    assert [each.group for each in class_list(room.open()).values()] == ["B", "", "B"]


def test_a_workbook_as_people_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the class"])
    sheet = book.create_sheet("名单")
    for row in (
        ["Class list"],
        [],
        ["学号", "姓名", "小组"],
        [123, "学生甲", 1],
        [20270002.0, " 学生乙"],
        ["007", "丙"],
    ):
        sheet.append([None, *row])
    sheet["B4"].number_format = "00000"
    sheet["B1048576"].number_format = "@"
    sheet.merge_cells("D4:D5")
    old = book.copy_worksheet(sheet)
    book.save(path := tmp_path / "roster.xls")
    with pytest.raises(CourseError, match="--sheet"):
        read_roster(path)
    wanted = [("00123", "学生甲", "1"), ("20270002", "学生乙", "1"), ("007", "丙", "")]
    assert [(each.id, each.name, each.group) for each in read_roster(path, sheet="名单")] == wanted
    old.sheet_state, sheet["B6"] = "hidden", 202700000000000001
    book.save(path)
    with pytest.raises(CourseError, match="line 6: a spreadsheet has turned the id into the number"):
        read_roster(path)


def test_a_written_workbook_keeps_text_as_text_and_marks_as_numbers(tmp_path):
    write_table(tmp_path / "marks.XLSX", [["007", "=1+1", "#N/A", "a\x1b", 87.5, None, 0]], for_people=True)
    with (tmp_path / "marks.XLSX").open("rb") as file:
        [row] = openpyxl.load_workbook(file).active.rows
    assert [cell.value for cell in row] == ["007", "=1+1", "#N/A", "a", 87.5, None, 0]
    assert [cell.data_type for cell in row] == list("ssssnnn")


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
