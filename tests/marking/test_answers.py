"""Real answers that fall short, one for each thing that the rubrics ask."""

import nbclient
import nbformat
import pytest

from labkit import labs, marking
from labkit.errors import LabkitError
from labkit.marking.rubric import standard_rubrics

SUBTRACT = "        bang.cycle_sub(tile, tile, means, TILE, MASK)\n"
STORE = "        bang.memcpy(output[start:], tile, TILE * 2, bang.NRAM2GDRAM)\n"
UNTOUCHED = '''
import numpy as np
from labkit import bang

@bang.kernel
def sbc(input, output, batch_num):
    """Subtract the means."""
    # 1. Copy a tile in.
    pass

@bang.host
def launch_sbc(input, output):
    """Launch it."""
    pass

OPERATOR = {}
QUANTISATION = ""
GRAPH_EDIT = {}
SESSION = {}
'''


@pytest.mark.parametrize("text", [UNTOUCHED, ""], ids=["stubs", "nothing"])
def test_an_untouched_notebook_gets_0_and_a_kind_word(mark, blocker, text):
    report = mark(text)
    assert report.marks == {"textbook": 0, "strict": 0}
    assert "where everyone starts" in report.summary
    assert "Begin with the kernel" in blocker(report)[1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({SUBTRACT: SUBTRACT.replace("means,", "mask,")}, "line 24 of sbc"),
        ({SUBTRACT: SUBTRACT.replace(")", "")}, "line 24 of cell 1"),
        ({SUBTRACT: "        tile = np.subtract(tile, means)\n"}, "line 24 of sbc"),
        ({"@bang.kernel\n": ""}, "@bang.kernel"),
        ({"def launch_sbc(input, output)": "def launch_sbc(input, output, batch)"}, "launch_sbc"),
        ({"MASK = 192": "MASK = 192  # " + "x" * 2_100_000}, "too much code"),
    ],
    ids=["unknown name", "syntax", "NumPy", "no decorator", "signature", "too long"],
)
def test_an_answer_that_does_not_compile_gets_0(mark, answer, blocker, changes, words):
    report = mark(answer(90, changes))
    assert (report.score, report.fault) == (0, "compile")
    assert words in blocker(report)[1]


@pytest.mark.parametrize(
    ("changes", "score", "words"),
    [
        ({SUBTRACT: "        bang.write_zero(tile, TILE)\n"}, 0, "all zeros"),
        ({SUBTRACT: ""}, 0, "copy of the input"),
        ({STORE: ""}, 0, "uninitialised"),
        ({"means, TILE, MASK": "means, TILE - MASK, MASK"}, 0, "tail"),
        ({"means, TILE, MASK": "means, TILE, 64"}, 0, "wrong channels"),
        ({"means, TILE, MASK": "means, 1000, MASK"}, 0, "alignment"),
        ({"123.68": "122.9", "116.78": "116", "103.94": "103.2"}, 0, "diff1"),
        ({STORE: STORE + STORE.replace("output", "input")}, 0, "input was changed"),
        ({"batch_num * IMAGE": "IMAGE"}, 20, "a batch of 2"),
    ],
    ids=["zeros", "copy", "empty", "lost tail", "phase", "fault", "diff1", "input changed", "first image"],
)
def test_a_wrong_kernel_stays_below_60_and_is_told_why(mark, answer, blocker, changes, score, words):
    report = mark(answer(90, changes))
    assert report.score == score
    assert words in blocker(report)[1]
    assert report.accuracy is None


@pytest.mark.slow
def test_a_right_kernel_over_30_ms_gets_50(mark, answer, blocker):
    copy = "bang.memcpy(output[start:], results, SHARE * 2, bang.NRAM2GDRAM)"
    report = mark(answer(60, {"results[i": "output[start + i", copy: ""}))
    assert report.score == 50
    assert "under 30 ms needed" in blocker(report)[1]


@pytest.mark.parametrize(
    ("changes", "step", "words"),
    [
        ({"OPERATOR =": "UNUSED ="}, "operator", "There is no OPERATOR"),
        ({'"name": "SBC"': '"name": "Fused"'}, "operator", "this lab needs SBC"),
        ({'"output": "float16"': '"output": "float32"'}, "operator", "this lab needs float16"),
        ({"return input.shape": "return (1, 672, 1280, 3)"}, "operator", "For a batch of 2"),
        ({"int_op_list": "int_ops"}, "quantisation", "int_op_list"),
        ({'"rewire": {"${concat}": "sbc"},': ""}, "graph", "rewire"),
        ({'"core_num": 16': '"cores": 16'}, "graph", "core_num"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_step_that_is_wrong_says_so(check_step, answer, changes, step, words):
    result = check_step(answer(90, changes), step)
    assert not result.passed
    assert words in result.to_text()


@pytest.mark.parametrize(
    ("step", "first_part_not_needed"),
    [
        ("kernel", "@bang.host\ndef sbc_shape"),
        ("operator", "QUANTISATION"),
        ("quantisation", "GRAPH_EDIT"),
        ("graph", "\0"),
    ],
)
def test_a_step_needs_nothing_that_comes_after_it(check_step, answer, step, first_part_not_needed):
    assert check_step(answer(90).partition(first_part_not_needed)[0], step).passed


def test_a_kernel_that_is_not_in_the_graph_gets_60(mark, answer, blocker):
    report = mark(answer(90), "GRAPH_EDIT = {}")
    assert (report.score, report.latency_ms) == (60, None)
    assert "GRAPH_EDIT is still empty" in blocker(report)[1]


@pytest.mark.slow
def test_rounded_means_are_right_enough_for_all_but_identical_outputs(mark, answer, blocker):
    report = mark(answer(90, {"116.78": "116.875"}))
    assert report.score == 90
    assert "not identical" in blocker(report)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("points", "on_the_host", "score", "words"),
    [
        (90, "Conv2D", 60, "slower than the unedited one; at least 0 ms needed"),
        (70, "MaxPool", 70, "faster than the unedited one; at least 10 ms needed"),
        (60, "", 80, "faster than the unedited one; at least 25 ms needed"),
        (70, "", 90, "faster than the unedited one; at least 40 ms needed"),
    ],
)
def test_each_saving_can_be_missed(mark, answer, blocker, points, on_the_host, score, words):
    report = mark(answer(points, {'"core_num": 16': f'"core_num": 16, "optype_black_list": "{on_the_host}"'}))
    assert report.score == score
    assert words in blocker(report)[1]


def test_a_kernel_and_launcher_improved_later_are_the_ones_marked(mark, answer):
    improved = answer(90).partition("@bang.host\ndef sbc_shape")[0]
    report = mark(answer(80), "this is a broken scratch cell (", "%%time\n" + improved, rubric="strict")
    assert report.score == 90
    assert "cell 2" in report.notes[0]


def test_an_instructors_rubric_is_marked_beside_the_standard_ones(answer, tmp_path):
    own = standard_rubrics(labs.find("sbc-mlu"))["textbook"].read_text(encoding="utf-8")
    (tmp_path / "own.toml").write_text(own.replace("partial_credit = 50", "partial_credit = 25"), encoding="utf-8")
    (tmp_path / "answer.py").write_text(answer(90, {"batch_num * IMAGE": "IMAGE"}), encoding="utf-8")
    report = marking.check("sbc-mlu", tmp_path / "answer.py", rubric=tmp_path / "own.toml")
    assert report.marks == {"own.toml": 10, "textbook": 20, "strict": 20}


@pytest.mark.parametrize(
    ("options", "words"),
    [({"edition": "full"}, "labkit data fetch"), ({"edition": "tiny"}, "builtin or full"), ({"step": "all"}, "kernel")],
)
def test_what_is_not_the_answers_fault_is_an_error_and_not_a_0(ladder, tmp_path, monkeypatch, options, words):
    monkeypatch.setenv("LABKIT_DATA", str(tmp_path))
    with pytest.raises(LabkitError, match=words):
        marking.check("sbc-mlu", ladder(100), **options)


def test_outside_a_notebook_a_file_is_needed():
    with pytest.raises(LabkitError, match="Name the file"):
        marking.check("sbc-mlu")


def test_in_a_notebook_the_cells_run_so_far_are_checked(answer):
    cells = [answer(90), "import labkit\nlabkit.check('sbc-mlu', step='kernel')"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook, kernel_name="python3")
    progress, result = notebook.cells[1].outputs
    assert progress.data["text/plain"] == ""
    assert "All 5 test cases pass" in result.data["text/html"]
