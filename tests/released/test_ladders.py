"""The release's ladder answers, under the release's rubrics. An answer never loses or gains a mark."""

import filecmp
import functools
import json
from pathlib import Path

import pytest

import labkit

ROOT, RUBRIC = Path(__file__).parents[2], "grading/rubrics/{}/{}.toml"
LADDER = json.loads((Path(__file__).with_name("recorded") / "ladder.json").read_text(encoding="utf-8"))
QUICK = ("qbn/70.py", "gpu-inside/100.py")
THROUGH_SRAM = ("bmm-mlu/90.py", "bmm-mlu/100.py", "bmm-mlu/c/100.py")
"""A memory core's copies have since been fitted to a card, and are faster."""
ANSWERS = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in LADDER]


@pytest.fixture(scope="module")
def report(files):
    @functools.cache
    def report(answer, rubric):
        lab = answer.partition("/")[0]
        return labkit.check(lab, files / "solutions/ladder" / answer, rubric=files / RUBRIC.format(lab, rubric))

    return report


@pytest.mark.parametrize("answer", ANSWERS)
def test_the_marks_are_the_same(report, files, answer):
    def mark(rubric):
        name = RUBRIC.format(answer.partition("/")[0], rubric)
        # Any report has the marks under today's rubrics too. While one is unchanged, that saves marking twice.
        if rubric != "strict" and (ROOT / name).exists() and filecmp.cmp(ROOT / name, files / name, shallow=False):
            return report(answer, "strict").marks[rubric]
        return report(answer, rubric).score

    marks = LADDER[answer]["marks"]
    assert {rubric: mark(rubric) for rubric in marks} == marks


@pytest.mark.parametrize("answer", ANSWERS)
def test_the_simulated_times_are_the_same(report, answer):
    present, released = report(answer, "strict"), LADDER[answer]
    tolerance = 0.1 if answer in THROUGH_SRAM else 1e-9
    if answer.startswith("nms-"):  # timed on scenes that are drawn anew, so that no table can learn them
        tolerance = 0.25
    if answer.startswith("sbc-simt"):  # timed on a ragged batch too, and the slower counts
        tolerance = 0.15
    for name in ("kernel_ms", "latency_ms"):
        assert getattr(present, name) == (released[name] and pytest.approx(released[name], rel=tolerance))
