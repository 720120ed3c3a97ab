import runpy
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from labkit.data import MissingDataError
from labkit.errors import LabkitError
from labkit.graph.tf import tf
from labkit.models import east
from labkit.models.east import editions
from labkit.models.east.metric import score_image
from labkit.paths import course_files

MEASURE = runpy.run_path(str(course_files("datasets") / "east" / "measure.py"))


@pytest.fixture(params=["builtin", "full", "pricing"])
def any_graph(request):
    return east.pricing_graph() if request.param == "pricing" else request.getfixturevalue(request.param).graph()


@pytest.fixture(scope="module")
def builtin_int8(builtin):
    return MEASURE["in_int8"](builtin)


def imported(graph_def):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def test_the_roles_name_the_front_end(any_graph, builtin):
    nodes, roles = {node.name: node for node in any_graph.node}, builtin.roles
    assert [nodes[roles[role]].op for role in ("input", "split", "concat")] == ["Placeholder", "Split", "ConcatV2"]
    assert [nodes[name].op for name in roles["subs"]] == ["Sub"] * 3
    assert set(roles["heads"]) <= set(nodes)
    assert builtin.replaceable <= set(nodes)
    ways_out = [
        (source, node.op)
        for node in any_graph.node
        for source in node.input
        if source.partition(":")[0] in builtin.replaceable and node.name not in builtin.replaceable
    ]
    assert ways_out == [(roles["concat"], "Cast")]


def test_the_front_end_subtracts_in_half_precision(any_graph, builtin):
    roles = builtin.roles
    batch = np.random.default_rng(0).integers(0, 256, (2, 672, 1280, 3)).astype(np.float16)
    front_end = tf.compat.v1.GraphDef(
        node=[n for n in any_graph.node if n.name in {roles["input"], *builtin.replaceable}]
    )
    with tf.compat.v1.Session(graph=imported(front_end)) as session:
        centred = session.run(f"{roles['concat']}:0", {f"{roles['input']}:0": batch})
    np.testing.assert_array_equal(centred, batch - np.array([123.68, 116.78, 103.94], np.float16), strict=True)


def test_the_pricing_graph_has_no_weights():
    graph = east.pricing_graph(batch=2)
    assert graph.ByteSize() < 200_000
    assert imported(graph).get_tensor_by_name("feature_fusion/concat_3:0").shape == (2, 168, 320, 5)


def test_the_pricing_graph_has_the_layers_of_the_published_one(full):
    def layers(graph_def):
        with tf.Graph().as_default() as graph:
            image = tf.compat.v1.placeholder(tf.float16, (1, *east.IMAGE_SHAPE), name="fixed")
            tf.import_graph_def(graph_def, {full.roles["input"]: image}, name="")
        return {
            op.name: (op.type, [tensor.shape.as_list() for tensor in (*op.inputs, op.outputs[0])])
            for op in graph.get_operations()
            if op.type not in ("Const", "Identity", "Placeholder") and op.outputs[0].dtype.is_floating
        }

    published = layers(full.graph())
    assert sum(kind == "Conv2D" for kind, _ in published.values()) == 63
    assert layers(east.pricing_graph(batch=1)) == published


def test_the_builder_computes_what_the_published_graph_does_given_its_weights(full):
    published = full.graph()
    weights = {node.name: tf.make_ndarray(node.attr["value"].tensor) for node in published.node if node.op == "Const"}
    rebuilt = editions.graphs.build(editions.RESNET_50, weights)
    batch = full.preprocess(full.evaluation_samples(2)[1].image)
    with tf.compat.v1.Session(graph=imported(rebuilt)) as session:
        heads = session.run([f"{head}:0" for head in full.roles["heads"]], {f"{full.roles['input']}:0": batch})
    for ours, theirs in zip(heads, full.run_float(batch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_the_builtin_model_is_small_and_accurate(builtin):
    assert builtin.graph().ByteSize() < 4_000_000
    score = builtin.evaluate(count=20)
    assert score.words > 200
    assert score.hmean >= 0.85


def test_the_builtin_model_survives_int8(builtin, builtin_int8):
    assert builtin.evaluate(builtin_int8).hmean >= 0.98 * builtin.evaluate().hmean


@pytest.mark.parametrize("mistake", ["no-subtraction", "subtracted-twice"])
def test_the_builtin_model_needs_its_means_subtracted(builtin, builtin_int8, mistake):
    for run in (builtin.run_float, builtin_int8):
        score = builtin.evaluate(lambda batch, run=run: run(MEASURE["MISTAKES"][mistake](batch).astype(np.float16)), 3)
        assert score.hmean < 0.5


@pytest.mark.parametrize(("shape", "paper"), [((720, 1280), 255), ((900, 700), 0), ((480, 640), 230)])
def test_text_is_found_in_a_picture_of_ones_own(builtin, upright, tmp_path, shape, paper):
    picture = np.full(shape, paper, np.uint8)
    cv2.putText(picture, "KERNEL", (200, 300), cv2.FONT_HERSHEY_DUPLEX, 1.5, 255 - paper, 3, cv2.LINE_AA)
    cv2.imwrite(str(tmp_path / "slide.png"), picture)
    left, top, width, height = cv2.boundingRect((picture != paper).astype(np.uint8))
    word = east.Word(upright(left, top, left + width, top + height), "KERNEL")
    assert score_image(builtin.detect(tmp_path / "slide.png").boxes, [word]) == east.Score(1, 1, 1, 1)


@pytest.mark.slow
def test_the_published_model_in_int8(full):
    score = full.evaluate(MEASURE["in_int8"](full))
    assert score.images == 50
    assert score.hmean >= 0.70


def test_photographs_are_chosen_by_number_and_calibration_is_apart(full):
    assert [sample.name for sample in full.evaluation_samples()] == [f"img_{number}.jpg" for number in range(1, 51)]
    scored = {sample.name for sample in full.evaluation_samples(192)}
    assert scored.isdisjoint(sample.name for sample in full.calibration_samples(8))


def test_the_full_edition_says_what_to_fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_DATA", str(tmp_path))
    with pytest.raises(MissingDataError, match=r"labkit data fetch east\s+labkit data fetch icdar2015"):
        east.edition("full")


def test_the_content_hash_follows_the_weights_and_not_their_place(builtin, tmp_path, monkeypatch):
    original = builtin.content_hash
    shutil.copytree(course_files("datasets") / "east", tmp_path / "east")
    monkeypatch.setattr(editions, "course_files", lambda name: tmp_path)
    assert east.edition("builtin").content_hash == original
    (tmp_path / "east" / "weights.npz").write_bytes(b"other weights")
    assert east.edition("builtin").content_hash != original


def test_misuse_is_explained(builtin):
    with pytest.raises(LabkitError, match="builtin or full"):
        east.edition("large")
    with pytest.raises(LabkitError, match="between 1 and"):
        builtin.evaluation_samples(0)
    with pytest.raises(LabkitError, match="2 samples but detections for 0"):
        builtin.score([], builtin.evaluation_samples(2))


def test_samples_need_neither_tensorflow_nor_matplotlib():
    program = (
        "import sys; from labkit.models import east; east.edition().evaluation_samples(1);"
        "print({'tensorflow', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
