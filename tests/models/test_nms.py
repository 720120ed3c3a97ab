import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from labkit.models.east import nms

rotated_rectangles = st.tuples(
    st.tuples(st.integers(0, 40), st.integers(0, 40)),
    st.tuples(st.integers(1, 60), st.integers(1, 60)),
    st.integers(-90, 90),
)


def shapely_overlap(first, second):
    first, second = shapely.Polygon(first), shapely.Polygon(second)
    return first.intersection(second).area / first.union(second).area


@given(rotated_rectangles, rotated_rectangles)
def test_overlap_agrees_with_shapely(first, second):
    first, second = cv2.boxPoints(first).tolist(), cv2.boxPoints(second).tolist()
    assert nms.overlap(first, second) == pytest.approx(shapely_overlap(first, second), abs=1e-6)


def test_overlap_of_identical_touching_and_flat_boxes(upright):
    box = upright(0, 0, 10, 10)
    assert nms.overlap(box, box) == 1
    assert nms.overlap(box, upright(10, 0, 20, 10)) == 0
    assert nms.overlap(box, upright(5, 5, 5, 5)) == 0
    assert nms.overlap(upright(5, 5, 5, 5), upright(5, 5, 5, 5)) == 0


@pytest.mark.parametrize("seed", range(10))
def test_suppression_agrees_with_opencv(seed):
    random = np.random.default_rng(seed)
    # Of one size, since OpenCV counts a box inside another as a complete overlap.
    rectangles = [(tuple(random.uniform(0, 200, 2)), (60.0, 20.0), random.uniform(-45, 45)) for _ in range(80)]
    scores = random.uniform(0.1, 1, 80)
    boxes = np.array([cv2.boxPoints(rectangle) for rectangle in rectangles])
    expected = cv2.dnn.NMSBoxesRotated(rectangles, scores.tolist(), 0.0, 0.2).tolist()
    assert 1 < len(expected) < 80
    assert nms.suppress(boxes, scores, 0.2) == expected


def test_neighbours_are_averaged_by_score(upright):
    boxes = np.array([upright(0, 0, 20, 10), upright(4, 0, 24, 10), upright(100, 0, 120, 10)], float)
    kept, scores = nms.locality_aware_nms(boxes, np.array([0.3, 0.9, 1.0]), 0.2)
    np.testing.assert_allclose(kept, [upright(3, 0, 23, 10), upright(100, 0, 120, 10)])
    np.testing.assert_allclose(scores, [1.2, 1.0])


def test_boxes_apart_in_reading_order_compete_and_are_not_averaged(upright):
    boxes = np.array([upright(0, 0, 20, 10), upright(100, 0, 120, 10), upright(4, 0, 24, 10)], float)
    kept, _ = nms.locality_aware_nms(boxes, np.array([0.3, 0.5, 0.9]), 0.2)
    np.testing.assert_array_equal(kept, boxes[[2, 1]])


def test_no_boxes():
    kept, scores = nms.locality_aware_nms(np.zeros((0, 4, 2)), np.zeros(0), 0.2)
    assert (kept.shape, scores.shape) == ((0, 4, 2), (0,))


def test_only_the_best_of_a_flood_of_boxes_are_compared(upright):
    count = nms.MOST_MERGED_BOXES + 10
    boxes = np.array([upright(10 * index, 0, 10 * index + 5, 5) for index in range(count)], float)
    kept, _ = nms.locality_aware_nms(boxes, np.arange(1.0, count + 1), 0.2)
    np.testing.assert_array_equal(kept, boxes[:9:-1])
