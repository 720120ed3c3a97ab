"""The labs qbn and gpu-inside as they are marked, and through them, rubrics of parts."""

import re

import pytest

from labkit import labs, marking
from labkit.compiler.cells import Cell, read_cells
from labkit.course import lessons
from labkit.course.reports import similarity
from labkit.errors import LabkitError
from labkit.marking.rubric import RubricError, load_rubric, parse_rubric
from labkit.paths import course_files


@pytest.mark.parametrize(("lab", "points"), [("qbn", 100), ("qbn", 70), ("gpu-inside", 100), ("gpu-inside", 50)])
def test_a_ladder_answer_gets_its_mark_on_a_secret_seed(lab, points):
    cells = read_cells(course_files("solutions") / "ladder" / lab / f"{points}.py")
    report = marking.mark(lab, cells, seed="8c1f77e2d0", edition="full")
    assert report.score == points == sum(part.points for part in report.tiers if part.passed)
    assert all(part.advice for part in report.tiers if not part.passed)
    assert marking.Report.from_json(report.to_json()) == report and "8c1f77e2d0" not in report.to_json()


@pytest.mark.parametrize("lab", ["qbn", "gpu-inside"])
def test_the_released_notebook_gets_0_kindly(lab):
    report = marking.check(lab, lessons.released_path(lab))
    assert (report.score, report.fault) == (0, "not-started") and "nothing to mark yet" in report.summary
    assert similarity.compiled(lab, "caslab", "student01", read_cells(lessons.released_path(lab))) is None


@pytest.mark.parametrize("lab", ["qbn", "gpu-inside"])
def test_the_lesson_quotes_the_rubrics_limits(lab):
    text = " ".join(lessons.master_path(lab).read_text(encoding="utf-8").replace("\n#", "").split())
    rules = load_rubric(labs.find(lab), "strict").tiers
    limits = {each.limit for rule in rules for each in rule.conditions if each.comparison == "at_most"}
    assert {int(limit.replace(",", "")) for limit in re.findall(r"at most ([\d,]*\d)", text)} == limits


ROUNDED = "round(min(max(np.float32(input[plane, i]) * a + b, low), high))"
NO_SATURATION = {ROUNDED: "round(input[plane, i] * a + b)"}


@pytest.mark.parametrize(
    ("step", "changes", "words"),
    [
        ("fold", {" - multiplier * input_zero_point": ""}, "The multiplier is right"),
        ("fold", {"var + epsilon": "var"}, "a variance of 0"),
        ("fold", {"return multiplier, ": "return "}, "a tuple of 2 numbers"),
        ("fold", {", epsilon):": "):"}, "must take 9 arguments"),
        ("fold", {"@labkit.host\ndef fold": "def fold"}, "@labkit.host above it"),
        ("requantise", {"round(value)": "int(value)"}, "requantise(3.7, -128, 127) gives 3, but it should give 4"),
        ("requantise", {"round(value)": "math.floor(value + 0.5)"}, "Only halves"),
        ("requantise", {"lowest), highest)": "-128), 127)"}, "both 8-bit types"),
        ("gpu", NO_SATURATION, "Saturate"),
        ("gpu", {ROUNDED: ROUNDED.removeprefix("round")}, "Use round()"),
        ("gpu", {ROUNDED: f"math.floor(0.5 + {ROUNDED.removeprefix('round')})"}, "Only halves"),
        ("gpu", {"plane % multiplier.size\n    a": "0\n    a"}, "The first plane is right"),
        ("gpu", {"np.float32(lowest), np.float32(highest)": "-128, 127"}, "uint8"),
        ("gpu", {"input.shape[1], THREADS)": "input.shape[1] - 1, THREADS)"}, "never written"),
        ("gpu", {ROUNDED: f"{ROUNDED}\n        input[plane, i] = 0"}, "writes to input"),
        ("mlu", {"(count + 31) // 32 * 32": "count"}, "alignment"),
        ("mlu", {"plane * plane_size + first,": "plane * plane_size,"}, "(1, 2, 301, 499)"),
    ],
)
def test_a_wrong_qbn_is_told_why(feedback, step, changes, words):
    assert words in feedback("qbn", step, changes)


@pytest.mark.parametrize(
    ("step", "changes", "words"),
    [
        ("meeting_points", {'"D": "J"': '"D": "I"'}, "one can go D, E, J"),
        ("meeting_points", {'"G": "I"': '"G": "C"'}, "together before that"),
        ("meeting_points", {'"G": "I"': '"G": "G"'}, "comes after it"),
        ("meeting_points", {'"G": "I"': '"G": "Z"'}, "no block 'Z'"),
        ("meeting_points", {'"G": "I"': '"G": 9'}, "letters to letters"),
        ("meeting_points", {', "G": "I"': ""}, "no entry for G"),
        ("split", {"active & votes\n": "votes\n"}, "not active"),
        ("split", {"return active, 0": "return 0, active"}, "all say no"),
        ("round_robin", {"range(1, 17)": "range(1, 16)"}, "alone ready"),
        ("round_robin", {"for step in range(1, 17):": "step = 1\n    while step:"}, "step-limit"),
        ("greedy_then_oldest", {"return last\n": "pass\n"}, "should give 1"),
        ("two_level", {"(ready, first + 3)": "(ready, 15)"}, "should give 9"),
        ("unbranched", {"-3 * error": "3 * error"}, "elements are wrong"),
        ("by_hand", {" + np.float32(1.2) * c[i, j]": ""}, "elements are wrong"),
    ],
)
def test_a_wrong_gpu_inside_is_told_why(feedback, step, changes, words):
    assert words in feedback("gpu-inside", step, changes)


def test_meeting_points_may_be_typed_loosely(spoilt):
    answer = spoilt("gpu-inside", {'"A": "C"': '"a ": "c", "B": "C"'})
    assert marking.check("gpu-inside", answer, step="meeting_points").passed


def test_a_broken_part_costs_only_its_own_points_and_can_be_replayed(spoilt):
    cells = read_cells(spoilt("qbn", {**NO_SATURATION, "bang.mul_const": "bang.times"}))
    examination = marking.examine("qbn", cells)
    assert [part.passed for part in examination.report.tiers] == [True, True, False, False, False, False]
    replay = examination.attempt.replay(examination.failing_cases()[0])
    assert (replay.actual["output"] != replay.expected["output"]).any()


def test_a_hidden_case_gives_no_value_away(spoilt):
    text = spoilt("qbn", {"lowest), highest)": "-128), 127)"}).read_text(encoding="utf-8").partition("THREADS")[0]
    part = marking.mark("qbn", [Cell(text, "cell 1")], seed="secret").tiers[1]
    assert "a hidden case" in part.reason and "requantise(" not in part.advice


@pytest.mark.parametrize(("terms", "words"), [({"edition": "ful"}, "no edition"), ({"model": "big"}, "no model")])
def test_an_unknown_edition_or_model_is_an_error(terms, words):
    with pytest.raises(LabkitError, match=words):
        marking.mark("qbn", [], **terms)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("points = 10", "points = 11", "add up to 101"),
        ("points = 10", "", r"\[parts.requantise\], there are no points"),
        ("points = 10", 'points = "10"', "whole number"),
        ("requantise = true", "", "would be free"),
        ("requantise = true", "requantize = true", "Did you mean requantise"),
        ("[parts.fold]", "[tiers.60]", "not both"),
        ("version = 1", "version = 1\npartial_credit = 5", "marked in parts"),
    ],
)
def test_a_bad_rubric_of_parts(old, new, words):
    task = labs.find("qbn")
    with pytest.raises(RubricError, match=words):
        parse_rubric(task, "own", load_rubric(task, "strict").text.replace(old, new))


def test_a_rubric_cannot_mix_tiers_and_parts():
    task = labs.find("sbc-mlu")
    with pytest.raises(RubricError, match="not both"):
        parse_rubric(task, "own", load_rubric(task, "strict").text.replace("[tiers.70]", "[parts.x]"))
