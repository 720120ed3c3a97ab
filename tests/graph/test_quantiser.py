import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from labkit import graph
from labkit.graph import calibration
from labkit.graph.rounding import FixedPoint, histogram, search_threshold
from labkit.graph.tf import tf


def quantise(model, text, samples, **options):
    return graph.quantise(model, graph.QuantisationConfig.parse(text), samples, **options)


def distance(actual, expected):
    return np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected.astype(float))


def rounded(values, threshold, bits=8):
    """TensorFlow's own quantiser is the oracle."""
    return tf.quantization.quantize_and_dequantize_v2(
        values, -threshold, threshold, num_bits=bits, range_given=True, narrow_range=True
    ).numpy()


def test_position_and_scale_of_worked_examples():
    for threshold, bits, position, scale in [
        (127, 8, 0, 1),
        (1, 8, -6, 127 / 64),
        (255, 8, 2, 508 / 255),
        (0, 16, 0, 1),
    ]:
        form = FixedPoint.covering(threshold, bits)
        assert (form.position, form.scale) == (position, pytest.approx(scale))


@given(st.floats(1e-20, 1e20), st.sampled_from([8, 16]))
def test_the_threshold_lands_on_the_largest_integer_and_more_saturates(threshold, bits):
    form, largest = FixedPoint.covering(threshold, bits), 2 ** (bits - 1) - 1
    assert 1 - 1e-12 <= form.scale < 2
    assert form.integers(np.array([1, -1, 3, -3]) * threshold).tolist() == [largest, -largest, largest, -largest - 1]


def test_search_finds_what_trying_every_threshold_finds():
    values = np.random.default_rng(0).laplace(size=200_000).astype(np.float32)
    values[0] = 25

    def error(threshold):
        return FixedPoint.covering(threshold, 8).squared_errors(values).sum()

    found = search_threshold(histogram(values), 25, 8)
    assert error(found) < 1.03 * min(map(error, np.linspace(2, 25, 100))) < 0.7 * error(25)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("by_channel", [False, True])
@pytest.mark.parametrize("kind", ["conv", "fc", "fc transposed"])
def test_a_layer_computes_on_rounded_values(build, plain_run, kind, by_channel, bits):
    random = np.random.default_rng(3)
    data = random.uniform(-4, 4, (1, 5, 5, 6) if kind == "conv" else (7, 6)).astype(np.float32)
    data.flat[0] = 4
    weights = random.normal(size=(3, 3, 6, 4) if kind == "conv" else (6, 4)) * [1, 0.1, 5, 0.01]
    weights = weights.astype(np.float32)

    def layer(left, right):
        if kind == "conv":
            return tf.nn.conv2d(left, right, 2, "SAME", name="y")
        return tf.matmul(left, right if kind == "fc" else right.T, transpose_b=kind != "fc", name="y")

    model = build(lambda input: layer(input("x", data.shape), weights))
    result = quantise(model, f"quantization_type = int{bits}\nchannel_quantization = {by_channel}", [{"x": data}])
    channels = [
        rounded(channel, np.abs(channel if by_channel else weights).max(), bits)
        for channel in np.moveaxis(weights, -1, 0)
    ]
    expected = layer(rounded(data, 4.0, bits), np.stack(channels, -1)).numpy()
    actual = plain_run(result.graph, "y", x=data)
    assert distance(actual, expected) < 2e-6 < distance(actual, layer(data, weights).numpy())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_both_operands_of_a_batch_product_are_rounded(build, plain_run, dtype):
    left, right = np.random.default_rng(4).uniform(-1, 1, (2, 3, 4, 5)).astype(dtype)
    left.flat[0], right.flat[0] = 2, 8
    model = build(lambda input: tf.matmul(*(input(name, (3, 4, 5), dtype) for name in "ab"), adjoint_b=True, name="y"))
    result = quantise(model, "int_op_list = BatchMatMul", [{"a": left, "b": right}])
    expected = rounded(left.astype("f"), 2.0) @ rounded(right.astype("f"), 8.0).transpose(0, 2, 1)
    actual = plain_run(result.graph, "y", a=left, b=right)
    assert actual.dtype == dtype and distance(actual, expected) < 1e-3 < distance(actual, left @ right.mT)
    assert [node.placement for node in graph.price(result.graph, {"a": left.shape, "b": right.shape}).nodes][2] == "mlu"


def test_lrn_sees_rounded_values(build, plain_run):
    data = np.linspace(-2, 2, 64, dtype=np.float32).reshape(1, 2, 2, 16)
    model = build(lambda input: tf.nn.lrn(input("x", data.shape), name="y"))
    actual = plain_run(quantise(model, "int_op_list = LRN", [{"x": data}]).graph, "y", x=data)
    assert distance(actual, tf.nn.lrn(rounded(data, 2.0)).numpy()) < 1e-6 < distance(actual, tf.nn.lrn(data).numpy())


def test_a_poor_config_costs_accuracy(model, images, plain_run):
    exact = plain_run(model, "score", image=images)
    fine, usual, poor = (
        distance(plain_run(quantise(model, text, images).graph, "score", image=images), exact)
        for text in ("quantization_type = int16", "quantization_type = int8", "std = 255")
    )
    assert fine < 1e-3 < usual < 0.05 and poor > 0.5


@pytest.mark.parametrize("by_channel", [False, True])
def test_searching_lowers_the_error_of_long_tailed_weights(build, plain_run, by_channel):
    weights = np.random.default_rng(5).laplace(size=(40_000, 2)).astype(np.float32)
    model = build(lambda input: tf.matmul(input("x", (1, 40_000)), weights, name="y"))
    errors = []
    for method in ("naive", "threshold_search"):
        text = f"weight_quantization_alg = {method}\nchannel_quantization = {by_channel}"
        (layer,) = quantise(model, text, [{"x": np.ones((1, 40_000))}]).layers
        errors.append(layer.formats[1].squared_errors(weights).sum())
    assert errors[1] < errors[0]


def test_searching_clips_an_outlying_activation(build):
    data = np.random.default_rng(6).normal(size=(30_000, 4))
    data[0, 0] = 32
    model = build(lambda input: tf.matmul(input("x", data.shape), np.eye(4, dtype="f"), name="y"))
    naive, searched = (
        127 / quantise(model, f"activation_quantization_alg = {method}", [{"x": data}]).layers[0].formats[0].factor
        for method in ("naive", "threshold_search")
    )
    assert naive == 32 and searched < 0.95 * naive


@pytest.mark.parametrize(
    ("text", "largest"),
    [
        ("color_mode = rgb\nmean = 200, 0, 0", 100),
        ("color_mode = bgr\nmean = 200, 0, 0", 200),
        ("std = 4", 50),
        ("std = 4\ncalibration = no_preprocess_cali", 200),
        ("mean = 200, 100, 50\ncrop = 8, 8\ncalibration = yolov3_preprocess_cali", 78),
        ("num_runs = 1\nbatch_size = 1", 20),
        ("num_runs = 1\nbatch_size = 2", 200),
    ],
)
def test_preprocessing_decides_the_range(build, text, largest):
    model = build(lambda input: tf.nn.conv2d(input("x", (1, None, None, 3)), np.ones((1, 1, 3, 1), "f"), 1, "SAME"))
    bright = np.full((4, 8, 3), (200, 100, 50), np.uint8)
    samples = [bright // 10, bright] if "num_runs" in text else [bright]
    assert 127 / quantise(model, text, samples).layers[0].formats[0].factor == pytest.approx(largest)


def test_with_convfirst_the_graph_takes_raw_pixels(build, plain_run, images, model):
    weights = np.random.default_rng(7).normal(size=(3, 3, 3, 2)).astype("f")
    simple = build(lambda input: tf.nn.conv2d(input("x", (None, 8, 16, 3)), weights, 1, "SAME", name="y"))
    text = "mean = 100, 110, 120\nstd = 64\nuse_convfirst = "
    inside, outside = (quantise(simple, text + flag, images).graph for flag in ("True", "False"))
    prepared = (images - np.array([100, 110, 120], "f")) / 64
    np.testing.assert_array_equal(plain_run(inside, "y", x=images), plain_run(outside, "y", x=prepared))
    assert graph.price(inside, {"x": images.shape}).seconds == graph.price(outside, {"x": images.shape}).seconds
    with pytest.raises(graph.QuantisationError, match="goes to 'split'"):
        quantise(model, text + "True", images)


@pytest.mark.parametrize(("mode", "device"), [("clean", ""), ("mlu", "/device:MLU:0"), ("origin", "/cpu:0")])
def test_device_mode(model, images, mode, device):
    for node in model.node:
        node.device = "/cpu:0"
    result = quantise(model, f"device_mode = {mode}", images).graph
    assert {node.device for node in result.node} == {device}
    with graph.Session(result) as session:
        assert session.placements["conv_1"].where == ("host" if mode == "origin" else "mlu")
        assert session.run("score", {"image": images}).shape == (4, 8, 16, 4)


def test_debug_measures_each_layer(model, images, plain_run):
    result = quantise(model, "debug = True", images)
    expected = distance(*(plain_run(each, "conv_2", image=images[:1]) for each in (result.graph, model)))
    assert result.layers[1].error == pytest.approx(expected) and f"{expected:.2%}" in result.report()


def test_float_weights_are_dropped_and_the_original_is_untouched(model, images):
    before = model.SerializeToString(deterministic=True)
    result = quantise(model, "output_tensor_names = relu", images)
    names = {node.name for node in result.graph.node}
    assert [layer.name for layer in result.layers] == ["conv_1"] and "first" not in names and "second" in names
    assert model.SerializeToString(deterministic=True) == before


def test_calibration_is_cached_by_content(model, images, monkeypatch):
    cache, calls, original = graph.DiskCache("test"), [], calibration.activation_thresholds
    monkeypatch.setattr(calibration, "activation_thresholds", lambda *args: calls.append(1) or original(*args))
    first, again = (quantise(model, "debug = True", images, cache=cache) for _ in range(2))
    assert (first.graph, first.report(), len(calls)) == (again.graph, again.report(), 1)
    quantise(model, "debug = True", images // 2, cache=cache)
    assert len(calls) == 2


def test_paths_in_a_text_are_never_touched(model, images, tmp_path):
    text = "".join(f"{key} = {tmp_path / key}\n" for key in ("original_models_path", "save_model_path", "data_path"))
    assert len(quantise(model, text, images).layers) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("data_path", ["图片", "列表.txt"])
def test_a_file_with_its_own_paths(model, images, tmp_path, data_path):
    graph.save_graph(model, tmp_path / "模型" / "float model.pb")
    (tmp_path / "图片").mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / "图片" / f"{index}.png")
    (tmp_path / "列表.txt").write_bytes("".join(f"图片\\{index}.png\r\n" for index in range(4)).encode("utf-16"))
    text = f"original_models_path = 模型\\float model.pb\r\nsave_model_path = out/int8.pb\r\ndata_path = {data_path}"
    (tmp_path / "量化.ini").write_bytes(text.encode("gbk"))
    assert graph.quantise_file(tmp_path / "量化.ini").sample_count == 4
    assert graph.load_graph(tmp_path / "out" / "int8.pb") == quantise(model, text, images).graph

    (tmp_path / "图片" / "2.png").write_bytes(b"not a picture")
    with pytest.raises(graph.QuantisationError, match=r"sample .*2\.png"):
        graph.quantise_file(tmp_path / "量化.ini")


def test_the_float_model_is_not_overwritten(tmp_path):
    (tmp_path / "a.ini").write_text("original_models_path = a.pb\nsave_model_path = ./a.pb")
    with pytest.raises(graph.QuantisationError, match="would overwrite"):
        graph.quantise_file(tmp_path / "a.ini")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("output_tensor_names = scores", "Did you mean 'score'"),
        ("input_tensor_names = concat", "'concat', which is a ConcatV2"),
        ("int_op_list = FC", "nothing to quantise"),
        ("crop = 16, 8", r"images of \[16, 8, 3\]"),
        ("color_mode = grey", r"images of \[8, 16, 1\]"),
        ("std = 0.0001", "infinity"),
    ],
)
def test_a_config_that_does_not_fit_the_graph(model, images, text, complaint):
    with pytest.raises(graph.QuantisationError, match=complaint):
        quantise(model, text, images)


def test_wrong_samples_and_quantising_twice(model, images):
    for samples, complaint in [([], "at least one"), (images / 255, "must be uint8"), ([{"image": [1]}], "failed on")]:
        with pytest.raises(graph.QuantisationError, match=complaint):
            quantise(model, "debug = False", samples)
    with pytest.raises(graph.QuantisationError, match="quantised already"):
        quantise(quantise(model, "debug = False", images).graph, "debug = False", images)


@pytest.mark.slow
def test_int8_keeps_the_published_easts_text_map(real_data):
    from labkit.models import east

    edition = east.edition("full")
    result = quantise(edition.graph(), "channel_quantization = True", [edition.calibration_samples(1)[0].image])
    batch = edition.preprocess(edition.evaluation_samples(2)[1].image)
    with graph.Session(result.graph) as session:
        text = session.run(edition.roles["heads"][0], {edition.roles["input"]: batch}) > 0.8
    exact = edition.run_float(batch)[0] > 0.8
    assert (text & exact).sum() > 0.8 * (text | exact).sum() > 0
