"""The variants of the two BERT labs: a layout and a fused activation."""

import itertools

import numpy as np
import pytest

from labkit import labs, marking, practice
from labkit.graph.tf import tf
from labkit.labs.bmm.problem import TENSORS, Problem
from labkit.labs.bmm.products import Product
from labkit.loading import load
from labkit.marking import carried, catalogue
from labkit.marking.trials import Trial
from labkit.runtime import devices

LABS = ["bmm-mlu", "bmm-simt"]
CODES = [f"code{number}" for number in range(20)]


@pytest.fixture(autouse=True)
def no_variant_is_left_in_use(monkeypatch):
    monkeypatch.setattr(catalogue, "_course", None)
    monkeypatch.setattr(catalogue, "_variants", {})


def kinds(name):
    """One variant for each pair of structural choices. The slope is only a constant."""
    found = (labs.find(name, code) for code in CODES)
    return {(lab.problem.heads_first, lab.problem.activated): lab for lab in found}


def is_wrong(lab, exercise, answer, case):
    with devices.device(lab.device):
        trial = Trial(exercise, exercise.take(answer), case)
    return bool(trial.error) or trial.readings["diff1"].value > 0.01


@pytest.mark.parametrize(("heads_first", "activated"), list(itertools.product(TENSORS, TENSORS)))
def test_the_expected_result_is_tensorflows(heads_first, activated):
    def turned(name, tensor):
        return tf.transpose(tensor, [1, 0, 2, 3]) if name == heads_first else tensor

    def leaky(name, tensor):
        return tf.nn.leaky_relu(tensor, 0.25) if name == activated else tensor

    problem = Problem(heads_first, activated, 0.25)
    case = problem.posed(Product((2, 3), (1, 3), 9, 10, 63).case(0))
    inputs = case.make_inputs()
    left, right = (leaky(name, turned(name, np.float32(each))) for name, each in zip(TENSORS, inputs, strict=False))
    theirs = turned("result", leaky("result", tf.linalg.matmul(left, right, adjoint_b=True)))
    np.testing.assert_allclose(problem.reference(inputs, case.attrs), theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", LABS)
def test_over_20_variants_every_published_answer_fails_the_first_case(name):
    published = [load(path) for path in labs.find(name).files.answers.rglob("*.py")]
    for lab in (labs.find(name, code) for code in CODES):
        kernel = lab.exercises[0]
        with devices.device(lab.device):
            trials = [Trial(kernel, kernel.take(answer), kernel.cases(0)[0]) for answer in published]
        assert all(trial.readings["diff1"].value > 0.05 for trial in trials), lab.problem


@pytest.mark.slow
@pytest.mark.parametrize("name", LABS)
def test_the_derived_best_answer_of_each_kind_is_right(name):
    for lab in kinds(name).values():
        best = load(lab.files.answers / "100.py")
        for exercise in lab.exercises:
            cases = [case for case in exercise.cases(0) if not (case.hidden or case.timed)]
            assert not any(is_wrong(lab, exercise, best, case) for case in cases), lab.problem


@pytest.mark.slow
@pytest.mark.parametrize("name", LABS)
def test_a_variant_runs_in_the_model(name):
    lab = labs.find(name, CODES[0])
    report = marking.mark(lab, marking.read_answer(name, lab.files.answers / "100.py"), rubric="strict")
    assert set(report.marks.values()) == {100} and report.accuracy > 0.85, report


def test_the_activation_alone_does_not_repair_a_published_answer(ladder_text, define):
    lab = next(lab for (_, activated), lab in kinds("bmm-simt").items() if activated == "result")
    answer = define(ladder_text("bmm-simt", 90, {"] = total": f"] = max(total, total * {lab.problem.slope})"}))
    first, *others = lab.cases(0)[:4]
    assert not is_wrong(lab, lab.exercises[0], answer, first) and is_wrong(lab, lab.exercises[0], answer, others[-1])


def test_a_self_check_follows_the_notebooks_variant():
    def plain(left, right):
        return (np.float32(left) @ np.float32(right).mT).astype(np.float16)

    assert practice.check("bmm_numpy", plain)
    carried.marked_on("bmm-mlu", variant="code0")
    assert "leaky ReLU is missing" in repr(practice.check("bmm_numpy", plain))
