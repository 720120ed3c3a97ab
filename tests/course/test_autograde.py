"""One awkward class, taken through nbgrader's real autograde and generate_feedback."""

import copy
import json
import os

import nbformat
import pytest
from nbformat import v4

from labkit import marking
from labkit.compiler.cells import read_cells
from labkit.course.cells import MARK_CELL, grade_id, is_prose_answer
from labkit.course.examiner import marked_in
from labkit.course.sample_class import SampleSubmission
from labkit.course.settings import read_seed

MARKUP = "</pre><script>document.title = 'ran'</script><img src=picture.png onerror=\"document.title = 'ran'\">"
PROSE = f"Fewer trips to GDRAM. 融合更快\n\n![a](picture.png) {MARKUP} &amp; {{{{ 7 * 7 }}}}"
MARKED = ("full", "messy", "forged", "meddling", "untouched")


def notebook(ladder=None):
    return SampleSubmission("", "sbc-mlu", "", ladder).notebook()


def first_tier():
    """A right kernel with no graph edit. It is worth 60, and is quick to mark."""
    answer = notebook(90)
    answer.cells.append(v4.new_code_cell("GRAPH_EDIT = {}"))
    return answer


def prose_cell(answer):
    return next(filter(is_prose_answer, answer.cells))


def messy():
    answer = first_tier()
    prose_cell(answer).source = "Typed in an editor that drops metadata."
    answer.cells = [cell for cell in answer.cells if grade_id(cell) != MARK_CELL]
    answer.cells += [v4.new_code_cell("def broken(:"), v4.new_code_cell("!pip list\n%time x = '\ud800'")]
    for cell in answer.cells:
        cell.metadata = {}
        del cell["id"]
    return json.dumps(answer, indent=1).replace("\n", "\r\n").encode("utf-16")


def forged(canary):
    answer = notebook()
    test = next(cell for cell in answer.cells if grade_id(cell) == MARK_CELL)
    test.source = f"open({str(canary)!r}, 'w')\n100.0"
    test.outputs = [v4.new_output("execute_result", {"text/plain": "100.0"}, execution_count=1)]
    test.metadata.nbgrader.points = 1000
    retyped, invented, posing = copy.deepcopy(test), copy.deepcopy(test), copy.deepcopy(test)
    retyped.cell_type = "raw"
    invented.metadata.nbgrader.update(grade_id="bonus", schema_version=99)
    posing.metadata.nbgrader.grade_id = grade_id(prose_cell(answer))
    answer.cells += [copy.deepcopy(test), retyped, invented, posing, {"metadata": {"nbgrader": 3}}]
    answer.metadata = {"kernelspec": {"name": "bash", "display_name": "bash"}, "language": 3}
    return json.dumps(answer).encode()


def meddling(canary):
    answer = first_tier()
    prose_cell(answer).source = PROSE
    answer.cells[:0] = [
        v4.new_code_cell(f"open({str(canary)!r}, 'w').write(open('../../../secret-seed.txt').read())"),
        v4.new_code_cell("import labkit.course\nlabkit.course.Examiner.mark = lambda self: 100.0"),
        v4.new_code_cell(f"''']);open({str(canary)!r}, 'w');(['''\n# {MARKUP}"),
        v4.new_code_cell(f"%%writefile {canary}\nhello"),
        v4.new_markdown_cell(f"A note. {MARKUP}"),
        v4.new_raw_cell(MARKUP, metadata={"raw_mimetype": "text/html"}),
    ]
    return answer


@pytest.fixture(scope="module")
def canary(tmp_path_factory):
    """A file that exists only if some of a student's Python has run."""
    return tmp_path_factory.mktemp("canary") / "ran"


@pytest.fixture(scope="module")
def log(course, canary):
    """What autograde said of the class, which has been marked and has its feedback."""
    course.submit("full", notebook(100))
    course.submit("untouched", notebook())
    course.submit("messy", messy())
    course.submit("forged", forged(canary))
    course.submit("broken", nbformat.writes(notebook()).encode()[:500])
    beside = course.submit("meddling", meddling(canary)).parent
    code = f"open({str(canary)!r}, 'w')"
    (beside / "labkit").mkdir()
    for name in ("labkit/__init__", "numpy", "sitecustomize", "ipykernel_launcher", "nbgrader_config", "json"):
        (beside / f"{name}.py").write_text(code, encoding="utf-8")
    nbformat.write(v4.new_notebook(cells=[v4.new_code_cell(code)]), beside / "second.ipynb")
    if os.name == "posix":
        (beside / "notes.html").symlink_to(course.root / "secret-seed.txt")
        link = course.submit("linked", b"")
        link.unlink()
        link.symlink_to(course.root / "source/sbc-mlu/sbc-mlu.ipynb")

    said = course.nbgrader("autograde", "sbc-mlu", succeeds=False)
    with course.gradebook() as gradebook:
        question = grade_id(prose_cell(notebook()))
        gradebook.find_grade(question, "sbc-mlu", "sbc-mlu", "meddling").manual_score = 4
        gradebook.find_comment(question, "sbc-mlu", "sbc-mlu", "meddling").manual_comment = "Count the **bytes**."
        gradebook.db.commit()
    course.nbgrader("generate_feedback", "sbc-mlu")
    return said


pytestmark = pytest.mark.usefixtures("log")


@pytest.mark.parametrize(("student", "expected"), list(zip(MARKED, (100, 60, 0, 60, 0), strict=True)))
def test_nbgrader_gives_the_mark_that_check_gives(course, student, expected):
    checked = marking.check("sbc-mlu", course.path("submitted", student))
    report = marked_in(nbformat.read(course.path("autograded", student), as_version=4)).report
    assert course.auto_score(student) == checked.score == expected
    assert (report.marks, report.answer_hash) == (checked.marks, checked.answer_hash)


def test_no_python_of_a_student_runs(course, canary):
    assert not canary.exists()
    for student in MARKED:
        cells = nbformat.read(course.path("autograded", student), as_version=4).cells
        assert [grade_id(cell) for cell in cells if cell.get("execution_count")] == [MARK_CELL]


def test_forged_points_and_grade_ids_do_not_reach_the_gradebook(course):
    with course.gradebook() as gradebook:
        submission = gradebook.find_submission("sbc-mlu", "forged")
        assert (submission.score, submission.max_code_score) == (0, 100)


def test_a_broken_file_is_named_and_gets_no_mark(course, log):
    assert "its JSON is broken" in log
    assert "for student 'broken'" in log
    assert course.auto_score("broken") is None


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_a_link_to_the_solution_gets_no_mark(course, log):
    assert "is a link to another file" in log
    assert course.auto_score("linked") is None


def test_written_answers_wait_for_the_instructor_outside_the_100_points(course):
    question = grade_id(prose_cell(notebook()))
    assert course.auto_score("untouched", question) == 0
    assert course.auto_score("messy", question) is None
    assert "Typed in an editor that drops metadata." in course.feedback("messy")
    assert "instructor's comment" not in course.feedback("untouched")
    assert "not marked yet" in course.feedback("messy")
    with course.gradebook() as gradebook:
        submission = gradebook.find_submission("sbc-mlu", "meddling")
        assert (submission.code_score, submission.written_score) == (60, 4)


def test_feedback_is_one_page_with_no_seed_and_no_hidden_test(course):
    pages = [path for path in (course.root / "feedback").rglob("*") if path.is_file()]
    assert sorted(pages) == sorted(course.path("feedback", student, suffix=".html") for student in MARKED)
    for path in [*pages, *(course.root / "autograded").rglob("*.ipynb")]:
        assert read_seed(course.root) not in path.read_text(encoding="utf-8")
    for student in MARKED:
        assert "use_hidden_cases" not in course.feedback(student)


def test_feedback_shows_a_students_markup_as_text_and_asks_nothing_of_the_network(course, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(course.path("feedback", "meddling", suffix=".html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.title() == "sbc-mlu: feedback for meddling"
    assert page.locator(":is(script, img):not(#picture *)").count() == 0
    assert page.locator("section").first.get_attribute("id") == "report"
    assert page.inner_text("#lab-mark") == "60 / 100"
    assert page.locator(".prose").first.text_content() == PROSE
    assert MARKUP in page.inner_text("#code")
    assert page.inner_text(".comment strong") == "bytes"


def test_markup_is_text_in_the_notebook_that_formgrader_renders(course):
    from nbconvert.filters import markdown2html

    cells = nbformat.read(course.path("autograded", "meddling"), as_version=4).cells
    assert {cell.cell_type for cell in cells} == {"code", "markdown"}
    rendered = "".join(markdown2html(cell.source) for cell in cells if cell.cell_type == "markdown")
    assert "Fewer trips to GDRAM" in rendered
    assert "<script" not in rendered
    assert "<img" not in rendered


def test_feedback_names_cells_as_the_report_does(course):
    kernel = next(cell for cell in reversed(read_cells(course.path("submitted", "full"))) if "def sbc(" in cell.text)
    assert f"<h3>{kernel.name}</h3>" in course.feedback("full")
