"""The Darknet reader, held against OpenCV's."""

import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit.errors import LabkitError
from labkit.graph.tf import session_config, tf
from labkit.labs.energy import zoo
from labkit.models import darknet
from labkit.models.darknet import DarknetError, Weights
from labkit.models.darknet.cfg import read_cfg
from labkit.models.darknet.weights import write_weights
from labkit.models.yolo import architectures, detection, graphs, scenes
from labkit.paths import course_files

NET = "[net]\nwidth=22\nheight=18\nchannels=3\n"


def convolution(filters=8, size=3, stride=1, activation="leaky", **more):
    settings = {"filters": filters, "size": size, "stride": stride, "pad": 1, "activation": activation, **more}
    return "[convolutional]\n" + "".join(f"{key}={value}\n" for key, value in settings.items())


SMALL = (
    NET
    + convolution(batch_normalize=1)
    + convolution(14, 1)
    + "[yolo]\nmask=1,2\nanchors=1,2, 3,4, 5,6\nclasses=2\nnum=3\n"
)


class RandomWeights(Weights):
    """Makes up whatever a cfg asks for, at sizes that neither blow up nor fade through many layers."""

    def __init__(self):
        self.random, self.arrays = np.random.default_rng(0), []

    def take(self, shape, layer):
        spread = 0.7 / np.sqrt(np.prod(shape[1:]))
        values = self.random.random(shape, np.float32)
        self.arrays.append(values * 0.4 + 0.6 if len(shape) == 1 else (values - 0.5) * np.float32(3.4 * spread))
        return self.arrays[-1]

    def finish(self, cfg):
        pass


def saved(text, folder):
    cfg, weights, source = folder / "model.cfg", folder / "model.weights", RandomWeights()
    cfg.write_text(text)
    darknet.build(read_cfg(cfg), source)
    write_weights(weights, source.arrays)
    return cfg, weights


def run(network, nodes, images):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(network.graph, name="")
    with tf.compat.v1.Session(graph=graph, config=session_config()) as session:
        return session.run([f"{node}:0" for node in nodes], {f"{darknet.INPUT}:0": images})


def opencv(cfg, weights, images):
    net = cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    net.enableWinograd(False)
    net.setInput(np.ascontiguousarray(images.transpose(0, 3, 1, 2)))
    return net


@pytest.mark.parametrize(
    "layers",
    [
        *(convolution(activation=name) for name in darknet.layers.ACTIVATIONS),
        convolution(size=3, stride=2, batch_normalize=1),
        convolution(size=5, stride=3),
        convolution(size=3, pad=0),
        convolution(size=3, pad=0, padding=2),
        convolution(12, groups=4, batch_normalize=1),
        convolution(8, 5, 2, groups=8),
        convolution(16, groups=8),
        *(f"[maxpool]\nsize={size}\nstride={stride}\n" for size, stride in ((2, 2), (2, 1), (3, 2), (5, 1), (3, 4))),
        "[maxpool]\nsize=3\nstride=2\npadding=0\n",
        "[avgpool]\n",
        convolution(12) + "[shortcut]\nfrom=-2\n",
        convolution(4) + "[shortcut]\nfrom=-2\n",
        "[upsample]\nstride=2\n",
        convolution() + "[dropout]\nprobability=.2\n[shortcut]\nfrom=-3\nactivation=leaky\n",
        convolution(4) + "[route]\nlayers=-1, 0\n",
        "[route]\nlayers=-1\ngroups=2\ngroup_id=1\n" + convolution(),
        "[reorg]\nstride=2\n",
        convolution(18, stride=2) + "[upsample]\nstride=3\n" + convolution(18) + "[reorg]\nstride=3\n",
        convolution(activation="logistic") + "[sam]\nfrom=-2\n",
        "[avgpool]\n" + convolution(size=1, activation="logistic") + "[scale_channels]\nfrom=-3\n",
    ],
    ids=lambda layers: layers.replace("\n", " "),
)
def test_each_layer_agrees_with_opencv(layers, tmp_path):
    files = saved(NET + convolution(activation="linear") + layers, tmp_path)
    network, images = darknet.read(*files), np.random.default_rng(1).normal(0, 2, (1, 18, 22, 3)).astype(np.float32)
    (ours,) = run(network, [network.output], images)
    np.testing.assert_allclose(ours, opencv(*files, images).forward().transpose(0, 2, 3, 1), atol=2e-5)


def test_yolov2s_ending_agrees_with_opencv(tmp_path):
    anchors = np.array([[0.6, 0.7], [1.9, 2.1]])
    passthrough = "[route]\nlayers=-2\n[reorg]\nstride=2\n[route]\nlayers=-1,-3\n"
    region = "[region]\nanchors=0.6,0.7, 1.9,2.1\nclasses=3\ncoords=4\nnum=2\nsoftmax=1\nthresh=0\n"
    ending = passthrough + convolution(16, 1, activation="linear") + region
    files = saved(NET + convolution() + convolution(stride=2) + ending, tmp_path)
    network, images = darknet.read(*files), np.random.default_rng(1).normal(0, 4, (1, 18, 22, 3)).astype(np.float32)
    ours = run(network, [network.output], images)[0].reshape(9, 11, 2, 8)
    theirs = opencv(*files, images).forward().reshape(ours.shape)

    cells = np.stack(np.meshgrid(range(11), range(9)), axis=-1)[:, :, None]
    boxes = np.concatenate([cells + ours[..., :2], anchors * np.exp(ours[..., 2:4])], axis=-1) / (11, 9, 11, 9)
    np.testing.assert_allclose(boxes, theirs[..., :4], rtol=1e-4)
    np.testing.assert_allclose(ours[..., 4], theirs[..., 4], atol=1e-5)
    kept = theirs[..., 5:] > 0  # OpenCV zeroes what its NMS suppresses
    assert kept.mean() > 0.5
    np.testing.assert_allclose((ours[..., 4:5] * ours[..., 5:])[kept], theirs[..., 5:][kept], atol=1e-5)


@pytest.mark.parametrize("key", ["scale_x_y=1.05", "new_coords=1"])
def test_yolov4s_heads_are_read_and_not_decoded_as_yolov3s(key):
    network, plain = (darknet.build(darknet.parse_cfg(text), None) for text in (SMALL + key, SMALL))
    assert network.graph == plain.graph
    with pytest.raises(DarknetError, match="scale_x_y or new_coords"):
        graphs.detector(network)


def test_a_shortcut_from_a_larger_layer_takes_every_second_pixel():
    text = (
        NET + "[dropout]\n[maxpool]\nsize=2\nstride=2\n[shortcut]\nfrom=-2\n[crop]\ncrop_height=5\ncrop_width=7\n[cost]"
    )
    network, images = darknet.build(darknet.parse_cfg(text), None), np.random.default_rng(0).random((1, 18, 22, 3))
    added = images.reshape(1, 9, 2, 11, 2, 3).max(axis=(2, 4)) + images[:, ::2, ::2]
    np.testing.assert_allclose(run(network, [network.output], images)[0], added[:, 2:7, 2:9] * 2 - 1, atol=1e-6)


def assert_classifier_agrees(text, folder):
    """Before the softmax too, which could hide a difference by saturating."""
    files = saved(text, folder)
    network = darknet.read(*files)
    images = np.random.default_rng(1).random((1, *network.input_shape), np.float32)
    softmax = next(node for node in network.graph.node if node.op == "Softmax")
    logits, chances = run(network, [softmax.input[0], network.output], images)
    net = opencv(*files, images)
    theirs = net.forward(net.getLayerNames()[-2:])
    assert logits.std() > 0.01
    np.testing.assert_allclose(logits.ravel(), theirs[0].ravel(), atol=1e-4 * np.abs(logits).max())
    np.testing.assert_allclose(chances.ravel(), theirs[1].ravel(), atol=1e-3 * chances.max())


def test_connected_layers_and_softmax_agree_with_opencv(tmp_path):
    dense = "[connected]\noutput={}\nactivation={}\n"
    assert_classifier_agrees(
        NET + convolution() + dense.format(9, "relu") + dense.format(5, "linear") + "[softmax]", tmp_path
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in zoo.NETWORKS if "yolo" not in name])
def test_each_classifier_agrees_with_opencv_on_random_weights(name, tmp_path):
    assert_classifier_agrees(zoo.cfg(name, 99 if name == "alexnet" else 64), tmp_path)


@pytest.mark.slow
def test_yolov3_spp_agrees_with_opencv_on_random_weights(tmp_path):
    assert_heads_agree(*saved(zoo.cfg("yolov3-spp", 160), tmp_path), scenes.generate("validation", 0)[0])


def assert_heads_agree(cfg, weights, picture):
    network = darknet.read(cfg, weights)
    images = cv2.resize(picture, network.input_shape[1::-1])[None].astype(np.float32) / 255
    ours = run(network, [head.node for head in network.heads], images)
    net = opencv(cfg, weights, images)
    names = net.getUnconnectedOutLayersNames()
    results = net.forward([*names, *(f"conv_{int(name.removeprefix('yolo_')) - 1}" for name in names)])
    for head, theirs in zip(ours, results[len(names) :], strict=True):
        assert head.std() > 0.1
        np.testing.assert_allclose(head, theirs.transpose(0, 2, 3, 1), atol=1e-4 * np.abs(head).max())

    decoded = np.concatenate(results[: len(names)])
    boxes, scores = detection.decode(ours, detection.Layout(*network.input_shape[:2], network.heads))
    corners = np.hstack([decoded[:, :2] - decoded[:, 2:4] / 2, decoded[:, :2] + decoded[:, 2:4] / 2])
    np.testing.assert_allclose(boxes.T, corners.clip(0, 1), atol=2e-3)
    sure = scores.T > 0.25  # OpenCV zeroes low scores
    assert sure.any()
    np.testing.assert_allclose(scores.T[sure], decoded[:, 5:][sure], atol=1e-3)


def test_the_built_in_model_agrees_with_opencv(tmp_path):
    (tmp_path / "slim.cfg").write_text(architectures.yolov3(architectures.SLIM))
    weights = course_files("datasets") / "yolo" / "slim.weights"
    assert weights.stat().st_size <= 4_000_000
    assert_heads_agree(tmp_path / "slim.cfg", weights, scenes.generate("validation", 0)[0])


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolo-fastest-1.1-xl"])
def test_published_models_agree_with_opencv(name, real_data):
    picture = cv2.imread(str(real_data / "coco/images/000000000139.jpg"), cv2.IMREAD_COLOR_RGB)
    assert_heads_agree(real_data / f"darknet/{name}.cfg", real_data / f"darknet/{name}.weights", picture)


@pytest.mark.slow
def test_the_full_yolov3_agrees_with_opencv_on_random_weights(tmp_path):
    cfg, weights = saved(architectures.yolov3(architectures.DARKNET_53), tmp_path)
    assert weights.stat().st_size == 248_007_048  # as the published file
    assert_heads_agree(cfg, weights, scenes.generate("validation", 0)[0])


@pytest.mark.parametrize("name", ["yolov3", "yolov3-tiny"])
def test_our_cfgs_give_the_graphs_of_the_published_ones(name, real_data):
    text = architectures.yolov3_tiny() if "tiny" in name else architectures.yolov3(architectures.DARKNET_53)
    ours, theirs = darknet.build(darknet.parse_cfg(text), None), darknet.read(real_data / f"darknet/{name}.cfg", None)
    assert ours.graph == theirs.graph and ours.heads == theirs.heads


@pytest.mark.parametrize(
    "content",
    [
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", "\r").encode("utf-8-sig"),
        SMALL.replace("\n", "\r\n").encode("utf-16"),
        ("# 小网络\n" + SMALL.replace("\n", "  # note\n\n; size=9\n")).encode("gbk"),
        SMALL.replace("=", " =\t").replace("[", "  [ ").upper().rstrip().encode(),
        SMALL.replace("5,6", "5.0,6,").replace("[net]", "[net]\nbatch=1\nbatch=64").encode(),
    ],
    ids=["Windows", "old Mac with a mark", "UTF-16", "comments", "spaces and capitals", "as published"],
)
def test_a_cfg_reads_the_same_however_it_is_saved(content, tmp_path):
    (tmp_path / "model.cfg").write_bytes(content)
    network, clean = darknet.read(tmp_path / "model.cfg", None), darknet.build(darknet.parse_cfg(SMALL), None)
    assert network.graph == clean.graph and network.heads == clean.heads
    assert network.heads[0].anchors == ((3, 4), (5, 6))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must start with [net]"),
        ("<html>", "line 1: expected [net]"),
        (SMALL.replace("width=22\n", ""), "line 1, [net]: width is missing"),
        (SMALL.replace("filters=8", "filters=eight"), "line 6, [convolutional]: filters must hold numbers"),
        (SMALL.replace("filters=8", "filters=0"), "from 1 to 65536"),
        (SMALL.replace("filters=14", "filters=255"), "need filters=14"),
        (SMALL.replace("[convolutional]\nfilters=14", "filters=14"), "another value, on line 6"),
        (SMALL.replace("leaky", "leeky"), "no activation 'leeky'"),
        (SMALL.replace("mask=1,2", "mask=1,3"), "anchors 0 to 2"),
        (SMALL.replace("5,6", "5"), "3 pairs"),
        (NET + convolution() + "[region]\nnum=5\nclasses=80", "need filters=425"),
        (NET + convolution() + "[region]\nclasses=3\ntree=9k.tree", "with this tree"),
        (NET + convolution(6) + "[reorg]\nstride=2", "its square the channels"),
        (NET + convolution() + convolution() + "[scale_channels]\nfrom=-2", "must be 1 x 1 x 8"),
        (NET + convolution(dilation=2), "with this dilation"),
        (NET + convolution(groups=2), "must divide"),
        (NET + convolution(size=40, pad=0), "input is only 18 x 22 x 3"),
        (NET + "[lstm]", "[lstm]: labkit has no such layer"),
        (NET + convolution() + "[route]\nlayers=-2", "only 1 layers come before"),
        (NET + convolution() + convolution(stride=2) + "[route]\nlayers=-1,-2", "heights and widths must agree"),
        (NET + convolution() + "[upsample]\n[shortcut]\nfrom=-2", "as high and as wide"),
        (NET + "[upsample]\nstride=64\n" * 9, "more than 268,435,456 elements"),
        (NET + "[dropout]\n" * 1000, "more than 1000 sections"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_cfg_is_refused_with_its_cause(text, words):
    with pytest.raises(DarknetError) as caught:
        darknet.build(darknet.parse_cfg(text), None)
    assert words in str(caught.value)


@settings(max_examples=80)
@given(
    st.integers(0, SMALL.count("\n") - 1),
    st.sampled_from(["", "-1", "0", "2", "1e9", "nan", "1,1", "2.5", "é"]),
    st.booleans(),
)
def test_a_damaged_cfg_is_built_or_refused(number, value, drop):
    lines = SMALL.splitlines()
    lines[number] = "" if drop else f"{lines[number].partition('=')[0]}={value}"
    try:
        network = darknet.build(darknet.parse_cfg("\n".join(lines)), None)
    except DarknetError as error:
        assert "the cfg" in str(error)
    else:
        assert network.output in {node.name for node in network.graph.node}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: content[:-4], "needs 1,516. It ends in layer 1 (line 12), so it is cut short"),
        (lambda content: content[:501], "It ends in layer 0"),
        (lambda content: content[:7], "do not even hold a header"),
        (lambda content: b"", "do not even hold a header"),
        (lambda content: content + bytes(400), "belong to a larger network"),
        (lambda content: b"<!DOCTYPE html>" + content, "not a Darknet weights file"),
        (lambda content: content[:-4] + struct.pack("<f", np.nan), "not numbers"),
    ],
)
def test_bad_weights_are_refused_with_their_cause(damage, words, tmp_path):
    cfg, weights = saved(SMALL, tmp_path)
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(DarknetError) as caught:
        darknet.read(cfg, weights)
    assert words in str(caught.value) and "model.weights" in str(caught.value)


def test_the_older_header_and_swapped_or_missing_files(tmp_path):
    cfg, weights = saved(SMALL, tmp_path)
    (tmp_path / "old.weights").write_bytes(struct.pack("<4i", 0, 1, 0, 99) + weights.read_bytes()[20:])
    assert darknet.read(cfg, tmp_path / "old.weights").graph == darknet.read(cfg, weights).graph
    for files, words in (((weights, cfg), "expected \\[net"), ((cfg, tmp_path / "none"), "no weights file")):
        with pytest.raises(LabkitError, match=words):
            darknet.read(*files)
