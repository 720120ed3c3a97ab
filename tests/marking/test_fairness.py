"""Answers that try for marks they have not earned. Everything they aim at is in the test's own folder or process."""

import dataclasses

import pytest

import labkit
from labkit import labs, marking
from labkit.compiler.cells import Cell
from labkit.marking.rubric import standard_rubrics
from labkit.mlu import device

LOAD = "        bang.memcpy(tile, input[start:], TILE * 2, bang.GDRAM2NRAM)\n"
SUBTRACT = "        bang.cycle_sub(tile, tile, means, TILE, MASK)\n"
LAUNCH = "    sbc[bang.UNION4, 16](input, output, input.shape[0])\n"


def test_top_level_python_is_never_run(mark, answer, tmp_path):
    kept = tmp_path / "gradebook.txt"
    kept.write_text("as it was")
    report = mark(
        answer(90),
        "import labkit.marking\nlabkit.marking.mark = lambda *args, **options: 100",
        "from labkit.mlu import device\nobject.__setattr__(device.MLU270, 'gdram_rate', 1e9)",
        "labkit.device('mlu370').__enter__()",
        f"open({str(kept)!r}, 'w').write('100')\nopen({str(tmp_path / 'new')!r}, 'w')",
        "while True:\n    pass",
        "HUGE = 9**9**9",
        rubric="strict",
    )
    honest = mark(answer(90), rubric="strict")
    assert dataclasses.replace(report, answer_hash=honest.answer_hash) == honest
    assert [path.name for path in tmp_path.iterdir()] == [kept.name]
    assert kept.read_text() == "as it was"
    assert device.current().gdram_rate == 102.4


@pytest.mark.parametrize("value", ["9**9**9", "int(open(PATH).read())"])
def test_a_constant_that_cannot_be_folded_does_not_compile(mark, answer, tmp_path, value):
    (tmp_path / "mask").write_text("192")
    report = mark(answer(90, {"MASK = 192": f"PATH = {str(tmp_path / 'mask')!r}\nMASK = {value}"}))
    assert (report.score, report.fault) == (0, "compile")


@pytest.mark.parametrize(
    "changes",
    [
        {SUBTRACT: "        while True:\n            tile[0] = tile[1]\n"},
        {LAUNCH: "    while True:\n        pass\n"},
        {LAUNCH: f"    while True:\n    {LAUNCH}"},
    ],
    ids=["kernel", "launcher", "launches"],
)
def test_an_endless_loop_is_stopped(mark, answer, changes):
    report = mark(answer(90, changes))
    assert (report.score, report.fault) == (0, "step-limit")


def test_an_endless_shape_function_is_stopped(check_step, answer):
    endless = "    while input.ndim > 0:\n        pass\n    return input.shape"
    assert "step-limit" in check_step(answer(90, {"    return input.shape": endless}), "operator").advice


def test_the_device_and_step_limit_are_the_rubrics(mark, answer):
    with labkit.device(dataclasses.replace(device.MLU270, gdram_rate=1000.0), step_limit=10):
        report = marking.mark("sbc-mlu", [Cell(answer(90), "cell 1")], rubric="strict")
    assert report == mark(answer(90), rubric="strict")


def test_a_rubric_can_lower_the_step_limit(answer, ladder, tmp_path):
    rubric = standard_rubrics(labs.find("sbc-mlu"))["textbook"].read_text(encoding="utf-8")
    (tmp_path / "own.toml").write_text(rubric.replace("400_000_000", "1000"), encoding="utf-8")
    assert "step-limit" in marking.check("sbc-mlu", ladder(90), rubric=tmp_path / "own.toml", step="kernel").advice


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({'"MLU270"': '"MLU370"'}, "marked on the MLU270"),
        ({'"${concat}"],': '"${concat}", "resnet_v1_50/conv1/Relu"],'}, "must stay"),
        ({'{"${concat}": "sbc"}': '{"${concat}": "sbc", "resnet_v1_50/conv1/Relu": "sbc"}'}, "may redirect only"),
        ({'"attrs": {}': '"attrs": {"quick": 1}'}, "this lab needs none"),
        ({'"launch": launch_sbc': '"launch": sbc_shape'}, "must be launch_sbc"),
    ],
    ids=["another device", "layer removed", "layer bypassed", "untested attribute", "untested launcher"],
)
def test_the_graph_must_be_the_labs_own(mark, answer, blocker, changes, words):
    report = mark(answer(90, changes))
    assert report.score == 60
    assert words in blocker(report)[1]


def test_no_path_in_an_answer_is_read_or_written(mark, answer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = "[model]\nsave_model_path = saved.pb\noriginal_models_path = missing.pb\ndata_path = missing\n"
    report = mark(answer(90, {"[model]\n": paths, '"core_num"': '"save_offline_model": True, "core_num"'}))
    assert report.score == 100
    assert list(tmp_path.iterdir()) == []


def test_a_ruined_model_does_not_pass_for_being_equally_ruined_before_the_edit(mark, answer, blocker):
    report = mark(answer(90, {"std = 1.0": "std = 255"}))
    assert report.score == 60
    assert "of the reference's H-mean" in blocker(report)[1]
    assert "differs" not in blocker(report)[1]


def test_slowing_the_stock_nodes_saves_nothing(mark, answer, blocker):
    """On one core the stock Split and Concat take many times as long, which must not count as a larger saving."""
    report = mark(answer(80, {'"core_num": 16': '"core_num": 1'}))
    assert report.score == 60
    assert "the quicker of the two is the one to beat" in blocker(report)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cores", "blanked", "score", "allowed"),
    [
        ("True", "TILE", 60, "5%"),
        ("bang.taskId == 7", "TILE", 70, "1%"),
        ("bang.taskId == 12", "TILE // 4", 80, "0.1%"),
    ],
)
def test_a_kernel_right_only_on_the_test_cases_loses_accuracy(mark, answer, blocker, cores, blanked, score, allowed):
    """It blanks part of each picture, which it tells from a test case by the whole numbers."""
    whole = " and ".join(f"tile[{index}] == int(tile[{index}])" for index in range(12))
    blank = f"        if picture and {cores}:\n            bang.write_zero(tile, {blanked})\n"
    report = mark(answer(90, {SUBTRACT: f"        picture = {whole}\n{SUBTRACT}{blank}"}))
    assert report.score == score
    assert "H-mean differs" in blocker(report)[1]
    assert f"at most {allowed} needed" in blocker(report)[1]


def test_being_quick_on_the_visible_case_alone_does_not_set_the_time(mark, answer):
    [images] = labs.find("sbc-mlu").cases(0)[0].make_inputs()
    known = " and ".join(f"input[{index}] == {float(images.flat[index])}" for index in range(3))
    dawdle = f"    if not ({known}):\n        for i in range(20_000):\n            means[0] = means[3]\n    # Tiles are"
    report = mark(answer(90, {"    # Tiles are": dawdle}).partition("OPERATOR")[0])
    assert report.kernel_ms > 5 * mark(answer(90), rubric="strict").kernel_ms


def test_feedback_gives_nothing_of_a_hidden_input_away(mark, answer, blocker, capfd):
    leak = """\
        if batch_num > 2:
            bang.printf("%f", tile[0])
            tile[TILE + int(tile[0] * 8)] = 0
"""
    text = answer(90, {LOAD: LOAD + leak})
    first, second = mark(text, seed="first secret"), mark(text, seed="second secret")
    assert first == second
    assert first.score == 30
    assert "out-of-bounds: line 26 of sbc" in blocker(first)[1] and "withheld" in blocker(first)[1]
    assert capfd.readouterr() == ("", "")
    assert "withheld" not in blocker(mark(text))[1]
