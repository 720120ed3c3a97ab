"""The ordinary events of a term, none of which may give a wrong mark in silence."""

import errno
import json
import os
import re
import shlex
import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from nbgrader.exchange import ExchangeFactory
from nbgrader.utils import notebook_hash

from labkit.cli import grade as grade_command
from labkit.course.cells import is_prose_answer
from labkit.course.grading import grade, prose, terms, unclaimed
from labkit.course.grading.attempts import Attempts
from labkit.course.reports.class_page import _leaders
from labkit.course.settings import CourseError

from . import qbn_course as q
from .qbn_course import LAB, LATE, export, formgrader, hand_in, notebook, scores

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def marked(room, **students):
    for student, text in students.items():
        hand_in(room, student, text)
    return room.labkit("grade")


def follow(room, said, verb, **blanks):
    """Run the command that labkit has suggested."""
    words = shlex.split(re.search(rf"labkit course {verb} .*", said)[0])[4:]
    return room.labkit(verb, *(blanks.get(word, word) for word in words))


def with_picture(text, source):
    book = nbformat.reads(text, 4)
    cell = next(filter(is_prose_answer, book.cells))
    cell.source, cell.attachments = source(cell.source), {"a b.png": {"image/png": PIXEL}}
    return nbformat.writes(book)


def test_the_penalty_follows_the_due_time_the_written_marks_and_an_override(qbn):
    hand_in(qbn, "s1", notebook(100, "Words."), LATE)
    qbn.labkit("grade")
    formgrader(qbn, "s1", 5)
    assert scores(qbn)["s1"] == q.gradebook_score(qbn, "s1") == 0
    said = qbn.labkit("override", LAB, "s1", 95, "--reason", "Late work accepted")
    assert "the score is 0" in said and "the score is 0" in export(qbn)[1]
    with qbn.gradebook() as gradebook:  # as Formgrader moves it
        gradebook.update_or_create_assignment(LAB, duedate="2027-03-20 18:00:00 UTC")
    assert scores(qbn)["s1"] == q.feedback_score(qbn, "s1") == q.status_scores(qbn)["s1"] == 100
    qbn.labkit("release", LAB, "--due", q.DUE)
    assert q.feedback_score(qbn, "s1") == 0
    follow(qbn, said, "extend")
    assert q.feedback_score(qbn, "s1") == 100


def test_written_points_belong_to_the_words_that_earned_them(qbn):
    marked(qbn, s1=notebook(70, "Words."))
    formgrader(qbn, "s1", 4, "Well put.")
    marked(qbn, s1=notebook(100, "Words."))
    assert scores(qbn)["s1"] == 104 and "Well put." in qbn.feedback("s1", LAB)
    assert "has changed since you gave it 4" in marked(qbn, s1=notebook(100, "Other words."))
    assert scores(qbn)["s1"] == 100 and "Well put." not in qbn.feedback("s1", LAB)
    assert re.search(rf"Written answers to mark \(1\)\s+s1: {q.question()}", qbn.labkit("status"))
    formgrader(qbn, "s1", 4)
    assert scores(qbn)["s1"] == 104


def test_the_leaderboard_follows_a_mark_set_by_hand(qbn):
    marked(qbn, s1=notebook(100), s2=notebook(100))
    formgrader(qbn, "s1", 0, cell="labkit-mark")
    qbn.labkit("feedback", LAB, qbn.root.parent / "pages.zip")
    assert "median 50" in q.page(qbn, "class") and "without written answers" in q.page(qbn, "class")
    report = grade.Ledger(qbn.open(), qbn.open().lab(LAB)).standing("s2").given.report
    tiered = replace(report, kernel_ms=1.0, tiers=(replace(report.tiers[0], title="", points=60),))
    leaders = _leaders("seed", dict.fromkeys("abc", tiered), {"a": 70, "b": 0, "c": 100})
    assert [(place, mark) for place, _, _, mark in leaders] == [(1, 100), (2, 70)]


@pytest.mark.slow
def test_a_restored_or_damaged_gradebook_loses_nothing(qbn):
    database = qbn.root / "gradebook.db"
    marked(qbn, s1=notebook(70, "Words."), s2=notebook(70))
    backup = database.read_bytes()
    qbn.enrol("s4")
    qbn.labkit("override", LAB, "s2", 90, "--reason", "Appeal")
    marked(qbn, s1=notebook(100, "Words."))
    formgrader(qbn, "s1", 3, "Well put.")
    expected, released = {"s1": 103, "s2": 90, "s3": 0, "s4": 0}, (qbn.root / "release/qbn/qbn.ipynb").read_bytes()
    assert scores(qbn) == expected
    database.write_bytes(backup)
    assert scores(qbn) == expected

    database.write_bytes(b"junk" * 50)
    with pytest.raises(CourseError, match=r"not a database\. Restore it from a backup, or move it away"):
        qbn.labkit("grade")
    database.unlink()
    assert "Due at 2027-03-14 18:00:00" in qbn.labkit("status")
    assert scores(qbn) == expected and q.gradebook_score(qbn, "s1") == 103 and "Well put." in qbn.feedback("s1", LAB)
    assert (qbn.root / "release/qbn/qbn.ipynb").read_bytes() == released
    with qbn.gradebook() as gradebook:
        gradebook.remove_student("s4")
    assert "s4" not in scores(qbn)


@pytest.mark.slow
def test_a_restored_gradebook_that_contradicts_the_records_holds_the_mark(qbn):
    marked(qbn, s1=notebook(100, "Words."))
    formgrader(qbn, "s1", 3)
    backup = (qbn.root / "gradebook.db").read_bytes()
    formgrader(qbn, "s1", 4)
    assert scores(qbn)["s1"] == 104
    (qbn.root / "gradebook.db").write_bytes(backup)
    assert scores(qbn)["s1"] is None and q.feedback_score(qbn, "s1") is None
    follow(qbn, qbn.labkit("status"), "accept")
    assert scores(qbn)["s1"] == 103


@pytest.mark.parametrize("record", ["attempts.json", "1/attempt.json"])
def test_deleting_a_damaged_record_keeps_every_attempt(qbn, record):
    hand_in(qbn, "s1", notebook(70), "2027-03-01")
    marked(qbn, s1=notebook(100), s2=notebook(100))
    (qbn.root / "attempts/s1/qbn" / record).write_text("{")
    assert "is damaged" in qbn.labkit("status") and scores(qbn) == {"s1": None, "s2": 100, "s3": 0}
    (qbn.root / "attempts/s1/qbn" / record).unlink()
    assert "0 marked now, 2 unchanged" in qbn.labkit("grade") and scores(qbn)["s1"] == 100
    assert (qbn.root / "attempts/s1/qbn/1/qbn.ipynb").read_text(encoding="utf-8") == notebook(70)


def test_work_with_no_owner_is_never_a_0(qbn):
    course = qbn.open()
    qbn.submit("stranger", notebook(70).encode(), LAB)
    unclaimed.hold(course, course.lab(LAB), q.files(notebook(100), "who.ipynb"), "It names nobody.")
    said = marked(qbn, s1=notebook(70))
    assert scores(qbn) == {"s1": 70, "s2": None, "s3": None} and "left empty, for s2, s3" in export(qbn)[1]
    follow(qbn, said, "assign", STUDENT="s2")
    qbn.labkit("assign", LAB, "submitted/stranger/qbn.ipynb", "none")
    qbn.labkit("grade")
    assert scores(qbn) == {"s1": 70, "s2": 100, "s3": 0}


def test_a_doubt_holds_the_mark_until_an_attempt_is_accepted(qbn):
    q.add(qbn, "s1", notebook(100), doubt="Either file may be the answer.")
    q.add(qbn, "s1", notebook(70))
    q.add(qbn, "s2", notebook(100), late=True)
    said = qbn.labkit("grade")
    assert "Either file" in said and "gives no time" in said and scores(qbn) == {"s1": None, "s2": None, "s3": 0}
    with pytest.raises(CourseError, match="are 1, 2"):
        qbn.labkit("accept", LAB, "s1", "--attempt", 3)
    qbn.labkit("accept", LAB, "s1", "--attempt", 1)
    follow(qbn, said, "collect", TIME=q.EARLY)
    qbn.labkit("grade")
    assert scores(qbn) == {"s1": 100, "s2": 100, "s3": 0}


@pytest.mark.slow
def test_a_group_is_marked_once_and_raises_no_alarm(qbn, marked_here):
    q.add(qbn, "s1", notebook(100, "Ours."), group=["s1", "s2"])
    qbn.labkit("grade")
    formgrader(qbn, "s2", 4, "Well put.")
    assert scores(qbn) == {"s1": 104, "s2": 104, "s3": 0} and len(marked_here) == 1
    assert "Well put." in qbn.feedback("s1", LAB)
    assert "The same compiled code" not in qbn.labkit("similarity", LAB)
    hand_in(qbn, "s3", notebook(100))
    assert "The same compiled code (3)" in qbn.labkit("similarity", LAB)


def test_an_upgrade_changes_no_mark_until_it_is_accepted(qbn, monkeypatch):
    marked(qbn, s1=notebook(100), s2=notebook(70))
    old = terms.course_terms(qbn.root, LAB, LAB)

    def stricter(self, jobs, mark=grade.Workers.mark):
        for job, _ in jobs:
            result = next(mark(self, [(replace(job, terms=old), None)])).marked
            report = replace(result.report, score=min(result.report.score, 80))
            yield grade.JobResult(job.key, replace(result, report=report))

    monkeypatch.setattr(grade, "course_terms", lambda *_: replace(old, code="new"))
    monkeypatch.setattr(grade.Workers, "mark", stricter)
    assert re.search(r"Not changed yet.*\(1\)\s+s1: 100 -> 80", qbn.labkit("grade"))
    assert scores(qbn) == {"s1": 100, "s2": 70, "s3": 0}
    assert "s1: 100 -> 80" in follow(qbn, qbn.labkit("status"), "grade")
    assert scores(qbn)["s1"] == 80 and "--accept" not in qbn.labkit("status")
    with pytest.raises(CourseError, match="has other code than the course's"):  # as on a cluster's worker
        replace(old, code="new").examine([])


def test_moodle_is_told_the_maximum_or_given_scores_that_fit(qbn):
    marked(qbn, s1=notebook(100, "Words."))
    formgrader(qbn, "s1", 5)
    rows, said = export(qbn, "--format", "moodle")
    assert rows[0][LAB] == "105.0" and "set the maximum of qbn to 105" in said
    rows, said = export(qbn, "--format", "moodle", "--out-of", 100)
    assert rows[0][LAB] == "100.0" and "maximum" not in said


@pytest.mark.parametrize("full", ["files", "gradebook"])
def test_a_full_disk_gives_one_message_and_changes_nothing(qbn, monkeypatch, full):
    def contents():
        return {path: path.read_bytes() for path in qbn.root.rglob("*") if path.is_file()}

    def no_space(path, data, write=Path.write_bytes):
        if path.parent.name == "reports":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, data)

    def no_room(self, cursor, statement, *rest):
        if statement.startswith("INSERT"):
            raise sqlite3.OperationalError("database or disk is full")
        cursor.execute(statement, rest[0])

    before = contents()
    if full == "files":
        monkeypatch.setattr(Path, "write_bytes", no_space)
    else:
        monkeypatch.setattr("sqlalchemy.engine.default.DefaultDialect.do_execute", no_room)
    with pytest.raises(CourseError, match=r"disk is full\. Free some space"):
        qbn.labkit("override", LAB, "s1", 50, "--reason", "Oral exam")
    assert contents() == before


def test_pictures_and_formulas_are_shown_and_nothing_else_is_markup(qbn, page):
    words = r"It is $\frac{a}{b}$, not $5 or `$x$`. ![me](attachment:a%20b.png) <script>document.title='x'</script>"
    marked(qbn, s1=with_picture(notebook(100), lambda _: words))
    page.goto(qbn.path("feedback", "s1", LAB, ".html").as_uri())
    assert page.locator("#written pre mfrac").count() == 1
    assert page.locator("#written pre img").evaluate("picture => picture.naturalWidth") == 1
    assert "not $5 or `$x$`" in page.inner_text("#written") and "<script>" in page.inner_text("#written")


@pytest.mark.parametrize(
    "text",
    [
        r"$\text{<img src=x onerror=alert(1)>}$",
        r"$\href{javascript:alert(1)}{x}$ $\style{position:fixed}{x}$ $\class{a}{b}$",
        "$$\\text{&lt;img onerror=1&gt;}\n\n# x$$",
        "$" + "{" * 1500 + "$",
        '![](attachment:svg) ![" onerror="x](attachment:quote)',
    ],
)
def test_a_formula_or_a_picture_cannot_carry_markup(text):
    pictures = {"svg": {"image/svg+xml": PIXEL}, "quote": {"image/png": '" onerror="x'}}
    tags = re.findall(r"<[^>]*>", prose.as_html(text, pictures).removeprefix(prose.OPENING).removesuffix(prose.CLOSING))
    assert all(re.fullmatch(r'</?m\w+( (display|stretchy|mathvariant)="\w+")*>', tag) for tag in tags)


def test_a_picture_in_the_model_answer_is_not_released(qbn):
    source = qbn.root / "source/qbn/qbn.ipynb"
    inside = "END SOLUTION"
    text = with_picture(
        source.read_text("utf-8"), lambda old: re.sub(f"(.*{inside})", r"![](attachment:a%20b.png)\n\1", old)
    )
    source.write_text(text, encoding="utf-8")
    qbn.labkit("release", LAB)
    assert PIXEL in text and PIXEL not in (qbn.root / "release/qbn/qbn.ipynb").read_text("utf-8")


@pytest.mark.skipif(os.name != "posix", reason="nbgrader's exchange does not work on Windows")
def test_formgrader_hands_back_a_renamed_notebooks_page_beside_work_from_a_zip(qbn, tmp_path):
    (tmp_path / "exchange").mkdir()
    course = qbn.open()
    sent = {"qbn.ipynb": notebook(100).encode(), "timestamp.txt": q.EARLY.encode(), "submission_secret.txt": b"abc"}
    renamed = replace(q.files("", "s1+qbn+x/my qbn.ipynb"), files=sent)
    Attempts(course, course.lab(LAB), "s1").add(renamed, "x", group=["s1", "s3"])
    q.add(qbn, "s2", notebook(70))
    qbn.labkit("grade")
    selection = course.selection(assignment_id=LAB)
    ExchangeFactory().ReleaseFeedback(coursedir=selection, root=str(tmp_path / "exchange")).start()
    fetched = tmp_path / "exchange/labkit/feedback" / f"{notebook_hash(secret='abc', notebook_id='my qbn')}.html"
    assert {path.read_text("utf-8") for path in [fetched, *fetched.parent.iterdir()]} == {qbn.feedback("s1", LAB)}


@pytest.mark.slow
def test_watching_takes_in_a_lab_that_is_released_later(qbn, monkeypatch):
    def release_a_resit():
        shutil.copytree(qbn.root / "source/qbn", qbn.root / "source/resit")
        (qbn.root / "source/resit/qbn.ipynb").rename(qbn.root / "source/resit/resit.ipynb")
        qbn.labkit("release", "resit")
        qbn.submit("s1", notebook(100).encode(), "resit")

    def stop():
        raise SystemExit(130)

    steps = iter([release_a_resit, stop])
    monkeypatch.setattr(grade_command, "time", type("Clock", (), {"sleep": lambda _: next(steps)()}))
    qbn.labkit("grade", "--watch", status=130)
    assert qbn.auto_score("s1", assignment="resit") == 100
    assert json.loads((qbn.root / "attempts/s1/resit/1/attempt.json").read_text())["batch"] == "submitted/"


@pytest.mark.slow
def test_nbgraders_own_commands_give_marks_that_the_ledger_knows(qbn):
    marked(qbn, s1=notebook(70, "Words."))
    formgrader(qbn, "s1", 4)
    beside = qbn.submit("s1", notebook(100, "Other words.").encode(), LAB).parent
    (beside / "notes.txt").write_text("A stray file.")
    if os.name == "posix":
        (beside / "link.html").symlink_to(qbn.root / "secret-seed.txt")
    qbn.nbgrader("autograde", LAB, "--force")
    qbn.nbgrader("generate_feedback", LAB, "--force")
    theirs = qbn.feedback("s1", LAB)
    assert q.feedback_score(qbn, "s1") == scores(qbn)["s1"] == 100  # The 4 points were for the earlier words.
    qbn.path("feedback", "s1", LAB, ".html").unlink()
    assert "has changed since you gave it 4" in qbn.labkit("status") and qbn.feedback("s1", LAB) == theirs
