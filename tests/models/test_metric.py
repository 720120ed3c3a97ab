import cv2
import numpy as np
import pytest

from labkit.models.east import Score, Word
from labkit.models.east.metric import score_image


def test_a_worked_example(upright):
    words = [
        Word(upright(0, 0, 100, 20), "found"),
        Word(upright(0, 50, 100, 70), "found twice"),
        Word(upright(0, 100, 100, 120), "missed"),
        Word(upright(200, 0, 300, 100), "###"),
    ]
    boxes = [
        upright(5, 0, 100, 20),
        upright(0, 50, 100, 70),
        upright(2, 50, 100, 70),
        upright(210, 10, 230, 20),  # set aside
        upright(500, 0, 520, 10),
    ]
    score = score_image(np.array(boxes), words)
    assert score == Score(matched=2, words=3, detections=4, images=1)
    assert (score.precision, score.recall, score.hmean) == pytest.approx((1 / 2, 2 / 3, 4 / 7))


@pytest.mark.parametrize(("right", "matched"), [(50, 0), (51, 1)])
def test_a_match_needs_more_than_half(upright, right, matched):
    assert score_image(np.array([upright(0, 0, right, 10)]), [Word(upright(0, 0, 100, 10), "a")]).matched == matched


@pytest.mark.parametrize(("left", "counted"), [(90, 1), (89, 0)])
def test_setting_aside_needs_more_than_half_of_the_detection(upright, left, counted):
    boxes = np.array([upright(left, 0, left + 20, 10)])
    assert score_image(boxes, [Word(upright(0, 0, 100, 100), "###")]).detections == counted


def test_one_detection_cannot_match_two_words(upright):
    box = upright(0, 0, 100, 10)
    assert score_image(np.array([box]), [Word(box, "a"), Word(box, "b")]).matched == 1


def test_matches_agree_with_opencv_on_rotated_boxes():
    random = np.random.default_rng(0)
    outcomes = []
    for _ in range(200):
        word, box = (cv2.boxPoints((random.uniform(0, 12, 2), (60, 20), random.uniform(-20, 20))) for _ in range(2))
        shared, _ = cv2.intersectConvexConvex(word, box)
        outcomes.append(shared / (2 * 60 * 20 - shared) > 0.5)
        assert score_image(box[None], [Word(tuple(map(tuple, word)), "a")]).matched == outcomes[-1]
    assert 20 < sum(outcomes) < 180


def test_outlines_that_are_anticlockwise_crossed_or_flat(upright):
    box = upright(0, 0, 100, 10)
    words = [Word(((0, 0), (100, 10), (100, 0), (0, 10)), "crossed"), Word(((1, 1),) * 4, "flat"), Word(box[::-1], "a")]
    assert score_image(np.array([box]), words) == Score(matched=1, words=3, detections=1, images=1)


def test_nothing_found_and_nothing_to_find(upright):
    assert score_image(np.zeros((0, 4, 2)), [Word(upright(0, 0, 9, 9), "a")]) == Score(0, 1, 0, 1)
    empty = score_image(np.zeros((0, 4, 2)), [])
    assert (empty.precision, empty.recall, empty.hmean) == (0, 0, 0)


def test_pictures_are_pooled_by_word():
    assert (Score(1, 1, 1, 1) + Score(0, 9, 1, 1)).recall == 0.1
