"""Believable mistakes. Each must fail at home and in class, with words that point at its cause."""

import pytest

from labkit import labs, marking
from labkit.marking.trials import Trial

QUANTISE = "    bang.mul_const(tile, tile, scale, count)\n"
UNSCALE = "1 / (scale_0 * scale_1)"
FIRST_BARRIER = "            bang.sync_cluster()  # the rows have arrived, and the last results have left\n"
SECOND_BARRIER = "            bang.sync_cluster()  # every core has read the rows and added its results\n"

KERNELS = {
    "the scales are not undone": (70, {UNSCALE: "1.0"}, "too large by scale_0 * scale_1"),
    "one scale is not undone": (70, {UNSCALE: "1 / scale_0"}, "too large by scale_1"),
    "the operands are not scaled": (70, {QUANTISE: ""}, "Multiply each operand by its scale"),
    "conv gets no position": (70, {"pos_0 + pos_1": "0"}, "infinite or NaN"),
    "conv gets one position twice": (70, {"pos_0 + pos_1": "2 * pos_0"}, "off by a power of two"),
    "the positions are swapped": (
        70,
        {"depth, scale_0, pos_0)": "depth, scale_0, pos_1)", "depth, scale_1, pos_1)": "depth, scale_1, pos_0)"},
        "saturates",
    ),
    "the padding is not zeroed": (70, {"    bang.write_zero(tile, BLOCK * depth)\n": ""}, "uninitialised"),
    "the padding is not zero": (
        70,
        {"write_zero(tile, BLOCK * depth)": "nramset(tile, BLOCK * depth, 0.1)"},
        "padding",
    ),
    "the last block is lost": (70, {"ceil_div(m, BLOCK)": "max(1, m // BLOCK)"}, "the last tile"),
    "the tail of k is lost": (
        70,
        {"round_up(k, 64)": "max(64, k // 64 * 64)", "k * 2, bang.GDRAM2NRAM": "min(k, depth) * 2, bang.GDRAM2NRAM"},
        "tail of each sum",
    ),
    "one matrix for the whole batch": (70, {"right[(matrix * n + column)": "right[(column)"}, "the first matrix"),
    "16 tasks are assumed": (70, {"* across, bang.taskDim)": "* across, 16)"}, "never written"),
    "rows are stored with the wrong stride": (
        70,
        {"n * 2, BLOCK * 2, rows": "n * 2, columns * 2, rows"},
        "only the elements that hold",
    ),
    "the plain order in WRAM": (
        80,
        {
            "tile[each * depth :], source, k * 2, bang.GDRAM2NRAM, lane * 2": (
                "tile[each * lanes * depth :], source, k * 2, bang.GDRAM2NRAM, depth * 2"
            )
        },
        "WRAM deals the filters",
    ),
    "no barrier after the load": (90, {FIRST_BARRIER: ""}, "race"),
    "no barrier before the store": (90, {SECOND_BARRIER: ""}, "sync_cluster"),
    "the last turn is missing": (100, {"range(tiles + 4)": "range(tiles + 3)"}, "the last tile"),
    "adj_y is ignored": (80, {"    if not adj_y:\n        right = transposed(right)": "    pass"}, "adj_y is False"),
    "broadcasting takes the first matrix": (80, {"[j % right.shape[1]]": "[0]"}, "This case broadcasts"),
}


@pytest.mark.parametrize("mistake", KERNELS)
@pytest.mark.slow
def test_a_wrong_kernel_fails_the_students_own_check_with_its_cause(answer, tmp_path, mistake):
    points, changes, words = KERNELS[mistake]
    (tmp_path / "answer.py").write_text(answer(points, changes), encoding="utf-8")
    report = marking.check("bmm-mlu", tmp_path / "answer.py", step="kernel")
    assert not report
    assert words in f"{report.reason}\n{report.advice}"


@pytest.mark.parametrize("mistake", KERNELS)
def test_the_hidden_cases_alone_catch_it(answer, define, mistake):
    parts = define(answer(*KERNELS[mistake][:2]))
    trials = (
        Trial(exercise, exercise.take(parts), case)
        for exercise in labs.find("bmm-mlu").exercises
        for case in exercise.cases("8c1f77e2d0")
        if case.hidden
    )
    assert any(trial.error or trial.readings["diff1"].value > 0.05 for trial in trials)


@pytest.mark.slow
def test_eight_bits_in_the_kernel_stop_at_60(mark, answer, blocker):
    coarse = answer(80, {"tile, count, pos)": "tile, count, pos + 8)", "pos_0 + pos_1": "pos_0 + pos_1 + 16"})
    report = mark(coarse)
    assert report.score == 60 and "too coarse" in blocker(report)[1]


def test_a_kernel_earns_its_cases_before_there_is_a_launcher(mark, answer, blocker):
    report = mark(answer(80).partition("@bang.host")[0])
    assert report.score == 30 and "Write launch_bmm" in blocker(report)[1]


@pytest.mark.parametrize(
    ("changes", "step", "words"),
    [
        ({"quantization_type = int16": "quantization_type = int8"}, "quantisation", "Use int16"),
        ({"FC, BatchMatMul": "FC"}, "graph", "int_op_list must have BatchMatMul"),
        ({'"pos_0": "${pos_0}",': ""}, "graph", '"pos_0": "${pos_0}"'),
        ({'"adj_y": "${adj_y}",': ""}, "graph", "which it replaces"),
        ({"max(left.shape[1], right.shape[1])": "left.shape[1]"}, "operator", '"shape" gives'),
        ({'"core_num": 16': '"core_num": 4'}, "graph", "UNION4"),
    ],
)
def test_a_wrong_model_fails_its_step_with_its_cause(answer, tmp_path, changes, step, words):
    (tmp_path / "answer.py").write_text(answer(100, changes), encoding="utf-8")
    report = marking.check("bmm-mlu", tmp_path / "answer.py", step=step)
    assert not report
    assert words in f"{report.reason}\n{report.advice}"


@pytest.mark.slow
def test_dense_layers_on_the_host_are_too_slow_for_80(mark, answer, blocker):
    report = mark(answer(100, {"FC, BatchMatMul": "BatchMatMul"}))
    assert report.score == 70 and "runs on the host" in blocker(report)[1]


def test_a_forgotten_scale_costs_the_model_its_accuracy(bench, answer, define):
    sloppy = define(answer(100, {UNSCALE: "1.0"}))
    assert bench.reference.edited(sloppy.GRAPH_EDIT, sloppy.OPERATOR).accuracy() < 0.6
