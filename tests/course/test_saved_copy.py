"""A student is told when the answer that was run is not the one in the saved notebook."""

import os

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat import v4

from labkit.compiler.cells import Cell
from labkit.course.saved_copy import differing_names

KERNEL = "@bang.kernel\ndef sbc(input):\n    count = TILE\n    input[count] = 1"
REST = "@bang.host\ndef launch(input):\n    sbc[bang.BLOCK, 1](input)\nOPERATOR = {'launch': launch}"
RAN = ["TILE = 64", KERNEL, REST]


@pytest.mark.parametrize(
    ("saved", "names"),
    [
        (RAN, []),
        ([*RAN, "count = 3\nscratch = 1", "def broken(:"], []),
        (["TILE = 64  # a new comment", f"%%time\n{KERNEL}\n\n{REST}"], []),
        (RAN[1:], ["TILE"]),
        ([*RAN, "TILE = 128"], ["TILE"]),
        (["TILE = 64", KERNEL.replace("= 1", "= 2"), REST, "SESSION = {}"], ["SESSION", "sbc"]),
    ],
)
def test_only_what_the_answer_uses_counts(saved, names):
    assert differing_names([Cell(text, "ran") for text in RAN], [Cell(text, "saved") for text in saved]) == names


@pytest.mark.slow
def test_the_mark_cell_warns_until_the_notebook_is_saved(tmp_path):
    path = tmp_path / "sbc-mlu.ipynb"
    nbformat.write(v4.new_notebook(cells=[v4.new_code_cell("SESSION = {}")]), path)
    mark = "from labkit.course import Examiner\nExaminer('sbc-mlu').mark()"
    sources = ["SESSION = {'core_num': 16}", mark, "SESSION = {}", mark]
    notebook = v4.new_notebook(cells=[v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook, kernel_name="python3").execute(env={**os.environ, "JPY_SESSION_NAME": str(path)})
    printed = ["".join(output.get("text", "") for output in cell.outputs) for cell in notebook.cells]
    assert "the saved sbc-mlu.ipynb differs in SESSION" in printed[1]
    assert "differs" not in printed[3]
    assert notebook.cells[3].outputs[-1].data["text/plain"] == "0.0"
