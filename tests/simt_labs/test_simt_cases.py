"""The cases and the model of the GPU labs, with TensorFlow's own operators as the oracle."""

import numpy as np
import pytest

from labkit import LabkitError, labs
from labkit.graph.tf import tf
from labkit.labs.nms import lab_simt as nms_simt
from labkit.models.yolo.detection import overlaps

LABS = ["sbc-simt", "nms-simt", "bmm-simt"]


@pytest.mark.parametrize("lab", LABS)
def test_only_hidden_cases_depend_on_the_seed_and_some_of_them_are_timed(lab):
    task = labs.find(lab)
    for one, other in zip(task.cases(1), task.cases(2), strict=True):
        assert all(map(np.array_equal, one.make_inputs(), other.make_inputs())) == (not one.hidden)
    assert {case.hidden for case in task.cases(1) if case.timed} == {False, True}


@pytest.mark.parametrize("seed", range(4))
def test_the_expected_boxes_are_tensorflows(seed):
    task = labs.find("nms-simt")
    for case in task.cases(seed):
        boxes, scores = inputs = case.make_inputs()
        for row, plane in zip(task.expected(case, inputs)[0], scores, strict=True):
            theirs = tf.image.non_max_suppression(boxes.T, plane, *case.attrs.values()).numpy()
            assert row.tolist() == [*theirs, *[-1] * (len(row) - len(theirs))]


@pytest.mark.parametrize("seed", range(4))
def test_no_overlap_that_decides_a_box_is_near_the_threshold(seed):
    task = labs.find("nms-simt")
    for case in task.cases(seed):
        boxes, scores = case.make_inputs()
        for plane in scores:
            looser, tighter = (
                nms_simt.reference(boxes, plane[None], **{**case.attrs, "thresh_iou": case.attrs["thresh_iou"] + shift})
                for shift in (0.005, -0.005)
            )
            assert np.array_equal(looser, tighter)


def test_the_hidden_crowd_has_other_answers_but_gives_each_warp_the_same_work():
    shown, hidden = (nms_simt.reference(*nms_simt.crowd(seed), **nms_simt.CROWD) for seed in (None, "secret"))
    assert sorted((shown // 32).tolist()) == sorted((hidden // 32).tolist())
    assert not {*map(tuple, shown)} & {*map(tuple, hidden)}
    boxes, scores = nms_simt.crowd()
    assert 100 < (scores > nms_simt.THRESH_SCORE).sum(axis=1).mean() < 150
    assert (overlaps(boxes, boxes[:, shown[0, 0]]) > 0.45).sum() > 5


@pytest.mark.parametrize("seed", range(4))
def test_the_expected_products_are_tensorflows(seed):
    task = labs.find("bmm-simt")
    for case in task.cases(seed):
        left, right = inputs = case.make_inputs()
        theirs = tf.raw_ops.BatchMatMulV2(x=left.astype(np.float32), y=right.astype(np.float32), **case.attrs)
        np.testing.assert_allclose(task.expected(case, inputs)[0], theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_yolo_with_its_suppression_set_apart_finds_just_what_the_whole_graph_does():
    apart, whole = labs.workbench("nms-simt"), labs.workbench("nms-mlu")
    for sample in apart.samples[:2]:
        found = apart.stock.run(sample)[0]
        assert found[0, 0] > 10 and np.array_equal(found, whole.stock.run(sample)[0])


def test_a_gpu_labs_model_has_no_simulated_latency_and_says_why():
    with pytest.raises(LabkitError, match="MLU only"):
        labs.workbench("nms-simt").stock.latency()


MEANS = np.float16([123.68, 116.78, 103.94])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: x, "no mean subtracted"),
        (lambda x: x + MEANS, "were added"),
        (lambda x: MEANS - x, "wrong way round"),
        (lambda x: x - MEANS - MEANS, "twice"),
        (lambda x: x - MEANS[::-1], "blue, green, red"),
        (lambda x: (x.ravel() - MEANS[np.arange(x.size) % 256 % 3]).reshape(x.shape), "wrong channels"),
        (lambda x: x - np.float16([128, 128, 128]), "wrong amount"),
        (lambda x: x - np.array([123.68, 116.78, 103.94]), "round each mean to half"),
        (lambda x: (x - MEANS)[:, ::-1], "same places"),
    ],
)
def test_a_wrong_picture_is_explained(mistake, words):
    task = labs.find("sbc-simt")
    case = task.cases(0)[0]
    (images,) = case.make_inputs()
    assert words in task.diagnose(case, [images], [mistake(images).astype(np.float16)])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda a, b: 0 * a @ b, "all zeros"),
        (lambda a, b: (a @ b).mT, "is transposed"),
        (lambda a, b: a @ b.mT, "wrong way round"),
        (lambda a, b: a[..., :48] @ b[..., :48, :], "tail of each sum"),
        (lambda a, b: a[..., 48:] @ b[..., 48:, :], "Only the last step"),
        (lambda a, b: a @ b[:, :1], "first matrix is right"),
        (lambda a, b: a @ b * 1.012, "too coarse"),
        (lambda a, b: a @ b * np.nan, "NaN"),
        (lambda a, b: np.roll(a @ b, 1, axis=3), "do not follow"),
    ],
)
def test_a_wrong_product_is_explained(mistake, words):
    task = labs.find("bmm-simt")
    case = next(case for case in task.cases(0) if case.description.count("63") == 4)
    left, right = inputs = case.make_inputs()
    assert words in task.diagnose(case, inputs, [mistake(np.float32(left).mT, np.float32(right)).astype(np.float16)])
