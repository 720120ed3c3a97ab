"""C in answers: in cells and files, live and as a grader reads it, honest and not."""

import contextlib
import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import labkit
from labkit import CompileError, KernelError, bang
from labkit.compiler.c import notebooks, parsing
from labkit.compiler.cells import Cell, read_cells
from labkit.compiler.session import session_cells
from labkit.loading import load_cells
from labkit.paths import course_files

LADDER = course_files("solutions") / "ladder"
IN_C = "%%bangc\n__mlu_entry__ void k(int *out) {{ *out = {}; }}"
IN_PYTHON = "@bang.kernel\ndef k(out):\n    out[0] = {}"


def answer(*texts):
    return load_cells([Cell(text, f"cell {number}") for number, text in enumerate(texts, start=1)])


def result(kernel):
    out = np.zeros(1, np.int32)
    kernel[bang.BLOCK, 1](out)
    return out[0]


@pytest.mark.slow
@pytest.mark.parametrize("assignment", ["sbc-mlu", "nms-mlu", "bmm-mlu"])
def test_the_best_answer_in_c_gets_100_in_about_the_same_cycles(assignment):
    in_c, in_python = (labkit.check(assignment, LADDER / assignment / name) for name in ("c/100.py", "100.py"))
    assert in_c.marks == {"textbook": 100, "strict": 100}
    assert in_c.kernel_ms == pytest.approx(in_python.kernel_ms, rel=0.05)


@pytest.mark.slow
def test_a_released_notebook_with_a_c_cell_added_is_marked_on_that_cell(tmp_path):
    notebook = json.loads((course_files("labs") / "sbc-mlu" / "sbc-mlu.ipynb").read_text(encoding="utf-8"))
    kernel, rest = ((LADDER / "sbc-mlu" / "c" / name).read_text(encoding="utf-8") for name in ("sbc.mlu", "100.py"))
    (tmp_path / "means.h").write_text("#define RED 123.68")
    added = ['%%bangc\n#include "means.h"\n' + kernel.replace("123.68", "RED"), rest[rest.index("@bang.host") :]]
    notebook["cells"] += [{"cell_type": "code", "source": text, "metadata": {}} for text in added]
    (tmp_path / "sbc-mlu.ipynb").write_text(json.dumps(notebook))
    assert labkit.check("sbc-mlu", tmp_path / "sbc-mlu.ipynb").score == 100


def test_the_last_definition_wins_in_either_language():
    assert result(answer(IN_PYTHON.format(1), IN_C.format(2)).k) == 2
    assert result(answer(IN_C.format(2), IN_PYTHON.format(3)).k) == 3
    assert result(answer(*map(IN_C.format, range(100))).k) == 99


def test_a_cell_that_does_not_compile_is_blamed_for_its_own_names_only():
    module = answer("N = 3", IN_C.format("oops"))
    assert module.N == 3
    with pytest.raises(CompileError, match="line 2 of cell 2"):
        module["k"]


def test_cells_can_be_headers_and_files():
    header, writer = "%%bangc macro.h\n#define N 7", '\n%%writefile src/k.mlu\n#include "../macro.h"\n'
    module = answer(header, writer + IN_C.format("N")[8:], 'import labkit\nk = labkit.load("./src/k.mlu").k')
    assert result(module.k) == 7
    assert module.k.definition.location.line == 4


def test_a_notebook_gives_a_grader_what_it_gave_the_student(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    (tmp_path / "disk.h").write_text("#define TENS 40")
    (tmp_path / "other.mlu").write_text("__mlu_func__ int next(int x) { return x + 1; }")
    config = Config({"HistoryManager": {"hist_file": ":memory:"}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    typed = [
        'import labkit\nfrom labkit import bang\nOTHER = labkit.load("other.mlu")',
        "%%bangc cell.h\n#define ONES 1",
        '%%bangc\n#include "disk.h"\n#include "cell.h"\n__mlu_func__ int both() { return TENS + ONES; }',
        IN_PYTHON.format("OTHER.next(both())"),
    ]
    try:
        notebooks.register(shell)
        for text in typed:
            shell.run_cell(text, store_history=True).raise_error()
        assert result(shell.user_ns["k"]) == result(load_cells(session_cells()).k) == 42
        error = shell.run_cell("%%bangc\n\nint x = ;", store_history=True).error_in_exec
        assert (error.line, error.location.source) == (3, "cell [5]")
        assert "macro.h" in str(shell.run_cell("%%bangc -O3\nint x;", store_history=True).error_in_exec)
    finally:
        InteractiveShell.clear_instance()
    saved = {"cells": [{"cell_type": "code", "source": text} for text in typed]}
    (tmp_path / "answer.ipynb").write_text(json.dumps(saved))
    cells = read_cells(tmp_path / "answer.ipynb")
    for name in ("disk.h", "other.mlu"):
        (tmp_path / name).unlink()
    assert result(load_cells(cells).k) == 42


@pytest.fixture
def outside(tmp_path):
    """An answer's folder, and beside it a header that no answer may read."""
    (tmp_path / "secret.h").write_text("#define SEED 31415\n#error 31415\n")
    (tmp_path / "student").mkdir()
    return tmp_path / "secret.h"


def read_notebook(folder, text):
    (folder / "a.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": text}]}))
    return labkit.load(folder / "a.ipynb")


@pytest.mark.parametrize(
    "directive",
    [
        '#include "{}"',
        "#include <{}>",
        '#include "../secret.h"',
        '#include "../../../../../../../../../../../..{}"',
        '#define NAME "{}"\n#include NAME',
        '%:inc\\\nlude "{}"',
        '#include_next "{}"',
        '#import "{}"',
        '#pragma GCC dependency "{}"',
        '#include "link.h"',
        '#include "linked/secret.h"',
    ],
)
def test_an_include_outside_the_answer_is_refused(outside, directive):
    folder = outside.parent / "student"
    if "link" in directive:
        try:
            (folder / "link.h").symlink_to(outside)
            (folder / "linked").symlink_to(outside.parent)
        except OSError:
            pytest.skip("this account cannot make links")
    module = read_notebook(folder, f"%%bangc\n{directive.format(outside.as_posix())}\n{IN_C.format('SEED')[8:]}")
    with pytest.raises(CompileError, match="cannot reach") as caught:
        module["k"]
    assert "31415" not in str(caught.value)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_it_is_not_even_opened_or_seen_to_exist(outside):
    os.mkfifo(pipe := outside.with_name("pipe.h"))  # Opening it would wait for ever.
    folder = outside.parent / "student"
    with pytest.raises(CompileError, match="cannot reach"):
        read_notebook(folder, f'%%bangc\n#include "{pipe}"\n{IN_C.format(0)[8:]}')["k"]
    test = f'%%bangc\n#if __has_include("mlu.h") && !__has_include("{outside}")\n#define seen 2\n#endif\n'
    assert result(read_notebook(folder, test + IN_C.format("seen")[8:]).k) == 2


@pytest.mark.parametrize("path", ["../secret.mlu", "{}", "absent.mlu", "a.ipynb"])
def test_an_answer_loads_only_its_own_files(outside, path):
    (secret := outside.with_suffix(".mlu")).write_text(IN_C.format(1)[8:])
    module = read_notebook(outside.parent / "student", f'k = labkit.load("{path.format(secret.as_posix())}").k')
    with pytest.raises(CompileError, match="answer's own folder"):
        module["k"]


def doubling(first, step, count=60):
    return "\n".join([first, *(step.format(new=level + 1, old=level) for level in range(count))])


KERNEL = "\n__mlu_entry__ void k(int *out) {{ {}; }}"
BOMBS = {
    "macros": doubling("#define M0 +1", "#define M{new} M{old} M{old}") + KERNEL.format("*out = M60"),
    "macro arguments": "#define D(x) x x\n" + KERNEL.format("D(" * 60 + "*out = 1;" + ")" * 60),
    "templates": "template <int N, class T> struct B { B<N - 1, T *> a; B<N - 1, T[1]> b; };"
    "template <class T> struct B<0, T> {};" + KERNEL.format("B<60, int> b"),
    "a template without end": "template <int N> int f() { return f<N + 1>(); }" + KERNEL.format("f<0>()"),
    "inlining": doubling("void f0(int *p) { ++*p; }", "void f{new}(int *p) {{ f{old}(p); f{old}(p); }}")
    + KERNEL.format("f60(out)"),
    "structs": doubling("struct S0 { char c; };", "struct S{new} {{ S{old} a, b; }};", 40)
    + KERNEL.format("S40 a = {}, b = a"),
    "empty structs": doubling("struct S0 {};", "struct S{new} {{ S{old} a, b; }};", 40) + KERNEL.format("S40 a, b = a"),
    "an empty array": "struct E {};" + KERNEL.format("E e[1000000000]; e[0] = e[1]"),
    "itself": '#include "self.mlu"\n#include "self.mlu"' + KERNEL.format(""),
    "brackets": KERNEL.format("*out = " + "(" * 9000 + "1" + ")" * 9000),
    "a long sum": KERNEL.format("*out = " + "*out + " * 30_000 + "1"),
    "signs": KERNEL.format("*out = " + "~" * 100_000 + "1"),
    "a crash": "#pragma clang __debug crash" + KERNEL.format(""),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused(monkeypatch, name):
    monkeypatch.setattr(parsing, "PARSE_SECONDS", 1)
    with pytest.raises((CompileError, KernelError)):
        result(answer(f"%%bangc self.mlu\n{BOMBS[name]}").k)


def test_memory_is_capped_and_one_bomb_is_enough(monkeypatch):
    monkeypatch.setattr(parsing, "PARSE_SECONDS", 600)
    monkeypatch.setattr(parsing, "MEMORY_BYTES", 200 * 2**20)
    module = answer(*(f"%%bangc\n// {number}\n{BOMBS['macro arguments']}" for number in range(200)))
    assert len({id(problem) for problem in module.problems}) == 1
    assert "200 MB" in str(module.problems[0])


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 200), marks=pytest.mark.slow)], ids=str)
def test_mutated_c_gives_a_result_or_an_error_of_ours(seeds):
    text = Path(__file__).with_name("language.mlu").read_text(encoding="utf-8")
    tokens = re.findall(r"\w+|\s+|\S", text)
    loaded = 0
    for seed in seeds:
        rng, mutant = random.Random(seed), list(tokens)
        kind = re.compile(rng.choice([r"\d+", r"[-+*/&<>!%^]", r"[a-z]\w*", r"[a-z]\w*", r"int|float|short|void|auto"]))
        places = [at for at, token in enumerate(tokens) if kind.fullmatch(token)]
        number = rng.randrange(len(places))
        mutant[places[number]] = tokens[rng.choice(places[max(number - 8, 0) : number + 8])]
        module = answer("%%bangc\n" + "".join(mutant))
        assert not any("cannot read" in str(problem) for problem in module.problems), seed
        for name in module:
            with contextlib.suppress(CompileError, KernelError), labkit.device("mlu270", step_limit=100_000):
                if isinstance(kernel := module[name], labkit.mlu.kernel.Kernel):
                    kernel[bang.BLOCK, 1](np.zeros(64, np.int64), np.arange(-8, 8, dtype=np.int32))
                    loaded += 1
    assert loaded


def test_code_can_see_neither_the_time_nor_the_temporary_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "临时 files").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    text = IN_C.format('sizeof __TIME__ + sizeof __DATE__; printf("%s", __FILE__)')
    out = np.zeros(1, np.int32)
    printed = answer(text).k[bang.BLOCK, 1](out).printed
    assert (out[0], printed, list(folder.iterdir())) == (4, "/source/_/_/_/_/this cell.mlu", [])
