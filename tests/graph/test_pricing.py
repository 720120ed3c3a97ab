import numpy as np
import pytest

from labkit import graph
from labkit.graph import QuantisationConfig, SessionOptions
from labkit.graph.tf import tf

INT8 = QuantisationConfig.parse("int_op_list = Conv, FC, BatchMatMul")


def steps(latency):
    return [(node.name, node.placement) for node in latency.nodes]


def cost(latency, name):
    return next(node for node in latency.nodes if node.name == name and node.placement != "pcie")


@pytest.fixture
def wide_layer(build):
    """A layer with many weights, which are a placeholder with a shape."""
    model = build(lambda input: tf.nn.conv2d(input("x", (None, 16, 16, 512)), input("w", (3, 3, 512, 512)), 1, "SAME"))

    def seconds(batch=1, **options):
        latency = graph.price(model, {"x": (batch, 16, 16, 512)}, options=SessionOptions(**options), quantisation=INT8)
        return cost(latency, "Conv2D").seconds

    return seconds


def test_weights_and_calibration_make_no_difference(model, images, shapes):
    expected = graph.price(graph.quantise(model, INT8, images).graph, shapes)
    assert graph.price(graph.without_weights(model), shapes, quantisation=INT8).table(None) == expected.table(None)
    assert [where for _, where in steps(expected)] == ["pcie", *["mlu"] * 11, "pcie"]
    assert expected.milliseconds == pytest.approx(1e3 * sum(node.seconds for node in expected.nodes))
    assert "simulated" in expected.table(3) and "10 other steps" in expected.table(3)


def test_float_convolutions_fall_back_to_the_host_and_pay_for_the_copies(model, shapes):
    latency = graph.price(model, shapes, outputs=["relu"])
    expected = [("wide", "mlu"), ("wide", "pcie"), ("conv_1", "host"), ("conv_1", "pcie"), ("relu", "mlu")]
    assert steps(latency)[-6:] == [*expected, ("relu", "pcie")]
    assert "not quantised" in cost(latency, "conv_1").note
    assert latency.nodes[-1].seconds == pytest.approx(10e-6 + 8 * 16 * 8 * 4 / 15.75e9)


def test_the_black_list(model, shapes):
    def price(ops):
        return graph.price(model, shapes, options=SessionOptions(optype_black_list=ops), quantisation=INT8)

    assert [name for name, where in steps(price("Relu, Tanh")) if where == "host"] == ["relu", "score"]
    assert price(["Relu"]).seconds > price([]).seconds
    assert {where for _, where in steps(price("*"))} == {"host"}
    pinned = QuantisationConfig.parse("device_mode = mlu")
    with pytest.raises(graph.SessionError, match="'relu' is pinned"):
        graph.price(model, shapes, options=SessionOptions(optype_black_list="Relu"), quantisation=pinned)


def test_a_tensor_crosses_the_link_once_under_any_name(build):
    def network(input):
        x = input("x", (4, 64))
        tf.cumsum(tf.exp(x, name="a") + tf.reshape(tf.identity(x), tf.shape(x)), name="odd")

    latency = graph.price(build(network), {"x": (4, 64)})
    assert steps(latency) == [("x", "pcie"), ("a", "mlu"), ("add", "mlu"), ("add", "pcie"), ("odd", "host")]


def test_fusion_stops_at_a_result_that_is_needed_elsewhere(model, shapes):
    assert cost(graph.price(model, shapes, quantisation=INT8), "relu").note == "fused into conv_1"
    assert cost(graph.price(model, shapes, quantisation=INT8, outputs=["conv_1", "score"]), "relu").seconds > 0


def test_each_option_moves_the_time(wide_layer):
    assert wide_layer(core_num=1) > wide_layer(core_num=4) >= wide_layer() > wide_layer(core_version="MLU370")
    assert wide_layer(precision="float") > wide_layer(precision="int16") > wide_layer(precision="int8")
    by_groups = [wide_layer(model_parallelism=groups) for groups in (1, 2, 4, 8, 16)]
    assert wide_layer() == min(by_groups) < by_groups[0]
    assert wide_layer(batch=16, data_parallelism=16) > wide_layer(batch=16)
    with pytest.raises(graph.SessionError, match="does not divide the batch"):
        wide_layer(data_parallelism=4)


def test_int16_layers_need_int16_precision(model, shapes):
    config = QuantisationConfig.parse("quantization_type = int16")
    with pytest.raises(graph.SessionError, match="'conv_1' is quantised to int16"):
        graph.price(model, shapes, options=SessionOptions(precision="int8"), quantisation=config)


def test_a_custom_node_costs_its_real_launch(edited, operator, shapes, images):
    launched = operator.run([images[:1].astype(np.float16)])
    assert cost(graph.price(edited, shapes, [operator]), "centre").seconds == launched.seconds
    assert cost(graph.price(edited, shapes, [operator], operator_seconds={"Centre": 0.25}), "centre").seconds == 0.25


def test_short_pieces_make_a_split_slow_in_any_graph(build):
    def seconds(axis):
        model = build(lambda input: tf.split(input("x", (2, 50_000, 2)), 2, axis, name="y"))
        return cost(graph.price(model, {"x": (2, 50_000, 2)}, outputs=["y:0", "y:1"]), "y").seconds

    assert seconds(2) > 30 * seconds(0)


def test_an_attention_layer_and_a_detectors_neck_stay_on_the_card(build):
    def network(input):
        words = tf.gather(input("table", (1000, 128)), input("ids", (2, 32), tf.int32))
        mean = tf.reduce_mean(words, -1, keepdims=True)
        words = (words - mean) * tf.math.rsqrt(tf.reduce_mean(tf.math.squared_difference(words, mean), -1, True))
        heads = tf.transpose(tf.reshape(tf.matmul(words, input("w", (128, 128))), (2, 32, 2, 64)), (0, 2, 1, 3))
        mixed = tf.matmul(tf.nn.softmax(tf.matmul(heads, heads, adjoint_b=True)), heads)
        tf.stack(tf.unstack(tf.math.erf(mixed)[:, :, 1:, ::2], axis=1), axis=-1)

        picture = tf.pad(input("picture", (1, 14, 14, 32)), [[0, 0], [1, 1], [1, 1], [0, 0]])
        picture = tf.nn.depthwise_conv2d(picture, input("d", (3, 3, 32, 1)), [1] * 4, "SAME")
        picture = tf.nn.leaky_relu(tf.nn.conv2d(picture, input("g", (3, 3, 8, 16)), 1, "SAME"))
        tf.compat.v1.image.resize_nearest_neighbor(tf.nn.max_pool2d(picture, 2, 2, "SAME"), (16, 16))

    latency = graph.price(build(network), {"ids": (2, 32), "picture": (1, 14, 14, 32)}, quantisation=INT8)
    assert [where for _, where in steps(latency) if where != "mlu"] == ["pcie"] * 4
    assert all(0 < node.seconds < 1e-3 for node in latency.nodes if not node.note.startswith("fused"))


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({}, "must give the shape of 'image'"),
        ({"image": (1, 8, 8, 3)}, "'image' has the shape"),
        ({"image": (0, 8, 16, 3)}, "positive whole numbers"),
        ({"relu": (1,)}, "not an input"),
    ],
)
def test_wrong_shapes(model, given, complaint):
    with pytest.raises(graph.GraphError, match=complaint):
        graph.price(model, given)


def test_a_node_that_cannot_take_its_shapes_is_named(build):
    model = build(lambda input: tf.add(input("a", None), input("b", None), name="total"))
    with pytest.raises(graph.GraphError, match=r"'total' \(AddV2\) cannot take float32 \[2\]; float32 \[3\]"):
        graph.price(model, {"a": (2,), "b": (3,)})
