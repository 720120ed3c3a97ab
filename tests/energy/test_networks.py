"""The listed networks against their published sizes, their memory plans, and inference in integers."""

import math

import numpy as np
import pytest
from typer.testing import CliRunner

from labkit import LabkitError, graph, marking
from labkit.cli import app
from labkit.labs import energy
from labkit.labs.energy import pictures
from labkit.models import darknet, yolo
from labkit.models.darknet.weights import write_weights
from labkit.paths import course_files

PUBLISHED = {  # Billions of operations, two for each MAC, and parameters. The ResNets are as in torchvision.
    "yolov3-320": (38.97, 61_949_149),
    "yolov3-416": (65.86, 61_949_149),
    "yolov3-608": (140.69, 61_949_149),
    "yolov3-tiny": (5.56, 8_852_366),
    "yolov3-spp": (141.45, 62_998_749),
    "alexnet": (2.27, 62_378_344),
    "vgg-16": (30.94, 138_357_544),
    "darknet-19": (7.29, 20_842_376),
    "darknet-53": (18.57, 41_609_928),
    "resnet-50": (2 * 4.089, 25_557_032),
    "resnext-50": (2 * 4.230, 25_028_904),
    "densenet-201": (10.85, None),
}
QUICK = ("yolov3-tiny", "yolov3-spp", "alexnet", "vgg-16", "darknet-19", "resnet-50")


def replay(network, plan):
    """Run the layers in an arena that notes who wrote each stretch last. Nothing may be read once overwritten."""
    edges = sorted({edge for each in plan.buffers for edge in (each.offset, each.offset + each.size)})
    where = {
        -1 if each.name == "picture" else each.first: slice(*map(edges.index, (each.offset, each.offset + each.size)))
        for each in plan.buffers
    }
    arena, holder = np.full(len(edges), -2), {-1: -1}
    arena[where[-1]] = -1
    for layer in network.layers:
        holder[layer.number] = holder[layer.sources[0]] if layer.is_alias else layer.number
        if not layer.is_alias:
            arena[place := where[layer.number]] = layer.number
            assert edges[place.stop] - edges[place.start] == 4 * math.prod(layer.shape)
        assert all((arena[where[holder[source]]] == holder[source]).all() for source in layer.sources)
    results = [holder[layer.number] for layer in network.layers if layer.kind in ("yolo", "region", "softmax")]
    assert results and all((arena[where[number]] == number).all() for number in results)


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in energy.NETWORKS]
)
def test_each_network_has_its_published_size_and_a_safe_plan(name):
    network, (operations, parameters) = energy.network(name), PUBLISHED[name]
    macs = sum(layer.convolution.macs for layer in network.layers if layer.convolution)
    assert 2 * macs / 1e9 == pytest.approx(operations, abs=0.006)
    assert energy.outline(name) == darknet.Outline(network.input_shape, network.layers)
    assert parameters in (None, sum(layer.parameters for layer in network.layers))
    plan = energy.plan_memory(network)
    replay(network, plan)
    assert plan.floor == plan.peak < plan.keeping_everything / 2
    assert "collide" not in pictures.memory_plan(plan).text
    assert energy.count_network(network, "input", energy.Array())["mac", "sums"] == macs


@pytest.mark.parametrize("headroom", [0, 1.5])
def test_integer_sums_are_those_of_a_real_16_bit_register(headroom, tmp_path):
    random = np.random.default_rng(0)
    kernel, image = random.uniform(-0.4, 1, (5, 3 * 4 * 4)), random.random((1, 4, 4, 3), np.float32)
    write_weights(tmp_path / "w", [np.ones(5), kernel])
    sections = darknet.parse_cfg("[net]\nwidth=4\nheight=4\n[connected]\noutput=5\nactivation=linear")
    calibration = energy.calibrate(sections, darknet.Weights.read(tmp_path / "w"), [image])
    network = energy.integer_network(calibration, headroom=headroom)
    with graph.Session(network.graph) as session:
        sums, stored = session.run(["layer_0/sums", "layer_0/int8"], {darknet.INPUT: image})

    flat, step = image[0].transpose(2, 0, 1).ravel(), image.max() / 127
    steps = np.maximum(np.abs(kernel).max(1) / 127, headroom * np.abs(kernel @ flat) / step / 32767)
    products = np.rint(kernel / steps[:, None]).astype(np.int8).astype(np.int16) * np.rint(flat / step).astype(np.int8)
    np.testing.assert_array_equal(sums.ravel(), products.sum(1, dtype=np.int16))
    assert (stored == stored.astype(np.int8)).all()
    close = np.allclose(energy.infer(network, image)[0].ravel(), kernel @ flat + 1, rtol=0.05)
    assert close == bool(headroom)


def test_a_yolov2_ending_runs_in_integers_and_has_a_safe_plan(tmp_path):
    random = np.random.default_rng(0)
    write_weights(tmp_path / "w", [np.zeros(7), random.normal(0, 0.3, (7, 16))])
    layers = "[reorg]\nstride=2\n[convolutional]\nfilters=7\nsize=1\nactivation=linear\n[region]\nclasses=2\nsoftmax=1"
    sections = darknet.parse_cfg(f"[net]\nwidth=4\nheight=4\nchannels=4\n{layers}")
    image = random.random((1, 4, 4, 4), np.float32)
    network = energy.integer_network(energy.calibrate(sections, darknet.Weights.read(tmp_path / "w"), [image]))
    (found,) = energy.infer(network, image)
    in_float = darknet.build(sections, darknet.Weights.read(tmp_path / "w"))
    np.testing.assert_allclose(found, energy.infer(in_float, image)[0], atol=0.03)
    np.testing.assert_allclose(found[..., 5:].sum(axis=-1), 1, atol=1e-6)
    replay(in_float, energy.plan_memory(in_float))


@pytest.mark.slow
def test_what_int_8_16_8_costs_yolov3_tiny_on_coco(real_data):
    """The figures in docs/reference/labs/energy.md."""
    edition = yolo.edition("full", "yolov3-tiny")
    network = energy.integer_network(energy.calibrate_edition(edition))
    assert (edition.evaluate(edition.samples), energy.accuracy(edition, network)) == pytest.approx(
        (0.414, 0.359), abs=0.01
    )


@pytest.mark.slow
def test_the_built_in_detector_keeps_most_of_its_accuracy():
    edition = yolo.edition()
    network, samples = energy.integer_network(energy.calibrate_edition(edition)), edition.samples[:3]
    assert energy.accuracy(edition, network, samples) > 0.8 * edition.evaluate(samples) > 0.4


def test_the_command_reads_a_cfg_and_a_table(tmp_path):
    (tmp_path / "n.cfg").write_text("[net]\nwidth=4\nheight=4\n[convolutional]\nfilters=2\nsize=1")
    (tmp_path / "t.toml").write_text("version=1\n[mine]\nmac=3\nregister=0\nneighbour=0\nbuffer=0\ndram=0")
    said = CliRunner().invoke(app, ["energy", str(tmp_path / "n.cfg"), "--table", str(tmp_path / "t.toml")]).output
    assert "8 parameters, 96 multiply-adds" in said and said.count("3.00: MAC 3.00") == 3
    with pytest.raises(LabkitError, match="one of yolov3-320"):
        energy.network("lenet")
    with pytest.raises(LabkitError, match=r"Give the \.cfg"):
        energy.network("yolov3-tiny.weights")


@pytest.mark.parametrize("points", [65, 100])
@pytest.mark.slow
def test_a_ladder_answer_gets_its_mark(points):
    assert marking.check("energy", course_files("solutions") / f"ladder/energy/{points}.py").score == points


@pytest.mark.parametrize(
    ("old", "new", "step", "words"),
    [
        ('"G": 30', '"G": 29', "plan", "F and G are both alive at layer 6"),
        ('"rows": 16', '"rows": 17', "design", "room for 256"),
        ('"sum_buffer": 0', '"sum_buffer": 1', "design", "room for 98,304"),
        ('"sum_buffer": 0', '"sum_buffer": -1', "design", "whole number from 0"),
        ('"dataflow": "output",', "", "design", 'needs a "dataflow"'),
        ('"dataflow": "output"', '"dataflow": "weight"', "design_energy", "weights 0.6 (0.6)"),
        ("2 * folds - 1", "2 * folds", "weight_stationary", "every fold but the first"),
    ],
)
def test_a_mistake_is_named(old, new, step, words, tmp_path):
    (tmp_path / "a.py").write_text((course_files("solutions") / "ladder/energy/100.py").read_text().replace(old, new))
    assert words in str(marking.check("energy", tmp_path / "a.py", step=step))
