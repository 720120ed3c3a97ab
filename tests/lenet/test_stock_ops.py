"""Each stock op on the simulated GPU, and its gradient, against TensorFlow's own CPU kernels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit import cuda, graph
from labkit.graph import stock
from labkit.graph.gpu import GpuSession
from labkit.graph.tf import tf


def normal(*shape):
    return np.random.default_rng([7, *shape]).normal(size=shape).astype(np.float32)


def compared(function, *arrays, gradients=True):
    """The session, once the function's result and its gradients have been found to be TensorFlow's."""
    with tf.Graph().as_default() as built:
        inputs = [tf.compat.v1.placeholder(array.dtype, array.shape) for array in arrays]
        outputs, feeds = [function(*inputs)], {each.name: array for each, array in zip(inputs, arrays, strict=True)}
        if gradients:
            seed = tf.compat.v1.placeholder(tf.float32, outputs[0].shape)
            feeds[seed.name] = normal(*outputs[0].shape)
            outputs += tf.gradients(outputs[0], [each for each in inputs if each.dtype.is_floating], seed)
    names = [each.name for each in outputs]
    session = GpuSession(built.as_graph_def())
    with graph.Session(built.as_graph_def()) as oracle:
        for actual, expected in zip(session.run(names, feeds), oracle.run(names, feeds), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5, strict=True)
    return session


def on_host(session):
    return {step.op: step.note for step in session.timeline.nodes if step.placement == "host"}


def cross_entropy(logits, labels):
    return tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels)[0]


PICTURES = normal(2, 7, 6, 3)
CASES = {
    "convolution": (lambda x, w: tf.nn.conv2d(x, w, (2, 1), "SAME"), PICTURES, normal(4, 3, 3, 5)),
    "max pool": (lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), np.rint(PICTURES)),
    "average pool": (lambda x: tf.nn.avg_pool2d(x, (3, 2), 2, "SAME"), PICTURES),
    "few rows": (lambda a, b: tf.matmul(a, b), normal(3, 5), normal(5, 33)),
    "many rows": (lambda a, b: tf.matmul(a, b, transpose_a=True, transpose_b=True), normal(35, 17), normal(19, 35)),
    "bias and relu": (lambda x, b: tf.nn.relu(tf.nn.bias_add(x, b)), normal(5, 9, 7, 3), normal(3)),
    "sigmoid and tanh": (lambda x: tf.sigmoid(x) + tf.tanh(x), np.append(normal(130), np.float32([-200, 0, 200]))),
    "arithmetic": (lambda a, b: (a - b) * a / tf.exp(b), normal(2, 1, 5), normal(3, 1)),
    "sums": (lambda x: tf.reduce_sum(x, (0, -2), keepdims=True) + tf.reduce_mean(x), PICTURES),
    "one number": (lambda a, b: -a * b, normal(), normal()),
    "softmax": (lambda x: tf.nn.softmax(x), 60 * normal(2, 3, 70)),
    "cross entropy": (cross_entropy, 40 * normal(5, 37), np.int32([0, 36, 5, 5, 33])),
    "moving": (lambda x: tf.transpose(x, (3, 0, 2, 1)), PICTURES),
}
FORWARD_ONLY = {
    "log": (lambda x: tf.math.log(tf.square(x)), normal(9)),
    "argmax": (lambda x: tf.argmax(x, 1), np.rint(PICTURES)),
    "pad": (lambda x: tf.pad(tf.squeeze(tf.expand_dims(x, -1)), [[1, 0], [2, 3]]), normal(2, 3)),
    "broadcast": (lambda x: tf.broadcast_to(x, (2, 3, 4)), normal(3, 1)),
}


def test_every_kernel_gives_tensorflows_results_with_no_help_from_the_host():
    used = set()
    for name, (function, *arrays) in (CASES | FORWARD_ONLY).items():
        session = compared(function, *arrays, gradients=name in CASES)
        assert on_host(session) == {}, name
        used |= {launch.kernel for launch in session.timeline.launches}
    assert set(stock.KERNELS) - used == {"sgd"}  # which needs a variable: see test_session.py
    assert len(stock.KERNELS) >= 30


pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))


@settings(max_examples=15)
@given(extra=pairs, window=pairs, stride=pairs, channels=pairs, padding=st.sampled_from(["VALID", "SAME"]))
def test_windows_of_any_size_stride_and_padding(extra, window, stride, channels, padding):
    shrunk = padding == "SAME" and channels[0] > 2  # then the window may be larger than the picture
    images = normal(2, *(extra if shrunk else np.add(extra, window) - 1), channels[0])

    def layers(x, filters, ties):
        pools = tf.nn.max_pool2d(ties, window, stride, padding) + tf.nn.avg_pool2d(x, window, stride, padding)
        return tf.nn.conv2d(x, filters, stride, padding) + tf.reduce_sum(pools, 3, keepdims=True)

    assert on_host(compared(layers, images, normal(*window, *channels), np.rint(images))) == {}


@pytest.mark.parametrize(
    ("function", "array", "op", "reason"),
    [
        (lambda x: tf.nn.elu(x), normal(4), "Elu", "no kernel for Elu"),
        (lambda x: tf.nn.relu(x), normal(4).astype(np.float64), "Relu", "float32, not float64"),
        (lambda x: tf.nn.relu(x), normal(0, 3), "Relu", "empty"),
        (lambda x: x + x, normal(2, 1, 2, 1, 2), "AddV2", "over 4 dimensions"),
        (lambda x: tf.tile(x, [2]), normal(3), "Tile", "size 1"),
        (lambda x: tf.nn.conv2d(x, normal(2, 2, 3, 1), 1, "VALID", dilations=2), PICTURES, "Conv2D", "dilation"),
        (
            lambda x: tf.nn.conv2d(x, normal(2, 2, 3, 1), 1, [[0, 0], [1, 2], [0, 1], [0, 0]]),
            PICTURES,
            "Conv2D",
            "EXPL",
        ),
    ],
)
def test_what_no_kernel_takes_runs_on_the_host_and_says_why(function, array, op, reason):
    session = compared(function, array, gradients=False)
    assert reason in on_host(session)[op]
    assert [step.placement for step in session.timeline.nodes] == ["host"]


def test_a_label_that_is_no_class_gives_nan_and_no_fault():
    labels = cuda.to_device(np.int32([-1, 1, 4]))
    losses, _ = stock.classifying.loss_and_gradient(cuda.to_device(normal(3, 4)), labels)
    assert np.isnan(losses.copy_to_host()).tolist() == [True, False, True]


def test_the_library_refuses_arrays_that_do_not_fit():
    with pytest.raises(stock.UnsupportedError, match="cannot be multiplied"):
        stock.matrices.matmul(cuda.to_device(normal(2, 3)), cuda.to_device(normal(4, 2)))
    with pytest.raises(stock.UnsupportedError, match="to_device"):
        stock.convolution.convolve(PICTURES, PICTURES)
