"""The function, the reference and the supplied operator, held against TensorFlow's own suppression."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit import bang
from labkit.errors import CompileError, KernelError
from labkit.graph.tf import tf
from labkit.labs.nms import boxes as nms_boxes
from labkit.labs.nms import caller as nms_caller
from labkit.labs.nms import contract as nms_cases
from labkit.labs.nms import scenes_mlu as nms
from labkit.models.darknet import Head
from labkit.models.yolo import detection
from labkit.models.yolo.detection import TEXTBOOK_LAYOUT, Layout


def by_tensorflow(boxes, scores, keep_num, thresh_iou, thresh_score):
    planes, scores = boxes.astype(np.float32), scores.astype(np.float32)
    return tf.image.non_max_suppression(planes.T, scores, keep_num, thresh_iou, float(thresh_score)).numpy()


def test_the_function_agrees_with_tensorflow_in_every_combination_of_modes(answer, define):
    function, seen = define(answer()).nms_detection, set()
    for case in nms_cases.Function().cases("tensorflow"):
        if not case.hidden:
            continue
        (boxes, scores), mode = case.make_inputs(), case.attrs["mode"]
        kept = by_tensorflow(boxes, scores, mode.keep_num, mode.thresh_iou, mode.thresh_score)
        output, counts = nms_caller.call(function, boxes, scores, mode).outputs
        assert counts.tolist() == [len(kept)] * mode.split_mode, case.description
        if mode.save_method == 2:
            assert np.flatnonzero(output).tolist() == sorted(kept) and np.array_equal(output[kept], scores[kept])
        else:
            rows = output.reshape(5, -1).T if mode.save_method and output.size else output.reshape(-1, 5)
            assert np.array_equal(rows[: len(kept)], np.column_stack([scores[kept], boxes.T[kept]])), case.description
        seen.add((mode.src, mode.dst, mode.split_mode, mode.save_method, scores.dtype))
    assert len(seen) == 3 * (3 + 3 + 1) * 2 * 2


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.integers(0, 300),
    st.sampled_from(nms_boxes.Kind.__args__),
    st.sampled_from([np.float16, np.float32]),
    st.integers(8, 24),
)
def test_generated_boxes_have_one_answer_whatever_the_rounding(seed, count, kind, dtype, thirty_seconds):
    thresh_iou = thirty_seconds / 32
    boxes, scores = nms_boxes.random_boxes(np.random.default_rng(seed), count, kind, dtype, thresh_iou, 0.25)
    kept = detection.suppress(boxes, scores, count, thresh_iou, 0.25).tolist()
    for error in (-0.009, 0, 0.009):
        assert by_tensorflow(boxes, scores, count, thresh_iou + error, 0.25).tolist() == kept


def test_the_timed_scenes_are_as_busy_as_photographs():
    heads = [nms_boxes.scene_heads(index) for index in nms.TIMED_SCENES]
    candidates = [(detection.decode(each, TEXTBOOK_LAYOUT)[1] > 0.005).sum() for each in heads]
    kept = [detection.detection_output(each, TEXTBOOK_LAYOUT)[0, 0] for each in heads]
    assert (np.mean(candidates), np.mean(kept)) == pytest.approx((167, 77), rel=0.15)  # YOLOv3-tiny's, on COCO


@pytest.fixture(scope="module")
def run_operator(answer, define):
    def run_operator(heads, attributes, split_mode=4, src="GDRAM"):
        text = answer(100, {"split_mode=4, src=bang.GDRAM": f"split_mode={split_mode}, src=bang.{src}"})
        return bang.Operator.declare(define(text).OPERATOR).run((heads * 3)[:3], attributes).outputs[0]

    return run_operator


def random_heads(layout, batch=1):
    random = np.random.default_rng(layout.classes)
    heads = [random.normal(0, 1, shape).astype(np.float32) for shape in layout.shapes(batch)]
    for head in heads:
        head.reshape(-1, 5 + layout.classes)[:, 4:] -= 4
    return heads


SMALL = Layout(96, 160, (Head("", 3, 5, ((60, 40), (30.5, 70)), 7), Head("", 6, 10, ((9, 14), (20, 11)), 7)))


@pytest.mark.parametrize("split_mode", [1, 4])
@pytest.mark.parametrize("src", ["GDRAM", "SRAM", "NRAM"])
def test_the_operator_agrees_with_tensorflow_whatever_the_launcher_chooses(split_mode, src, run_operator):
    heads = random_heads(SMALL, batch=2)
    attributes = SMALL.attributes(2)
    for image, output in enumerate(run_operator(heads, attributes, split_mode, src)):
        boxes, scores = detection.decode([head[image] for head in heads], SMALL)
        kept = [by_tensorflow(boxes, plane, 1024, 0.45, 0.005) for plane in scores]
        assert output[0] > 10 and nms.same_detections(output, detection.pack(boxes, scores, kept, image=image))


@pytest.mark.parametrize(("classes", "anchors", "rows", "columns"), [(1, 1, 1, 1), (11, 5, 37, 23), (300, 3, 9, 11)])
def test_the_operator_takes_any_layout_and_keeps_the_best_of_too_many(classes, anchors, rows, columns, run_operator):
    layout = Layout(
        200, 300, (Head("", rows, columns, tuple((9 + 7 * n, 50 - 6 * n) for n in range(anchors)), classes),)
    )
    heads = random_heads(layout)
    heads[0][0, 0, 0, :6] = 200, -200, 200, -200, 9, 9  # an exponential that overflows is clipped like any other side
    (output,) = run_operator(heads, layout.attributes() | {"maxBoxNum": 20})
    assert output[0] == (20 if classes > 1 else 1)
    assert nms.same_detections(output, detection.detection_output(heads, layout, most=20)[0])


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"inputNum": 4}, CompileError, "inputNum must be from 1 to 3"),
        ({"inputWs": [5]}, CompileError, "inputWs must be a list of 2"),
        ({"biases": [1.0, 2.0]}, CompileError, "biases must be a list of 8"),
        ({"nms_thresh": 45.0}, CompileError, "nms_thresh must be a constant number from 0 to 1"),
        ({"classNum": 8}, KernelError, "input0 is 1 x 3 x 5 x 26"),
    ],
)
def test_attributes_that_do_not_fit_are_named(change, error, words, run_operator):
    with pytest.raises(error, match=words):
        run_operator(random_heads(SMALL), SMALL.attributes() | change)


def test_a_changed_row_is_not_the_same_detection():
    expected = detection.detection_output(random_heads(SMALL), SMALL)[0]
    for place in (0, detection.HEADER + 1, detection.HEADER + 6):
        changed = expected.copy()
        changed[place] -= 1
        assert not nms.same_detections(changed, expected)
