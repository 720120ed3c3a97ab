import hashlib

import cv2
import numpy as np
import shapely

from labkit.models.east import scenes


def test_a_scene_is_the_same_everywhere():
    """If this fails, marks may differ from those given on other computers."""
    image, _ = scenes.generate("evaluation", 0)
    assert hashlib.sha256(image).hexdigest() == "75956d31d9d84e882122b97bdae618fe1abf75957f5a7eb21c2bc45c0be5ab4f"


def test_no_two_splits_share_a_scene():
    splits = ("training", "validation", "calibration", "evaluation")
    assert len({scenes.generate(split, index)[1] for split in splits for index in range(2)}) == 8


def test_words_lie_inside_the_picture_and_apart(builtin):
    frame = shapely.box(0, 0, scenes.WIDTH, scenes.HEIGHT)
    for sample in builtin.evaluation_samples():
        outlines = [shapely.Polygon(word.corners) for word in sample.words]
        assert all(frame.contains(outline) for outline in outlines)
        assert shapely.union_all(outlines).area > 0.99 * sum(outline.area for outline in outlines)


def test_boxes_cover_the_ink_of_a_plain_page():
    for index in range(0, 20, 4):
        image, words = scenes.generate("training", index)
        ink = np.abs(image.astype(int) - image[0, 0]).max(axis=2) > 30
        covered = np.zeros(ink.shape, np.uint8)
        for word in words:
            cv2.fillPoly(covered, [np.round(word.corners).astype(np.int32)], 1)
        assert covered[ink].mean() > 0.995
        assert ink[covered == 1].mean() > 0.15


def test_drawing_on_a_sample_does_not_change_it(builtin):
    sample = builtin.evaluation_samples(1)[0]
    sample.image[:] = 0
    assert sample.image.any()
