"""What an instructor may do to a course: add ordinary work, change the settings, and make mistakes."""

import getpass
import json
import os
from contextlib import contextmanager

import nbformat
import pytest
from nbformat import v4
from nbgrader import preprocessors
from traitlets.config import Config

from labkit import marking
from labkit.course.cells import KERNELSPEC
from labkit.course.config import configure
from labkit.course.examiner import SUBMISSION_VARIABLE, Examiner, marked_in
from labkit.course.grading.execute import ExecuteTests
from labkit.course.sample_class import SampleSubmission
from labkit.course.settings import read_seed
from labkit.errors import LabkitError
from labkit.paths import course_files


def notebook(ladder=None):
    return SampleSubmission("", "sbc-mlu", "", ladder).notebook()


def nbgrader_cell(source, name, **flags):
    fields = {"grade_id": name, "grade": False, "solution": False, "locked": False, "schema_version": 3, **flags}
    return v4.new_code_cell(source, metadata={"nbgrader": fields})


@contextmanager
def edited(path, old, new):
    original = path.read_text(encoding="utf-8")
    assert old in original
    path.write_text(original.replace(old, new), encoding="utf-8")
    try:
        yield
    finally:
        path.write_text(original, encoding="utf-8")


def with_source_edited(course, assignment, old, new):
    """Release the lab again under another name, with a change to its source."""
    source = (course.root / "source/sbc-mlu/sbc-mlu.ipynb").read_text(encoding="utf-8")
    assert old in source
    (course.root / "source" / assignment).mkdir()
    (course.root / "source" / assignment / f"{assignment}.ipynb").write_text(source.replace(old, new), encoding="utf-8")
    course.nbgrader("generate_assignment", assignment)


@pytest.mark.slow
def test_an_ordinary_assignment_works_as_it_would_without_labkit(course):
    cells = [
        nbgrader_cell(
            "def square(x):\n    ### BEGIN SOLUTION\n    return x * x\n    ### END SOLUTION", "a", solution=True
        ),
        nbgrader_cell("assert square(3) == 9", "test", grade=True, points=2),
    ]
    (course.root / "source/ps1").mkdir()
    nbformat.write(
        v4.new_notebook(cells=cells, metadata={"kernelspec": KERNELSPEC}), course.root / "source/ps1/ps1.ipynb"
    )
    course.nbgrader("generate_assignment", "ps1")
    answer = nbformat.read(course.root / "release/ps1/ps1.ipynb", as_version=4)
    assert "raise NotImplementedError()" in answer.cells[0].source

    answer.cells[0].source = "from helper import square"
    (course.submit("student01", answer, "ps1").parent / "helper.py").write_text("def square(x): return x * x")
    course.nbgrader("autograde", "ps1")
    course.nbgrader("generate_feedback", "ps1")
    assert course.auto_score("student01", "test", "ps1") == 2
    assert "ps1 is an ordinary assignment, which runs students' code" in course.labkit("grade")
    assert "ps1 (Score: 2.0 / 2.0)" in course.feedback("student01", "ps1")


@pytest.mark.slow
def test_the_courses_seed_and_rubric_are_used_and_stderr_costs_nothing(course):
    spy = (
        "import sys, labkit.marking as m; print('a warning', file=sys.stderr); real = m.examine; "
        "m.examine = lambda *a, **k: (print(k['seed'], k['edition']), real(*a, **k))[1]; examiner.use_hidden_cases()"
    )
    with_source_edited(course, "week3", "examiner.use_hidden_cases()", json.dumps(spy)[1:-1])
    answer = notebook(90)
    answer.cells.append(v4.new_code_cell("GRAPH_EDIT = {}"))
    course.submit("student01", answer, "week3")
    with edited(course.root / "labkit.toml", "# [assignments.sbc-mlu]\n# rubric", "[assignments.week3]\nrubric"):
        course.nbgrader("autograde", "week3")
    marked = nbformat.read(course.path("autograded", "student01", "week3"), as_version=4)
    assert course.auto_score("student01", assignment="week3") == 60
    assert marked_in(marked).report.rubric == "strict"
    assert marked.cells[0].outputs[0].text == f"{read_seed(course.root)} builtin\n"


@pytest.mark.slow
def test_a_test_cell_with_no_value_is_not_taken_for_full_marks(course):
    with_source_edited(course, "week4", "examiner.mark()", "points = examiner.mark()")
    course.submit("student01", notebook(), "week4")
    assert "must end with examiner.mark()" in course.nbgrader("autograde", "week4", succeeds=False)
    assert course.auto_score("student01", assignment="week4") is None


@pytest.mark.slow
def test_running_out_of_time_is_reported_and_is_not_a_zero(course):
    with_source_edited(course, "week5", "examiner.use_hidden_cases()", "import time; time.sleep(600)")
    course.submit("student01", notebook(), "week5")
    with edited(course.root / "labkit.toml", "time_limit_seconds = 1800", "time_limit_seconds = 1"):
        assert "marking took over 1 s" in course.nbgrader("autograde", "week5", succeeds=False)
    assert course.auto_score("student01", assignment="week5") is None


@pytest.mark.slow
def test_an_unknown_rubric_is_reported_and_is_not_a_zero(course):
    course.submit("student02", notebook())
    with edited(course.root / "labkit.toml", 'rubric = "textbook"', 'rubric = "stirct"'):
        assert "There is no rubric stirct" in course.nbgrader(
            "autograde", "sbc-mlu", "--student=student02", succeeds=False
        )
    assert course.auto_score("student02") is None


def test_with_a_broken_config_nbgrader_stops_before_any_python_of_a_student(course, tmp_path):
    answer = notebook()
    answer.cells.insert(0, v4.new_code_cell(f"open({str(tmp_path / 'ran')!r}, 'w')"))
    course.submit("student03", answer)
    with edited(course.root / "nbgrader_config.py", "configure(c)", "configure(c"):
        said = course.nbgrader("autograde", "sbc-mlu", "--student=student03", succeeds=False)
    assert "labkit-needs-its-nbgrader-config" in said
    assert not (tmp_path / "ran").exists()


def test_a_test_cell_refuses_to_mark_under_nbgraders_own_executor(monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    monkeypatch.delenv(SUBMISSION_VARIABLE, raising=False)
    with pytest.raises(LabkitError, match="without labkit's preprocessors"):
        Examiner(marking.assignments()[0]).use_hidden_cases()


@pytest.mark.parametrize(("stage", "shown"), [("validate", True), ("", False)])
def test_validate_is_told_why_the_mark_is_short(monkeypatch, capsys, stage, shown):
    report = marking.check("energy", course_files("solutions") / "ladder/energy/65.py")
    monkeypatch.setattr("labkit.marking.check", lambda name: report)
    monkeypatch.setenv("NBGRADER_EXECUTION", stage)
    assert Examiner("energy").mark() == 65
    assert ("The smallest memory plan" in capsys.readouterr().err) == shown


def test_an_instructors_own_preprocessors_are_kept():
    config = Config()
    config.Autograde.autograde_preprocessors = ["nbgrader.preprocessors.Execute", preprocessors.SaveAutoGrades]
    config.Autograde.sanitize_preprocessors.append(preprocessors.LimitOutput)
    configure(config)
    assert config.Autograde.autograde_preprocessors == [ExecuteTests, preprocessors.SaveAutoGrades]
    assert config.Autograde.sanitize_preprocessors[-2:] == [preprocessors.CheckCellMetadata, preprocessors.LimitOutput]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="nbgrader's exchange does not work on Windows")
def test_a_late_submission_through_the_exchange_keeps_its_penalty_and_a_mark_given_by_hand(course, tmp_path):
    with_source_edited(course, "week6", "Examiner", "Examiner")
    (tmp_path / "exchange").mkdir()
    settings = (
        f"c.Exchange.root = {str(tmp_path / 'exchange')!r}\n"
        f"c.Exchange.cache = {str(tmp_path / 'cache')!r}\n"
        "c.LateSubmissionPlugin.penalty_method = 'zero'\n"
    )
    answer = notebook(90)
    answer.cells.append(v4.new_code_cell("GRAPH_EDIT = {}"))
    student = getpass.getuser()
    with edited(course.root / "nbgrader_config.py", "# Keep these", f"{settings}# Keep these"):
        course.nbgrader("db", "assignment", "add", "week6", "--duedate=2000-01-01 00:00:00 UTC")
        course.nbgrader("release_assignment", "week6")
        course.nbgrader("fetch_assignment", "week6")
        nbformat.write(answer, course.root / "week6/week6.ipynb")
        for command in ("submit", "collect", "autograde"):
            course.nbgrader(command, "week6")
        with course.gradebook() as gradebook:
            assert gradebook.find_submission("week6", student).late_submission_penalty == 60
            gradebook.find_grade("labkit-mark", "week6", "week6", student).manual_score = 65
            gradebook.db.commit()
        course.nbgrader("autograde", "week6", "--force")
        for command in ("generate_feedback", "release_feedback", "fetch_feedback"):
            course.nbgrader(command, "week6")
    page = next((course.root / "week6/feedback").rglob("week6.html")).read_text(encoding="utf-8")
    assert "65 / 100</b>, set by your instructor" in page
    assert "Late penalty: 65." in page
