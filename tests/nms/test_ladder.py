import re
import tomllib

import pytest

from labkit import labs
from labkit.compiler.cells import Cell
from labkit.loading import load_cells
from labkit.marking.measures import Conditions
from labkit.marking.rubric import load_rubric
from labkit.paths import course_files

STRICT = tomllib.loads(load_rubric(labs.find("nms-mlu"), "strict").text)


@pytest.mark.parametrize(
    ("points", "textbook", "advice"),
    [
        (60, 70, "GDRAM one element at a time"),
        (70, 80, "on-chip memory one element at a time"),
        (80, 100, "does not keep all 4 cores busy"),
        (90, 100, "above thresh_score"),
    ],
)
@pytest.mark.slow
def test_each_rung_gets_its_mark_and_is_told_the_next_idea(points, textbook, advice, answer, mark):
    report = mark(answer(points), rubric="strict")
    assert report.marks == {"strict": points, "textbook": textbook}
    assert advice in next(tier.advice for tier in report.tiers if not tier.passed)


def test_the_best_answer_gets_100_and_is_the_rubrics_reference(answer, mark):
    report = mark(answer(100), rubric="strict", seed="a course's secret")
    assert report.marks == {"strict": 100, "textbook": 100}
    assert report.kernel_ms * 1e6 == pytest.approx(STRICT["measured"]["kernel_cycles"], rel=0.03)
    assert report.accuracy > 0.6 and report.float_accuracy > 0.6


def test_the_lesson_quotes_the_strict_rubrics_limits():
    text = (course_files("solutions") / "nms-mlu/nms-mlu.py").read_text(encoding="utf-8")
    quoted = {points: float(limit) for points, limit in re.findall(r"\| (\d+) \|.*at most ([\d.]+) times", text)}
    tiers = STRICT["tiers"].items()
    assert quoted == {points: tier["kernel_cycles"]["times_reference"] for points, tier in tiers if points != "60"}


def test_a_step_of_the_lesson_asks_only_for_what_it_has_taught(answer, check_step):
    one_core = answer(
        80, {"bang.coreId == 0 and kept": "kept", "tell_the_others(sram, kept) if split_mode == 4 else ": ""}
    )
    assert check_step(one_core, "memories").passed and not check_step(one_core, "cores").passed


def test_a_case_can_be_replayed(answer):
    conditions = Conditions("builtin", "mlu270", 10**8, "secret", lambda stage: None)
    replay = labs.find("nms-mlu").attempt(load_cells([Cell(answer(), "answer.py")]), conditions).replay(60)
    assert list(replay.inputs) == ["input_data_box", "input_data_score"] and replay.error is None
    assert replay.actual["returned"].tolist() == replay.expected["returned"].tolist() != [0]


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, "yolo-fastest"])
def test_the_best_answer_gets_100_on_real_photographs(model, answer, mark, real_data):
    report = mark(answer(100), edition="full", model=model)
    assert report.marks == {"textbook": 100, "strict": 100} and report.sample_size == 206
    assert report.float_accuracy == pytest.approx(0.394 if model else 0.412, abs=0.015)
