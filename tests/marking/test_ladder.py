import json
import re
import subprocess
import sys
import tomllib

import pytest

from labkit import labs, marking
from labkit.marking.rubric import load_rubric


@pytest.mark.parametrize("points", [60, 70, 80, 90, 100])
@pytest.mark.slow
def test_a_ladder_answer_gets_its_mark(mark, answer, points):
    report = mark(answer(points), rubric="strict")
    assert report.score == report.marks["strict"] == points
    assert report.marks["textbook"] >= points
    assert report.accuracy >= 0.85 and report.float_accuracy >= 0.85
    assert report.latency_ms > report.kernel_ms > 0


@pytest.mark.parametrize(
    ("points", "words", "line"),
    [
        (60, "GDRAM one element at a time", "input[start + i"),
        (70, "on-chip memory one element at a time", "tile[i"),
        (80, "1 of the 16 cores", "bang.memcpy("),
        (90, "nothing overlaps", "means[i"),
    ],
)
def test_the_next_tier_names_the_cause_and_its_line(mark, answer, blocker, points, words, line):
    _, advice = blocker(mark(answer(points), rubric="strict"))
    assert words in advice
    number = int(re.search(r"line (\d+) of sbc", advice)[1])
    assert line in answer(points).splitlines()[number - 1]


def test_full_marks_point_to_a_rubric_that_asks_for_more(mark, answer):
    assert "The strict rubric asks for more" in mark(answer(90)).summary
    assert mark(answer(100)).summary == "Every tier holds. Well done."


def test_the_strict_rubric_holds_the_cycles_of_the_best_answer(mark, answer):
    rubric = tomllib.loads(load_rubric(labs.find("sbc-mlu"), "strict").text)
    assert round(mark(answer(100), rubric="strict").kernel_ms * 1e6) == rubric["measured"]["kernel_cycles"]  # at 1 GHz


def test_a_secret_seed_gives_the_mark_seen_at_home_and_is_not_shown(mark, answer):
    home, in_class = mark(answer(90), rubric="strict"), mark(answer(90), rubric="strict", seed="8c1f77e2d0")
    assert in_class == home
    assert "8c1f77e2d0" not in in_class.to_json()


@pytest.mark.slow
def test_the_command_prints_only_json_and_agrees_with_the_library(mark, answer, tmp_path):
    chatty = answer(100, {"    bang.sync()\n\n    for": '    bang.sync()\n    bang.printf("hello")\n\n    for'})
    cells = [{"cell_type": "code", "source": part} for part in chatty.split("\n\n\n")]
    notebook = tmp_path / "作业 (1).ipynb"
    notebook.write_text(json.dumps({"cells": cells}), encoding="utf-16")
    command = [sys.executable, "-m", "labkit", "check", "sbc-mlu", notebook, "--rubric", "strict", "--json"]
    report = marking.Report.from_json(subprocess.run(command, capture_output=True, check=True, text=True).stdout)
    assert (report.score, report.edition, report.sample_size) == (100, "builtin", 8)
    assert report.accuracy == mark(answer(100), rubric="strict").accuracy


@pytest.mark.slow
def test_the_best_answer_gets_100_on_real_photographs(real_data, ladder):
    report = marking.check("sbc-mlu", ladder(100), edition="full")
    assert report.marks == {"textbook": 100, "strict": 100}
    assert report.accuracy >= 0.70
    assert report.sample_size >= 50
