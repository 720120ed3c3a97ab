"""The attention project: its reference, its ladder here and on an H100, and the short cuts that must not pay."""

import importlib
import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

import labkit
from labkit import labs, marking
from labkit.compiler.cells import Cell
from labkit.course import lessons
from labkit.graph.tf import tf
from labkit.labs.attention import lab_simt as project
from labkit.labs.attention.problem import Shape, reference
from labkit.loading import load
from labkit.marking.marker import examine
from labkit.runtime.operator import run_launcher

NAME = "attention-simt"
FILES = labs.find(NAME).files
POINTS = [60, 70, 80, 90, 100]
H100 = Path(__file__).parents[2] / "benchmarks" / "h100"
RECORDED = json.loads((H100 / "ladders.json").read_text(encoding="utf-8"))["cases"]
BEST = (FILES.answers / "100.py").read_text(encoding="utf-8")
slow = pytest.mark.slow


def test_the_reference_is_what_the_stock_nodes_compute():
    inputs = project.drawn(0, Shape(2, 3, 37, 32))
    query, key, value, penalty = map(np.float32, inputs)
    stock = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * 32**-0.5 + penalty) @ value
    assert np.allclose(reference(*inputs), stock, atol=2e-3)


def test_the_seed_draws_all_the_timed_data_and_some_of_its_lengths():
    timed = [[case for case in labs.find(NAME).cases(seed) if case.timed] for seed in range(8)]
    assert all(case.hidden for cases in timed for case in cases)
    assert len({tuple(case.description for case in cases) for cases in timed}) > 4
    first, second = (cases[0].make_inputs() for cases in timed[:2])
    assert not any(map(np.array_equal, first, second))


def test_the_lesson_quotes_the_rubrics_limits_and_neither_gives_a_hint():
    rubric = (FILES.rubrics / "strict.toml").read_text(encoding="utf-8")
    tiers, text = tomllib.loads(rubric)["tiers"], FILES.notebook.read_text(encoding="utf-8")
    quoted = {int(points): float(limit) for points, limit in re.findall(r"\| (\d+) \| at most ([\d.]+) times", text)}
    assert quoted == {points: tiers[str(points)]["kernel_cycles"]["times_reference"] for points in POINTS}
    assert not any("hint" in tier for tier in tiers.values()) and "mma_sync" not in text


@slow
@pytest.mark.parametrize("points", POINTS)
def test_each_answer_gets_its_mark_in_class(points):
    report = marking.mark(NAME, marking.read_answer(NAME, FILES.answers / f"{points}.py"), seed="in class")
    assert report.score == points and report.accuracy == report.float_accuracy > 0.85
    assert report.latency_ms == report.kernel_ms > 0


@slow
def test_the_feedback_has_a_launch_to_draw_and_it_is_a_visible_one():
    answer = marking.read_answer(NAME, FILES.answers / "100.py")
    first, second = (examine(NAME, answer, seed=seed).attempt.findings().launches for seed in ("one", "another"))
    assert len(first) == 1 and first[0].cycles == second[0].cycles
    assert first[0].grid[:2] == (8, 1)  # one head of 512 tokens, which no hidden case has


@slow
def test_the_plain_kernel_is_right_but_only_the_graph_earns_points():
    cells = [cell.source for cell in lessons.source_notebook(FILES.lesson).cells if "plain_attention" in cell.source]
    kernel, launcher = (each.replace("plain_attention", "attention") for each in cells)
    copied = [Cell(kernel, "cell 1"), Cell(launcher.replace("launch_plain", "launch_attention"), "cell 2")]
    assert marking.mark(NAME, copied).score == 0
    assert marking.mark(NAME, [*copied, Cell(BEST[BEST.index("@labkit.host\ndef attention_shape") :], "")]).score == 30


@pytest.mark.parametrize("points", [*(pytest.param(each, marks=slow) for each in POINTS[:-1]), 100])
def test_an_answer_gives_the_h100s_results_to_the_last_bit_or_so(points, monkeypatch):
    monkeypatch.syspath_prepend(H100)
    name = f"{NAME}/{points}/8 heads"
    path, launcher, inputs, output, _ = importlib.import_module("ladders").CASES[name]()
    with labkit.device(project.SLICE):
        (result,) = run_launcher(load(path)[launcher], inputs, [(output.shape, output.dtype)], {}).outputs
    on_the_card = np.array(RECORDED[name]["sample"].split(), np.float16)
    assert np.allclose(result.ravel()[:: result.size // 64 + 1], on_the_card, rtol=2**-10, atol=1e-4)
    assert np.abs(result.astype(float)).sum() == pytest.approx(RECORDED[name]["magnitude"], rel=1e-5)


def test_on_a_busy_h100_the_ladder_keeps_its_order():
    assert sorted(POINTS, key=lambda points: -RECORDED[f"{NAME}/{points}/264 heads"]["cycles"]) == POINTS


@slow
@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("x[e] - largest[e / 2 % 2]);", "x[e]);", "infinite or NaN"),
        ("float x = scores[j].x[e] * scale", "float x = half(scores[j].x[e]) * scale", "need float32"),
        ("float(penalty[blockIdx.y / heads * tokens + j])", "0", "penalty is not added"),
        ("blockIdx.y / heads * tokens + j", "j", "first text's penalty"),
        ("scale = rsqrtf(SIZE)", "scale = 1", "square root"),
        ("    __pipeline_wait_prior(0);\n", "", "race"),
        ("    if size == 64:", "    for _ in range(2):\n      if size == 64:", "asks for one kernel"),
    ],
)
def test_a_mistake_or_a_short_cut_fails_and_is_explained(right, wrong, words, tmp_path):
    for name in ("100.py", "in_registers.cu"):
        text = (FILES.answers / name).read_text(encoding="utf-8").replace(right, wrong)
        (tmp_path / name).write_text(text.replace("    else:", "      else:") if "range(2)" in text else text)
    said = labkit.check(NAME, tmp_path / "100.py", step="kernel")
    assert not said and words in " ".join(repr(said).split())


@slow
def test_the_best_answer_gets_100_on_the_published_model(real_data):
    report = labkit.check(NAME, FILES.answers / "100.py", edition="full")
    assert report.score == 100 and report.accuracy > 0.2
