"""The generator of labs/."""

import textwrap

import nbformat
import pytest

from labkit import marking
from labkit.course import lessons
from labkit.course.cells import MARK_CELL, grade_id, is_answer, is_prose_answer, is_test
from labkit.paths import course_files

ANSWER = '# %% nbgrader={"grade_id": "answer", "solution": true}\n'


def release(tmp_path, text, encoding="utf-8"):
    master = tmp_path / "lesson.py"
    master.write_bytes(text.encode(encoding))
    return lessons.released_notebook(lessons.source_notebook(master))


@pytest.mark.parametrize("name", lessons.lesson_names())
def test_released_lab_is_in_step_with_its_master(name):
    committed = lessons.released_path(name).read_text(encoding="utf-8")
    assert committed == lessons.released_text(name), "Run: python -m labkit.course.lessons"


def test_every_lab_has_a_master():
    assert sorted(path.stem for path in course_files("labs").glob("*/*.ipynb")) == lessons.lesson_names()


@pytest.mark.parametrize("name", lessons.lesson_names())
def test_released_lab_holds_no_solution_or_hidden_test(name):
    text = lessons.released_text(name)
    for giveaway in ("BEGIN SOLUTION", "END SOLUTION", "HIDDEN TESTS", "use_hidden_cases", "NotImplementedError"):
        assert giveaway not in text


@pytest.mark.parametrize("name", marking.assignments())
def test_the_mark_is_100_points_and_comes_after_every_code_answer(name):
    cells = lessons.source_notebook(lessons.master_path(name)).cells
    assert [(grade_id(cell), cell.metadata.nbgrader.points) for cell in cells if is_test(cell)] == [(MARK_CELL, 100)]
    after = cells[[grade_id(cell) for cell in cells].index(MARK_CELL) :]
    assert all(is_prose_answer(cell) for cell in after if is_answer(cell))


def test_committed_lab_is_what_generate_assignment_releases(course):
    released = nbformat.read(course.root / "release/sbc-mlu/sbc-mlu.ipynb", as_version=4)
    committed = nbformat.read(lessons.released_path("sbc-mlu"), as_version=4)
    for notebook in (released, committed):  # Each carries the terms of its own course.
        notebook.cells.remove(next(cell for cell in notebook.cells if cell.id == lessons.TERMS_CELL))
    assert released == committed
    assert [path.name for path in (course.root / "release").rglob("*") if path.is_file()] == ["sbc-mlu.ipynb"]


@pytest.mark.parametrize(
    ("before", "indent", "solution", "after", "stub_is_a_statement"),
    [
        ("def f():", 4, "return 1", "", True),
        ("%%time\nfor i in (1, 2):", 4, "x = i", "y = 2", True),
        ("x = 1", 0, "y = 2", "", True),
        ("X = {", 4, '"a": 1,', "}", False),
        ("X = [", 4, "1,", "]", False),
        ('X = """', 0, "[config]", '"""', False),
    ],
)
def test_a_stub_is_valid_code_that_does_nothing(tmp_path, before, indent, solution, after, stub_is_a_statement):
    region = textwrap.indent(f"### BEGIN SOLUTION\n{solution}\n### END SOLUTION", " " * indent)
    master = f"{ANSWER}{before.replace('%%', '# %%')}\n{region}\n{after}\n"
    stub = textwrap.indent("# YOUR CODE HERE" + "\npass" * stub_is_a_statement, " " * indent)
    assert release(tmp_path, master).cells[0].source == f"{before}\n{stub}\n{after}".rstrip()


def test_a_region_that_leaves_broken_code_is_refused(tmp_path):
    master = f"{ANSWER}### BEGIN SOLUTION\nif True:\n### END SOLUTION\n    x = 1\n"
    with pytest.raises(lessons.LessonError, match="not valid Python"):
        release(tmp_path, master)


def test_a_copied_master_must_name_its_own_lab(tmp_path):
    with pytest.raises(lessons.LessonError, match="would mark it as qbn"):
        release(tmp_path, lessons.master_path("qbn").read_text(encoding="utf-8"))


def test_mistyped_metadata_is_refused_and_does_not_release_a_written_answer(tmp_path):
    master = '# %% [markdown] nbgrader={"grade_id": "why", "solution": true, "grade": true\n# The model answer.\n'
    with pytest.raises(lessons.LessonError, match="cell 1"):
        release(tmp_path, master)


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("gbk", "\r\n")])
def test_a_master_may_be_saved_in_any_usual_way(tmp_path, encoding, line_end):
    master = f"# %% [markdown]\n# 智能计算系统\n\n{ANSWER}x = 1\n"
    assert release(tmp_path, master.replace("\n", line_end), encoding) == release(tmp_path, master)
