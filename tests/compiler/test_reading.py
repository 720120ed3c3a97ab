"""Reading files and notebooks without running them."""

import json

import numpy as np
import pytest

import labkit
from labkit import CompileError, bang
from labkit.compiler.cells import Cell
from labkit.loading import load_cells
from labkit.text import FileError

SOURCE = "# 均值 是 常量\nfrom labkit import bang as b\nN = 3\n@b.kernel\ndef k(out):\n    out[0] = N\n    out[1] = 1\n"


def cells(*texts):
    return load_cells([Cell(text, f"cell {number}") for number, text in enumerate(texts, 1)])


@pytest.mark.parametrize(
    "text",
    [
        "X = 672 * 1280 * 3 // 16",
        "import math\nX = math.lcm(3, 64), math.ceil(7 / 2), -7 // 2, 2**62, 1e3",
        "from math import gcd as g\nX = g(12, 18)",
        "A, (B, C) = 1, (2.5, 'c')\nX = {'a': [A, B], C: (None, True), **{'d': A > 0}}",
        "X: int = 5\nX += 1\nY = X\nX = Y * 2",
        "N = 3\nX = [f'sub_{i:02d} {N / 2:.1f}%' for i in range(N)] + ['a' 'b' * 2]",
        "X = dict(tile=4096)['tile'] if len('abc') == 3 else 0",
        "import numpy\nX = float(numpy.float16(123.68)) + numpy.dtype('float16').itemsize",
    ],
)
def test_constants_fold_to_what_python_makes_of_them(text):
    python = {}
    exec(text, python)
    assert repr(cells(text).X) == repr(python["X"])


@pytest.mark.parametrize(
    "change",
    [
        "X = input()",
        "X = 2**63",
        "X = 2**62 * 4 // 8",
        "X = 1 // 0",
        "for X in (1, 2): pass",
        "if True:\n    X = 2",
        "X['a'] = 2",
        "X.update(a=2)",
        "del X",
        "from mine import X",
        "def X(): pass",
    ],
)
def test_a_value_that_cannot_be_followed_is_refused_rather_than_guessed(change):
    module = cells("X = {'a': 1}\nY = 2", change)
    with pytest.raises(CompileError) as caught:
        module["X"]
    assert (caught.value.location.source, module.Y) == ("cell 2", 2)


def test_heavy_scratch_work_leaves_enough_for_the_real_constants():
    assert cells(*["squares = [i * i for i in range(15_000)]"] * 10, "X = 3 * 64").X == 192


def test_a_kernel_that_uses_such_a_value_names_both_places():
    module = cells("import random\nN = random.randint(1, 3)", "@bang.kernel\ndef k(out):\n    out[0] = N")
    with pytest.raises(CompileError, match=r"(?s)line 3 of k \(cell 2\).*line 2 of cell 1.*Imports are not followed"):
        module.k[bang.BLOCK, 1](np.zeros(1, np.int32))


@pytest.mark.parametrize(
    "text",
    [
        "%%time\nX = 1",
        "\n\n%%capture output\nX = 1",
        "!pip install it's (\nX = 1",
        "%matplotlib inline\nfiles = !ls\nnp.zeros?\npip install numpy\nX = 1",
        "for _ in (1,):\n    %time print(1)\n    !ls\nX = 1",
        "%time X = 1",
        "X = (7\n% 3)",
        "    X = 1\n    Y = 2",
        "!ls\n" * 500 + "X = 1",
        "!ls\nT = '''\n%not a magic\n'''\nX = len(T) - 13",
    ],
)
def test_magics_are_passed_over(text):
    module = cells(text, "%%bash\nX=2", "%%timeit\nX = 3")
    assert (module.X, module.problems) == (1, [])


def test_a_broken_cell_is_skipped_and_blamed_only_for_its_own_names():
    module = cells("X = 1", "Y = 2\ndef k(:\n    pass", "X = 3")
    assert module.X == 3
    assert [(problem.location.source, problem.line) for problem in module.problems] == [("cell 2", 2)]
    with pytest.raises(CompileError, match="not valid Python"):
        module["k"]
    with pytest.raises(CompileError, match="Z is not defined"):
        module["Z"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "gbk"])
def test_a_file_as_people_save_it(tmp_path, encoding, newline):
    path = tmp_path / "我的 answer.py"
    path.write_bytes(SOURCE.replace("\n", newline).encode(encoding))
    with pytest.raises(labkit.KernelError) as caught:
        labkit.load(path).k[bang.BLOCK, 1](np.zeros(1, np.int32))
    assert (caught.value.line, caught.value.location.source) == (7, path.name)
    assert labkit.text.read_text(path, 1000) == SOURCE


def test_western_accents_are_not_taken_for_chinese():
    assert labkit.text.decode("café, naïve déjà".encode("cp1252")) == "café, naïve déjà"


def test_a_notebook_counts_lines_within_each_cell(tmp_path):
    notebook = [{"cell_type": "markdown", "source": "N = 9"}, {"cell_type": "code", "source": SOURCE.splitlines(True)}]
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": notebook}))
    out = np.zeros(2, np.int32)
    launch = labkit.load(tmp_path / "a.ipynb").k[bang.BLOCK, 1](out)
    assert list(out) == [3, 1]
    assert [str(line.location) for line in launch.lines] == ["line 6 of k (cell 2)", "line 7 of k (cell 2)"]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.ipynb", "", "empty"),
        ("a.ipynb", '{"cells": [', "JSON is broken"),
        ("a.ipynb", "[" * 100_000, "JSON is broken"),
        ("a.ipynb", "[]", "no list of cells"),
        ("a.ipynb", '{"cells": [{"cell_type": "code", "source": 3}]}', "not text"),
        ("a.txt", "", "neither"),
        ("a.py", "#" * 2_000_001, "limit"),
        ("a.py", None, "no file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, says):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(FileError, match=says):
        labkit.load(tmp_path / name)
