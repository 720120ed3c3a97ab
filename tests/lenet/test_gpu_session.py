import numpy as np
import pytest

import labkit
from labkit import graph, views
from labkit.graph.gpu import GpuSession
from labkit.graph.tf import tf

X = {"x": np.float32([[1, -2], [3, 4]])}


def built(body):
    with tf.Graph().as_default() as made:
        body(tf.compat.v1.placeholder(tf.float32, (None, 2), "x"))
        tf.compat.v1.variables_initializer(tf.compat.v1.global_variables(), name="init")
    return made.as_graph_def()


def chain(x):
    tf.nn.relu(tf.nn.elu(tf.nn.relu(x * 2), name="elu"), name="y")


def regression(x, optimiser=None):
    weights = tf.Variable(tf.random.stateless_normal((2, 1), (1, 2)), name="w")
    count = tf.Variable(0, dtype=tf.int64, trainable=False, name="count")
    loss = tf.reduce_mean(tf.square(tf.matmul(x, weights) - 1), name="loss")
    (optimiser or tf.compat.v1.train.GradientDescentOptimizer(0.05)).minimize(loss, count, name="step")
    tf.identity(weights, name="weights")
    tf.identity(count, name="steps")


def test_tensors_cross_the_link_only_when_they_must():
    session = GpuSession(built(chain))
    np.testing.assert_array_equal(session.run("y", X), [[2, 0], [6, 8]])
    ops = ["CopyToGPU", "Mul", "Relu", "CopyToHost", "Elu", "CopyToGPU", "Relu", "CopyToHost"]
    assert [step.op for step in session.timeline.nodes] == ops
    assert session.timeline.kernel_seconds == sum(each.seconds for each in session.timeline.launches) > 0
    text = views.ops(session.timeline).text
    assert "3 launches" in text and "Elu" in text


def test_any_tensor_can_be_fed_and_the_device_in_force_is_used():
    session = GpuSession(built(chain))
    with labkit.device("h100"):
        np.testing.assert_array_equal(session.run("y", {"elu": [[-1, 5]]}), [[0, 5]])
    assert [launch.device.name for launch in session.timeline.launches] == ["h100"]


@pytest.mark.parametrize("barred", [(), "*", ["ResourceApplyGradientDescent", "MatMul"]])
def test_variables_learn_as_tensorflows_do_whatever_the_placement_and_batch(barred):
    definition = built(regression)
    session = GpuSession(definition, optype_black_list=barred)
    assert session.run("init") is None
    with tf.Graph().as_default(), tf.compat.v1.Session() as oracle:
        tf.import_graph_def(definition, name="")
        oracle.run("init")
        for feed in (X["x"], X["x"][:1], X["x"]):
            expected = oracle.run("loss:0", {"x:0": feed})
            oracle.run("step", {"x:0": feed})
            assert session.run(["step", "loss"], {"x": feed})[1] == pytest.approx(expected, rel=1e-5)
        assert ("sgd" in {launch.kernel for launch in session.timeline.launches}) == (barred == ())
        np.testing.assert_allclose(session.run("weights"), oracle.run("weights:0"), rtol=1e-5)
    assert session.run("steps") == 3


def test_a_run_that_fails_changes_no_variable():
    def body(x):
        regression(x)
        with tf.control_dependencies([tf.compat.v1.get_default_graph().get_operation_by_name("step")]):
            tf.reshape(x, (3, -1), name="broken")

    session = GpuSession(built(body))
    session.run("init")
    before = session.run("weights")
    with pytest.raises(graph.SessionError, match="'broken' cannot run"):
        session.run("broken", X)
    np.testing.assert_array_equal(session.run("weights"), before)


@pytest.mark.parametrize(
    ("fetch", "feeds", "words"),
    [
        ("los", X, "Did you mean 'loss'"),
        ("loss:1", X, "fewer outputs"),
        ("loss", {}, "'x' is needed"),
        ("loss", {"x": np.zeros(3)}, r"\(None, 2\), not \(3,\)"),
        ("loss", {"x": [["a", "b"]]}, "must be an array of float32"),
        ("loss", {"w": 1, **X}, "no tensor of numbers"),
        ("loss", X, "'w' has no value yet"),
    ],
)
def test_a_bad_run_is_refused_with_its_cause(fetch, feeds, words):
    with pytest.raises(graph.GraphError, match=words):
        GpuSession(built(regression)).run(fetch, feeds)


def test_an_optimiser_with_no_kernel_and_a_misspelt_op_are_refused():
    with pytest.raises(graph.SessionError, match="ResourceApplyAdam, which a GpuSession cannot run"):
        GpuSession(built(lambda x: regression(x, tf.compat.v1.train.AdamOptimizer()))).run("step", X)
    with pytest.raises(graph.SessionError, match="Did you mean 'Relu'"):
        GpuSession(built(chain), optype_black_list=["Rellu"])
