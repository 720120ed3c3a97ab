import numpy as np
import pytest

from labkit import LabkitError, bang, practice
from labkit.labs.nms.practice_mlu import try_nms
from labkit.models.yolo.detection import suppress

BOXES = np.array([[0, 0, 4, 4], [1, 0, 5, 4], [2, 2, 6, 6]]).T
SCORES = [0.8, 0.9, 0.5]


@pytest.mark.parametrize(
    ("exercise", "right", "slip", "words"),
    [
        ("yolo_scores", (13**2 + 26**2 + 52**2) * 3 * 80, 10_647, "number of boxes"),
        ("iou", 4 / 28, 4 / 32, "twice"),
        ("segment_length", (10_240 // 4 - 64) // 9 // 64 * 64, 277, "round down"),
    ],
)
def test_predictions(exercise, right, slip, words):
    assert practice.check(exercise, right) and words in practice.check(exercise, slip).reason


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (suppress, "Right on"),
        (lambda *given: None, "Replace"),
        (lambda *given: 1 / 0, "raised an error"),
        (lambda boxes, *given: boxes, "list of indices"),
        (lambda boxes, scores, keep_num, *limits: suppress(boxes, scores, 999, *limits), "More than keep_num"),
        (lambda boxes, *given: suppress(boxes + np.array([[0], [0], [1], [1]]), *given), "+ 1"),
        (lambda boxes, scores, *limits: len(scores) - 1 - suppress(boxes[:, ::-1], scores[::-1], *limits), "lowest"),
    ],
)
def test_suppression_in_numpy(function, words):
    assert words in practice.check("nms_numpy", function).reason


@pytest.mark.parametrize(
    ("helper", "changes", "words"),
    [
        ("best_in_tile", {}, "Right in half"),
        ("best_in_tile", {"result.view(np.uint32)[1]": "result[1]"}, "raw bits"),
        ("best_in_tile", {"bang.max(result, scores, length)": "bang.max(result, scores, 1)"}, "stopped"),
        ("suppress_in_tile", {}, "Right in half"),
        ("suppress_in_tile", {"    bang.active_relu(side, side, length)\n": ""}, "lie apart"),
        ("suppress_in_tile", {"union, thresh_iou, length": "union, 0.5, length"}, "differ"),
    ],
)
def test_the_two_halves_of_a_round(helper, changes, words, answer, define):
    assert words in practice.check(helper, define(answer(100, changes))[helper]).reason


def test_trying_the_function_on_boxes_of_ones_own(answer, define):
    function = define(answer()).nms_detection
    assert "right 2 of 3" in try_nms(function, BOXES, SCORES, src=bang.SRAM, split_mode=4).reason
    wrong = try_nms(define(answer(100, {"target[first] = score": "target[first] = 1"})).nms_detection, BOXES, SCORES)
    assert not wrong and "(1, 1, 0, 5, 4), and should be (0.9, 1, 0, 5, 4)" in wrong.detail
    for settings, words in (({"split_mode": 2}, "1 or 4"), ({"scr": 1}, "no setting"), ({"thresh_iou": 45}, "0 to 1")):
        with pytest.raises(LabkitError, match=words):
            try_nms(function, BOXES, SCORES, **settings)
    with pytest.raises(LabkitError, match="4 x n"):
        try_nms(function, BOXES.T, SCORES)
