"""Every lesson runs in a real kernel: the master with its answers, and the released notebook untouched."""

import ast
import re
import tomllib
from itertools import pairwise

import nbformat
import pytest
from nbclient import NotebookClient

import labkit
from labkit.course import lessons
from labkit.course.cells import MARK_CELL, grade_id, is_answer
from labkit.course.examiner import REPORT_TYPE
from labkit.paths import course_files

NAMES = lessons.lesson_names()
GRADED = [name for name in NAMES if MARK_CELL in lessons.master_path(name).read_text(encoding="utf-8")]
LARGEST_SAVED_BYTES = 6_000_000


def master(name):
    return lessons.source_notebook(lessons.master_path(name))


def executed(notebook, folder):
    """The notebook after a run from top to bottom, which must be quiet and leave no file behind."""
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": str(folder)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    complaints = [output.text for output in outputs if output.get("name") == "stderr"]
    assert [text for text in complaints if not re.fullmatch(r"(Compiling the simulator.*\n)+", text)] == []
    assert list(folder.iterdir()) == []
    assert len(nbformat.writes(notebook)) < LARGEST_SAVED_BYTES
    return notebook


def self_checks(notebook):
    """What each check said that comes straight after an answer."""
    return [
        cell.outputs[-1].data["text/plain"]
        for answer, cell in pairwise(cell for cell in notebook.cells if cell.cell_type == "code")
        if is_answer(answer) and re.fullmatch(r"practice\.check\(.*\)", cell.source)
    ]


def quick_only(*quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in NAMES]


def reports(notebook):
    outputs = [output for cell in notebook.cells if grade_id(cell) == MARK_CELL for output in cell.outputs]
    return [output.data[REPORT_TYPE] for output in outputs if REPORT_TYPE in output.get("data", {})]


@pytest.mark.parametrize("name", quick_only("intro-mlu", "intro-simt", "sbc-mlu", "qbn"))
def test_the_master_passes_its_checks_and_gets_full_marks(name, tmp_path):
    notebook = executed(master(name), tmp_path)
    assert [said for said in self_checks(notebook) if not said.startswith("passed")] == []
    assert [set(report["marks"].values()) for report in reports(notebook)] == ([{100}] if name in GRADED else [])


@pytest.mark.parametrize("name", GRADED)
def test_the_released_notebook_gets_0_kindly(name):
    report = labkit.check(name, lessons.released_path(name))
    assert report.score == 0
    assert "nothing to mark yet" in report.summary


@pytest.mark.parametrize("name", quick_only("intro-mlu", "qbn"))
def test_the_untouched_notebook_runs_to_its_end_and_gets_0_kindly(name, tmp_path):
    notebook = executed(nbformat.read(lessons.released_path(name), as_version=4), tmp_path)
    assert [said for said in self_checks(notebook) if said.startswith("passed")] == []
    marked = [(report["score"], "nothing to mark yet" in report["summary"]) for report in reports(notebook)]
    assert marked == ([(0, True)] if name in GRADED else [])


def bound_names(source):
    """The global names that this code binds."""
    names, waiting = set(), list(ast.parse(lessons.without_magics(source)).body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.comprehension | ast.Lambda):
            waiting += ast.iter_child_nodes(node)
    return names


@pytest.mark.parametrize("name", GRADED)
def test_no_demonstration_binds_a_name_of_an_answer(name):
    cells = [cell for cell in master(name).cells if cell.cell_type == "code"]
    ladder = [path.read_text(encoding="utf-8") for path in (course_files("solutions") / "ladder" / name).glob("*.py")]
    answers = set().union(*map(bound_names, [*ladder, *(cell.source for cell in cells if is_answer(cell))]))
    shown = set().union(*(bound_names(cell.source) for cell in cells if not is_answer(cell)))
    assert answers and answers & shown == set()


@pytest.mark.parametrize("name", NAMES)
def test_links_to_other_lessons_lead_somewhere(name):
    text = "\n".join(cell.source for cell in master(name).cells if cell.cell_type == "markdown")
    folder = lessons.released_path(name).parent
    assert [link for link in re.findall(r"\]\((\.\./[^)#]+)", text) if not (folder / link).exists()] == []


def test_the_east_lesson_quotes_the_strict_rubrics_limits():
    rubric = tomllib.loads((course_files("grading") / "rubrics/sbc-mlu/strict.toml").read_text(encoding="utf-8"))
    limits = {points: tier.get("kernel_cycles", {}).get("times_reference") for points, tier in rubric["tiers"].items()}
    text = lessons.master_path("sbc-mlu").read_text(encoding="utf-8")
    quoted = {points: float(limit) for points, limit in re.findall(r"\| (\d+) \|.*at most ([\d.]+) times", text)}
    assert quoted == {points: limit for points, limit in limits.items() if limit}
