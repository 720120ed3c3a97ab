"""What editors and hurried students do to a notebook. None of it may change the mark."""

import base64
import copy
import json
import random
import re

import jupytext
import nbformat
import pytest
from nbconvert import PythonExporter
from nbformat import v4

from labkit import marking
from labkit.compiler.cells import read_cells
from labkit.course.cells import is_answer, is_test
from labkit.course.saved_copy import differing_names
from labkit.loading import load_cells
from labkit.marking.reading import ANSWER_NAMES
from labkit.paths import course_files

PROSE = "Fewer trips to GDRAM, and longer ones."
BROKEN = ["def broken(:", "print('not closed", "for i in range(3)\n    pass", "x = [1, 2"]


def holding(notebook, text):
    """The place of the answer cell that holds this text."""
    return next(i for i, cell in enumerate(notebook.cells) if is_answer(cell) and text in cell.source)


def duplicated(notebook):
    notebook.cells = [copy.deepcopy(cell) for cell in notebook.cells for _ in range(1 + ("nbgrader" in cell.metadata))]


def stubs_left_below(notebook):
    released = nbformat.read(course_files("labs") / "sbc-mlu/sbc-mlu.ipynb", as_version=4)
    notebook.cells += [cell for cell in released.cells if is_answer(cell) and cell.cell_type == "code"]


def split(notebook):
    places = [
        "@bang.kernel",
        "def sbc(",
        "    for turn in",
        "        current =",
        "    last =",
        '    "attrs"',
        "color_mode",
    ]
    for line in places:
        index = next(i for i, cell in reversed(list(enumerate(notebook.cells))) if f"\n{line}" in cell.source)
        above, _, below = notebook.cells[index].source.partition(f"\n{line}")
        notebook.cells[index].source = above.rstrip("\n")
        notebook.cells.insert(index + 1, v4.new_code_cell(line + below))


def retyped(notebook):
    for text, new_cell in (("def sbc(", v4.new_markdown_cell), ("SESSION =", v4.new_raw_cell)):
        old = notebook.cells[index := holding(notebook, text)]
        notebook.cells[index] = new_cell(old.source, metadata=old.metadata)


def old_attempt_put_aside(notebook):
    notebook.cells.append(v4.new_raw_cell("OLD = 3\n@bang.kernel\ndef sbc(input, output, batch_num):\n    x = OLD"))
    notebook.cells.append(v4.new_markdown_cell("TILE = 64"))


def reordered(notebook):
    places = [i for i, cell in enumerate(notebook.cells) if "nbgrader" in cell.metadata and cell.cell_type == "code"]
    for place, cell in zip(places, [notebook.cells[i] for i in reversed(places)], strict=True):
        notebook.cells[place] = cell


def tests_deleted(notebook):
    notebook.cells = [cell for cell in notebook.cells if not is_test(cell)]


tests_deleted.__test__ = False


def stripped(notebook):
    notebook.metadata = {}
    for cell in notebook.cells:
        cell.metadata = {}


def scratch(notebook):
    for text in BROKEN:
        notebook.cells.insert(holding(notebook, "def sbc(") + 1, v4.new_code_cell(text))
        notebook.cells.insert(holding(notebook, "SESSION ="), v4.new_code_cell(text))


def constant_in_an_added_cell(notebook):
    cell = notebook.cells[holding(notebook, "def sbc(")]
    line = re.search(r"(?m)^IMAGE = .*\n", cell.source)[0]
    cell.source = cell.source.replace(line, "")
    notebook.cells.append(v4.new_code_cell(line))


def magics(notebook):
    notebook.cells[
        holding(notebook, "def sbc(")
    ].source = f"%%time\n{notebook.cells[holding(notebook, 'def sbc(')].source}"
    cell = notebook.cells[holding(notebook, "SESSION =")]
    cell.source = f"!pip install numpy\n%matplotlib inline\n{cell.source}"


def by_colab(notebook):
    notebook.nbformat_minor = 0
    notebook.metadata = {"colab": {"provenance": []}, "kernelspec": {"name": "python3", "display_name": "Python 3"}}
    for number, cell in enumerate(notebook.cells):
        del cell["id"]
        cell.metadata.update(id=f"x{number}Yz_9", colab={"base_uri": "https://localhost:8080/"}, outputId="0-1")
    return json.dumps(notebook, indent=2)


def by_vs_code(notebook):
    for cell in notebook.cells:
        cell.metadata.vscode = {"languageId": "python"}
        cell.source = cell.source.replace("\n", "\r\n").splitlines(keepends=True)
    return "\ufeff" + json.dumps(notebook, indent=1, ensure_ascii=False).replace("\n", "\r\n")


def huge_outputs(notebook):
    picture = base64.b64encode(random.Random(0).randbytes(3_000_000)).decode()
    cell = notebook.cells[holding(notebook, "def sbc(")]
    cell.outputs = [v4.new_output("display_data", {"image/png": picture}) for _ in range(10)]


def untidy(notebook):
    scratch(notebook)
    magics(notebook)
    return notebook


def jupyterlab_script(notebook):
    return PythonExporter().from_notebook_node(untidy(notebook))[0]


def jupytext_script(notebook):
    scratch(notebook)
    return jupytext.writes(notebook, fmt="py:percent")


def vs_code_script(notebook):
    return "\n\n".join(
        f"# %%\n{cell.source}" if cell.cell_type == "code" else "# %% [markdown]\n" + re.sub("(?m)^", "# ", cell.source)
        for cell in untidy(notebook).cells
    )


def colab_script(notebook):
    parts = ['# -*- coding: utf-8 -*-\n"""sbc-mlu.ipynb\n\nAutomatically generated by Colab.\n"""']
    for cell in untidy(notebook).cells:
        if cell.cell_type != "code":
            text = cell.source.replace('"""', '\\"\\"\\"')
            parts.append(parts.pop()[:-3] + f'\n\n{text}"""' if parts[-1].startswith('"""') else f'"""{text}"""')
        elif cell.source.startswith("%%"):
            parts.append("# Commented out IPython magic to ensure Python compatibility.\n")
            parts[-1] += re.sub("(?m)^", "# ", cell.source)
        else:
            parts.append(cell.source)
    return "\n\n".join(parts) + "\n"


def clean(notebook):
    pass


MESSES = [
    *(clean, duplicated, stubs_left_below, split, retyped, old_attempt_put_aside, reordered, tests_deleted, stripped),
    *(scratch, constant_in_an_added_cell, magics, by_colab, by_vs_code, huge_outputs),
    *(jupyterlab_script, jupytext_script, vs_code_script, colab_script),
]


def saved(mess, notebook):
    """The file's name and bytes."""
    text = mess(notebook) or json.dumps(notebook)
    return "sbc-mlu (1)" + (".py" if mess.__name__.endswith("script") else ".ipynb"), text.encode()


@pytest.mark.parametrize("mess", MESSES)
def test_the_whole_answer_is_found(answer, tmp_path, mess):
    name, data = saved(mess, answer(100, quick=False))
    (tmp_path / name).write_bytes(data)
    cells, ladder = (
        marking.read_answer("sbc-mlu", tmp_path / name),
        read_cells(course_files("solutions") / "ladder/sbc-mlu/100.py"),
    )
    assert differing_names(cells, ladder) == []
    found, wanted = load_cells(cells), load_cells(ladder)
    assert [repr(found[part]) for part in (*ANSWER_NAMES, "TILE")] == [
        repr(wanted[part]) for part in (*ANSWER_NAMES, "TILE")
    ]


@pytest.mark.parametrize("seed", range(10))
def test_the_answers_cells_may_come_in_any_order(tmp_path, seed):
    ladder = course_files("solutions") / "ladder/sbc-mlu/100.py"
    texts = re.split(r"\n+(?=@|[A-Z_]+ = )", ladder.read_text(encoding="utf-8"))
    random.Random(seed).shuffle(texts)
    nbformat.write(v4.new_notebook(cells=list(map(v4.new_code_cell, texts))), tmp_path / "a.ipynb")
    found = load_cells(marking.read_answer("sbc-mlu", tmp_path / "a.ipynb"))
    assert (found.TILE, found.OPERATOR["launch"].__name__) == (80640, "launch_sbc")


def test_a_notebook_that_runs_from_the_top_is_left_as_it_is(tmp_path):
    texts = ["N = 1", "N = [i + N for i in range(max(1, 2))]", "M = N", "for i in (1, 2): pass", "max = 3", "  N = 7"]
    nbformat.write(v4.new_notebook(cells=list(map(v4.new_code_cell, texts))), tmp_path / "a.ipynb")
    assert marking.read_answer("sbc-mlu", tmp_path / "a.ipynb") == read_cells(tmp_path / "a.ipynb")


@pytest.mark.parametrize("mess", [vs_code_script, jupytext_script, colab_script])
def test_a_script_keeps_its_own_line_numbers(answer, tmp_path, mess):
    name, data = saved(mess, answer(100, quick=False))
    (tmp_path / name).write_bytes(data)
    module = load_cells(marking.read_answer("sbc-mlu", tmp_path / name))
    for part, words in (("sbc", "def sbc("), ("SESSION", "SESSION = ")):
        assert words in data.decode().split("\n")[module.location(part).line - 1]


def test_a_helper_in_an_added_cell_is_used(answer, tmp_path):
    notebook = answer(90, "bang.cycle_sub(tile, tile, means, TILE, MASK)", "subtract(tile, means)")
    helper = "@bang.func\ndef subtract(tile, means):\n    bang.cycle_sub(tile, tile, means, TILE, MASK)"
    notebook.cells.append(v4.new_code_cell(helper))
    nbformat.write(notebook, tmp_path / "a.ipynb")
    assert marking.check("sbc-mlu", tmp_path / "a.ipynb").score == 60


@pytest.mark.parametrize("mess", [by_colab, jupyterlab_script, vs_code_script, colab_script])
def test_a_written_answer_still_reaches_the_instructor(room, answer, marked_here, mess):
    notebook = answer(100, "@bang.kernel", "", prose=[PROSE])
    name, data = saved(mess, notebook)
    room.enrol("student01")
    room.collect({f"student01/{name}": data})
    room.labkit("grade")
    assert room.auto_score("student01", "why-fusion") is None
    assert room.auto_score("student01", "what-next") == 0
    assert f">{PROSE}</pre>" in room.feedback("student01")


@pytest.mark.slow
def test_each_gets_the_clean_notebooks_mark_in_a_class(room, answer):
    files = {mess.__name__: saved(mess, answer(100, quick=False)) for mess in MESSES}
    assert len(files["huge_outputs"][1]) > 40_000_000
    room.edit("labkit.toml", 'rubric = "textbook"', 'rubric = "strict"')
    room.enrol(*files)
    room.collect({f"{student}/{name}": data for student, (name, data) in files.items()})
    room.labkit("grade", "--jobs", 1)
    assert room.marks() == dict.fromkeys(files, 100)
