"""A released notebook carries the terms that it is marked on."""

import json

import nbformat
import pytest
from typer.testing import CliRunner

from labkit import LabkitError, labs, marking
from labkit.cli import app
from labkit.compiler.cells import Cell
from labkit.course import lessons
from labkit.marking.carried import CarriedTerms, carried_by
from labkit.marking.rubric import load_rubric


def test_the_terms_come_back_whatever_the_rubric_holds():
    text = 'hint = """a)\n\\\\ \'\'\' ) labkit.marked_on(智能"""\n'
    terms = CarriedTerms(rubric="strict.toml", edition="full", model="x", variant="a1", rubric_text=text)
    assert carried_by("qbn", [Cell("x = 1", ""), Cell(terms.cell_text("qbn") + "\nprint(1)", "")]) == terms
    assert carried_by("lenet", [Cell(terms.cell_text("qbn"), "")]) == CarriedTerms()


def test_a_broken_call_is_named():
    with pytest.raises(LabkitError, match="cell 2 was changed"):
        carried_by("qbn", [Cell("labkit.marked_on('qbn', rubrik='x')", "cell 2")])


def test_a_shipped_notebook_uses_strict_unless_told_otherwise():
    path = lessons.released_path("sbc-mlu")
    assert marking.check("sbc-mlu", path).rubric == "strict"
    assert marking.check("sbc-mlu", path, rubric="textbook").rubric == "textbook"
    for words, rubric in (([], "strict"), (["--rubric", "textbook"], "textbook")):
        said = CliRunner().invoke(app, ["check", "sbc-mlu", str(path), "--json", *words])
        assert json.loads(said.stdout)["rubric"] == rubric


def test_a_courses_own_rubric_gives_the_mark_and_is_named(tmp_path, ladder_text):
    text = load_rubric(labs.find("qbn"), "strict").text.replace("at_most = 50_000", "at_most = 5")
    notebook = lessons.carrying(nbformat.read(lessons.released_path("qbn"), 4), CarriedTerms(rubric_text=text))
    notebook.cells.append(nbformat.v4.new_code_cell(ladder_text("qbn", 100)))
    nbformat.write(notebook, tmp_path / "qbn.ipynb")
    assert marking.check("qbn", tmp_path / "qbn.ipynb").marks == {"notebook's": 85, "strict": 100}
