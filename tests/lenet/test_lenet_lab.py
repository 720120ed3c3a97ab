import re
import tomllib

import numpy as np
import pytest

from labkit import graph, marking, practice
from labkit.compiler.cells import Cell
from labkit.graph.gpu import GpuSession
from labkit.labs.lenet.lab import rules
from labkit.loading import load
from labkit.models import lenet
from labkit.paths import course_files

LADDER = course_files("solutions") / "ladder" / "lenet"


@pytest.mark.parametrize("points", [20, 45, 70, 85, 100])
def test_a_ladder_answer_gets_its_mark_on_a_secret_seed(points):
    cells = [Cell((LADDER / f"{points}.py").read_text(encoding="utf-8"), "answer.py")]
    assert marking.mark("lenet", cells, seed="5be1c07d").score == points


@pytest.mark.parametrize(
    ("step", "right", "wrong", "words"),
    [
        ("relu_backward", "outputs[i] > 0", "outputs[i] >= 0", "> and not >="),
        ("relu_backward", "(outputs, gradient, result)", "(outputs, gradient)", "must take"),
        ("descend", "weights[i] - rate", "weights[i] + rate", "uphill"),
        ("descend", "result[i] = weights[i] -", "result[i] = weights[i] = weights[i] -", "writes to weights"),
        ("pool_backward", "c] > images", "c] >= images", "The last of equal values"),
        ("pool_backward", "result[n, row, column, c] = 0", "pass", "even those that are 0"),
        ("filter_backward", "result[dy, dx, c, k] =", "result[dx, dy, c, k] =", "swapped"),
        ("filter_backward", "range(gradient.shape[0])", "range(1)", "Only the first image"),
    ],
)
def test_a_usual_slip_is_named(step, right, wrong, words, tmp_path):
    text = (LADDER / "70.py").read_text(encoding="utf-8")
    assert right in text
    (tmp_path / "answer.py").write_text(text.replace(right, wrong), encoding="utf-8")
    report = marking.check("lenet", tmp_path / "answer.py", step=step)
    assert not report and words in repr(report)


def test_the_best_answers_kernels_train_lenet_as_tensorflow_does():
    """So the lab's NumPy references, which that answer matches, are TensorFlow's ops."""
    answer, digits = load(LADDER / "100.py"), lenet.generated(2, seed=3)
    kernels = ["relu_backward", "descend", "pool_backward"]
    definition = lenet.training_graph(lenet.initial_weights())
    mine = GpuSession(definition, rules=rules(answer[name] for name in [*kernels, "launch_filter_backward"]))
    results = []
    for session in (mine, graph.Session(definition)):
        session.run("initialise", {})
        results.append(session.run([*lenet.GRADIENTS, "train"], lenet.feeds(digits.images, digits.labels)))
        if session is mine:
            used = {launch.kernel for launch in mine.timeline.launches}
        results[-1] += session.run(lenet.WEIGHTS, {})
    assert used >= {*kernels, "filter_backward"}
    assert not used & {"relu_grad", "sgd", "max_pool_grad", "conv2d_filter_grad"}
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_the_lesson_quotes_the_rubrics_limits_and_the_predictions_are_right():
    parts = tomllib.loads((course_files("grading") / "rubrics/lenet/strict.toml").read_text(encoding="utf-8"))["parts"]
    limits = [part["filter_backward_cycles"]["at_most"] for part in parts.values() if "filter_backward_cycles" in part]
    text = (course_files("solutions") / "lenet/lenet.py").read_text(encoding="utf-8")
    assert re.findall(r"\| at most (\d+,\d+)", text) == [f"{limit:,}" for limit in limits]

    session = GpuSession(lenet.inference_graph(lenet.initial_weights()), optype_black_list=["Relu"])
    session.run("probabilities", lenet.feeds(np.zeros((28, 28))))
    assert practice.check("lenet_fallback_copies", sum(step.placement == "pcie" for step in session.timeline.nodes) - 2)
    assert practice.check("lenet_terms_per_weight", 8 * 28 * 28) and practice.check("lenet_threads_in_use", 1.22)
