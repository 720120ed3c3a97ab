"""The ladder, the cases, and the reference answer against TensorFlow."""

import itertools
import re
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit import bang, labs, marking, practice
from labkit.graph.tf import tf
from labkit.labs.bmm import exercises_mlu as bmm
from labkit.labs.bmm import products as bmm_cases
from labkit.labs.bmm.products import Product
from labkit.marking.cases import errors
from labkit.marking.rubric import load_rubric
from labkit.marking.trials import Trial
from labkit.paths import course_files

STRICT = tomllib.loads(load_rubric(labs.find("bmm-mlu"), "strict").text)


@pytest.mark.parametrize("points", [60, *(pytest.param(each, marks=pytest.mark.slow) for each in (70, 80, 90)), 100])
@pytest.mark.slow
def test_a_ladder_answer_gets_its_mark(mark, answer, points):
    report = mark(answer(points), rubric="strict")
    assert report.score == report.marks["strict"] == points
    assert report.marks["textbook"] >= points
    assert report.accuracy >= 0.85 and report.float_accuracy >= 0.85
    if points == 100:
        assert f"{STRICT['measured']['workload_cycles']:,} simulated cycles" in str(report.figures)


def test_the_lesson_quotes_the_strict_rubrics_limits():
    text = (course_files("solutions") / "bmm-mlu/bmm-mlu.py").read_text(encoding="utf-8")
    quoted = {points: float(limit) for points, limit in re.findall(r"\| (\d+) \|.*at most ([\d.]+) times", text)}
    tiers = STRICT["tiers"].items()
    assert quoted == {points: tier["workload_cycles"]["times_reference"] for points, tier in tiers if points != "60"}


@pytest.mark.parametrize(
    ("points", "met", "next_idea"),
    [(70, "bmm_all_cores", "bmm_reuse"), (80, "bmm_reuse", "bmm_sram"), (90, "bmm_sram", "bmm_overlap")],
)
def test_each_middle_answer_meets_its_limit_on_cycles_and_misses_the_next(answer, define, points, met, next_idea):
    kernel = define(answer(points)).bmm
    assert practice.check(met, kernel)
    assert STRICT["tiers"][str(points + 10)]["hint"] in practice.check(next_idea, kernel).reason


@pytest.fixture(scope="module")
def operator(answer, define):
    return bang.Operator.declare(define(answer()).OPERATOR)


BATCH_AXIS = st.sampled_from([(1, 1), (2, 2), (1, 3), (3, 1)])
SIZE = st.sampled_from(bmm_cases.SIZES[:8]) | st.integers(1, 600)


@settings(max_examples=30)
@given(BATCH_AXIS, BATCH_AXIS, SIZE, SIZE, SIZE, st.booleans(), st.booleans())
def test_the_operator_agrees_with_tensorflow(operator, outer, inner, m, n, k, adj_x, adj_y):
    case = bmm.make_case(Product(*zip(outer, inner, strict=True), m, n, k, adj_x, adj_y), "property")
    inputs = case.make_inputs()
    expected = tf.linalg.matmul(*(each.astype(np.float32) for each in inputs), adjoint_a=adj_x, adjoint_b=adj_y).numpy()
    run = operator.run(inputs, case.attrs)
    assert run.outputs[0].shape == expected.shape
    assert errors(run.outputs[0], expected).diff1 < 0.002
    assert errors(bmm_cases.reference(inputs, case.attrs), expected).diff1 < 0.001
    assert not any(launch.warnings for launch in run.launches)


def test_hidden_data_follow_the_seed_and_the_sizes_reach_the_textbooks_largest():
    task = labs.find("bmm-mlu")
    first, again, other = ([(case.description, case.attrs) for case in task.cases(seed)] for seed in "aab")
    assert first == again != other
    drawn = bmm_cases.drawn_plain_products(bmm_cases.SIZES_SEED)
    assert max(product.k for product in drawn) == 3968 and max(product.m for product in drawn) == 513
    assert {case.cores for each in task.exercises for case in each.cases(0) if case.hidden} == {4, 16, None}


@pytest.mark.slow
@pytest.mark.parametrize("points", [70, 100])
def test_no_seed_fails_a_right_answer(answer, define, points):
    parts = define(answer(points))
    for exercise, seed in itertools.product(labs.find("bmm-mlu").exercises, range(4)):
        for case in (case for case in exercise.cases(seed) if case.hidden and not case.timed):
            readings = Trial(exercise, exercise.take(parts), case).readings
            assert readings["diff1"].value < 0.003 and readings["worst_share"].value < 0.05, case.description


@pytest.mark.slow
def test_the_best_answer_gets_100_with_bert_base(real_data, published):
    report = marking.check("bmm-mlu", course_files("solutions") / "ladder/bmm-mlu/100.py", edition="full")
    assert report.marks == {"textbook": 100, "strict": 100}
    assert report.accuracy >= 0.7 and report.sample_size >= 100
