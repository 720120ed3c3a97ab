"""The similarity report."""

import ast
import re

import pytest

from labkit import labs
from labkit.compiler.cells import Cell
from labkit.course.folder import available_labs
from labkit.course.reports.similarity import compare, compiled
from labkit.marking import read_answer
from labkit.marking.reading import ANSWER_NAMES
from labkit.marking.rubric import load_rubric
from labkit.paths import course_files

SUBTRACT = "bang.cycle_sub(tile, tile, means, TILE, MASK)"
HELPER = f"@bang.func\ndef work(tile, means):\n    {SUBTRACT}\n"


def ladder(points):
    return (course_files("solutions") / f"ladder/sbc-mlu/{points}.py").read_text(encoding="utf-8")


def program(text, name="student"):
    return compiled("sbc-mlu", "mlu270", name, [Cell(text, "answer.py")])


def renamed(text):
    text = re.sub(r"#.*", "# My own words. <b>", text)
    return re.sub(r"\b(tiles?|means|start|turn|first|other|i|TILE|MASK|IMAGE|batch_num)\b", r"my_\1", text)


@pytest.mark.parametrize(
    "disguise",
    [
        renamed,
        lambda text: text.replace("means, TILE, MASK", "means, 161280, 3 * 64"),
        lambda text: text.replace(SUBTRACT, "work(tile, means)") + HELPER,
        lambda text: text.replace(SUBTRACT, f"unused = start * 7 + 1\n        {SUBTRACT}"),
        lambda text: text.replace("bang.taskId * TILE", "TILE * bang.taskId"),
    ],
    ids=["names and comments", "constants", "helper", "dead code", "operands swapped"],
)
def test_a_disguise_makes_no_difference(disguise):
    assert disguise(ladder(90)) != ladder(90)
    assert program(disguise(ladder(90))).features.keys() == program(ladder(90)).features.keys()


@pytest.mark.parametrize("lab", available_labs())
def test_renaming_every_variable_makes_no_difference_in_any_lab(lab):
    path = course_files("solutions") / f"ladder/{lab}/100.py"
    text, beside = path.read_text(encoding="utf-8"), read_answer(lab, path)[1:]
    tree = ast.parse(text)
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    kept = {*ANSWER_NAMES, *(node.arg for node in ast.walk(tree) if isinstance(node, ast.arg))}
    kept |= {exercise.subject for exercise in labs.find(lab).exercises}
    assigned = {node.id for node in nodes if isinstance(node.ctx, ast.Store)} - kept
    for node in nodes:
        node.id += "_x" * (node.id in assigned)
    device = load_rubric(labs.find(lab), "strict").device
    first, second = (
        compiled(lab, device, "", [Cell(each, "answer.py"), *beside]) for each in (text, ast.unparse(tree))
    )
    assert first.features.keys() == second.features.keys()


def test_an_edited_copy_stands_out_from_answers_that_differ():
    edited = (
        renamed(ladder(100))
        .replace("// 32", "// 32 * 1")
        .replace("bang.sync()\n\n    for", "bang.sync()\n    bang.sync()\n    for")
    )
    texts = {str(points): ladder(points) for points in (60, 70, 80, 90, 100)} | {"copy": edited, "blank": ""}
    found = compare({name: program(text, name) for name, text in texts.items()}, [])
    assert (found.pairs[0].first.names, found.pairs[0].second.names) == (["100"], ["copy"])
    assert found.pairs[0].score > 0.9 > 0.4 > found.typical
    assert (found.identical, found.left_out) == ([], ["blank"])


def test_the_report_names_copies_and_published_solutions_and_changes_no_mark(room):
    room.enrol("s1", "s2", "s3")
    room.collect({"s1.py": ladder(80), "s2.py": renamed(ladder(80)), "s3.py": renamed(ladder(100))})
    said = room.labkit("similarity", "sbc-mlu")
    assert "The same compiled code (2): s1, s2" in said and "100%  s3 and ladder/100.py" in said
    page = (room.root / "reports/similarity-sbc-mlu.html").read_text(encoding="utf-8")
    assert "My own words. &lt;b&gt;" in page and 'class="shared"' in page
    assert room.marks() == {}
