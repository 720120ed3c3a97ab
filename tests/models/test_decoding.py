import cv2
import numpy as np
import pytest

from labkit.errors import LabkitError
from labkit.models import east
from labkit.models.east import decoding


def maps_of_one_word(centre, size, degrees):
    """What a perfect network would say about a word turned anticlockwise. OpenCV does the turning."""
    cells = np.stack(np.indices((168, 320))[::-1], axis=2).astype(np.float32) * 4
    level = cv2.transform(cells, cv2.getRotationMatrix2D(centre, -degrees, 1)) - centre
    x, y = level[..., 0], level[..., 1]
    distances = np.stack([size[1] / 2 + y, size[0] / 2 - x, size[1] / 2 - y, size[0] / 2 + x], axis=2)
    geometry = np.dstack([distances, np.full(x.shape, np.radians(degrees))])
    return [(distances.min(axis=2, keepdims=True) > 0.25 * size[1]) * 0.95, geometry]


@pytest.mark.parametrize("degrees", [-40, -10, 0, 25])
def test_a_rotated_word_comes_back_on_the_original_picture(degrees):
    found = decoding.decode(maps_of_one_word((600, 300), (200, 40), degrees), (720, 1280, 3))
    corners = np.roll(cv2.boxPoints(((600, 300), (200, 40), -degrees)), -1, axis=0)
    np.testing.assert_allclose(found.boxes, [corners * (1, 720 / 672)], atol=0.01)


def test_a_lone_cell_does_not_support_a_large_box():
    scores, geometry = maps_of_one_word((600, 300), (200, 40), 0)
    scores[:] = 0
    scores[75, 150] = 1
    assert len(decoding.decode([scores, geometry])) == 0


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("head", [0, 1])
def test_outputs_that_are_not_numbers_give_no_boxes(head, value):
    heads = maps_of_one_word((600, 300), (200, 40), 0)
    heads[head][:] = value
    assert decoding.decode(heads).boxes.shape == (0, 4, 2)


def test_heads_in_the_wrong_order_are_refused():
    with pytest.raises(LabkitError, match="in that order"):
        decoding.decode(maps_of_one_word((600, 300), (200, 40), 0)[::-1])


def test_the_input_is_half_precision_rgb_with_its_means_in():
    batch = decoding.preprocess(np.full((720, 1280, 3), (255, 7, 0), np.uint8))
    assert (batch.shape, batch.dtype) == ((1, *east.IMAGE_SHAPE), np.float16)
    assert (batch == (255, 7, 0)).all()


@pytest.mark.parametrize(
    ("shape", "filled"),
    [((2688, 1344), (672, 336)), ((100, 200), (200, 400)), ((1, 1), (2, 2)), ((1, 9000), (1, 1280))],
)
def test_other_shapes_keep_their_proportions(shape, filled):
    white = decoding.preprocess(np.full((*shape, 3), 255, np.uint8))[0, :, :, 0] == 255
    assert (white[:, 0].sum(), white[0].sum()) == filled
