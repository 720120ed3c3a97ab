"""The pictures of the labs' problems."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit import views
from labkit.graph.pricing import Latency, NodeCost

IMAGE = np.zeros((90, 160, 3), np.uint8)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 40))
def test_nms_keeps_what_opencv_keeps_at_every_threshold(marked, seed, count):
    random = np.random.default_rng(seed)
    corners, sizes, scores = random.random((count, 2)) * 80, 10 + random.random((count, 2)) * 60, random.random(count)
    view = views.nms(IMAGE, np.hstack([corners, corners + sizes]), scores, thresh_score=0.1)
    for position, threshold in enumerate(view.picture().controls[1].values):
        expected = cv2.dnn.NMSBoxes(np.hstack([corners, sizes]).tolist(), scores.tolist(), 0.1, float(threshold))
        assert {each["kept"] for each in marked(view, "kept", threshold=position)} == set(np.ravel(expected))


def test_a_step_of_nms_shows_the_best_box_and_whom_it_suppresses(marked):
    boxes = [[0, 0, 10, 10], [50, 50, 60, 60], [1, 0, 11, 10], [51, 50, 61, 60]]
    view = views.nms(None, boxes, [0.5, 0.9, 0.5, 0.1])

    def states(step):
        return [[each[name] for each in marked(view, name, step=step)] for name in ("best", "struck", "kept")]

    assert [states(step) for step in (0, 1, 2)] == [[[], [], []], [[1], [3], []], [[0], [2], [1]]]


def test_nms_takes_no_boxes_and_says_when_it_samples():
    assert views.nms(None, [], []).html and views.nms(IMAGE, [[0, 0, 0, 0]], [1]).html
    corners = np.random.default_rng(0).random((10_647, 2)) * 400
    view = views.nms(None, np.hstack([corners, corners + 40]), np.linspace(1, 0.1, 10_647))
    assert "the best 120 of 10,647" in view.picture().note and len(view.html) < 500_000


@pytest.mark.parametrize("length", [1, 3, 64, 128, 192, 100_001])
def test_the_mask_is_out_of_step_just_where_numpy_says(marked, length):
    cells = marked(views.mask(length), "row", repeat=2)
    rows = {name: [each["shape"].text for each in cells if each["row"] == name] for name in ("index", "same?")}
    indices = [int(text.replace(",", "")) for text in rows["index"]]
    pixels = np.resize(np.arange(3), 4 * length + 20)
    repeated = np.resize(pixels[:length], pixels.size)
    assert rows["same?"] == np.where(pixels[indices] == repeated[indices], "yes", "NO").tolist()


def test_matmul_visits_each_pair_of_tiles_once_and_counts_the_padding(marked):
    view = views.matmul(10, 100, 130, tile_m=8, tile_n=64, tile_k=128)
    visited = [tuple(each["tile"] for each in marked(view, "tile", step=step)) for step in range(8)]
    assert visited == [
        (f"left {m} {k}", f"right {n} {k}", f"result {m} {n}") for m in (0, 8) for n in (0, 64) for k in (0, 128)
    ]
    assert f"Padding takes {1 - 100 * 130 / (128 * 192):.0%}" in view.text


def test_one_wrong_element_among_millions_is_found():
    expected = np.zeros(3_000_000, np.float16)
    actual = expected.copy()
    actual[2_000_001] = np.nan
    assert "1 wrong, from index 2,000,001" in views.elements(actual, expected).text


def test_the_model_view_picks_out_the_nodes_that_an_edit_changed():
    rest = (NodeCost("conv", "Conv2D", "mlu", 0.004),)
    subs = tuple(NodeCost(f"sub_{number}", "Sub", "host", 0.002) for number in range(3))
    runs = {
        "before": Latency(subs + rest, "mlu270", 16),
        "after": Latency((NodeCost("sbc", "SBC", "mlu", 0.001), *rest), "mlu270", 16),
    }
    assert views.model(runs).picture().lines == [
        "before: 10.00 ms",
        "  3 \N{MULTIPLICATION SIGN} Sub: 6.00 ms on the host",
        "  1 other step: 4.00 ms",
        "after: 5.00 ms, 2.00 times faster",
        "  SBC: 1.00 ms",
        "  1 other step: 4.00 ms",
    ]


def test_one_model_is_shown_by_its_slowest_operators_and_all_of_their_nodes():
    convolutions = tuple(NodeCost(f"conv_{number}", "Conv2D", "mlu", 0.001) for number in range(9))
    others = tuple(NodeCost(op, op, "mlu", ms / 1000) for op, ms in (("Pad", 2), ("Split", 4), ("Concat", 3)))
    lines = views.model(Latency(convolutions + others, "mlu270", 16)).picture().lines
    assert {"  9 \N{MULTIPLICATION SIGN} Conv2D: 9.00 ms", "  1 other step: 2.00 ms"} < set(lines)


def test_tiles_counts_the_idle_tasks():
    assert "No tile is left for 3 of the 16 tasks" in views.tiles(1250, 100, 16).text
    assert "No tile" not in views.tiles(1600, 100, 16).text


def test_boxes_are_drawn_to_the_pictures_scale(marked):
    view = views.objects(IMAGE, [[16, 9, 80, 45]], ["dog"])
    width, height = view.picture().drawn()[0].at[2:]
    assert marked(view, "found")[0]["shape"].at[:6] == pytest.approx(
        np.array([0.1, 0.1, 0.5, 0.1, 0.5, 0.5]) * ([width, height] * 3)
    )


def test_a_label_that_would_cover_a_better_one_is_left_to_the_pointer():
    shapes = views.objects(IMAGE, [[16, 9, 80, 45], [17, 9, 80, 45]], ["dog", "cat"]).picture().drawn()
    assert "cat" not in [each.text for each in shapes] and "dog" in [each.text for each in shapes]
    assert "cat" in [each.tip for each in shapes]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: views.nms(IMAGE, [[0, 0, 1]], [1]), "n x 4"),
        (lambda: views.nms(IMAGE, [[0, 0, 1, np.nan]], [1]), "finite"),
        (lambda: views.nms(IMAGE, [[0, 0, 1, 1]], [1, 2]), "1 boxes but 2 scores"),
        (lambda: views.nms(IMAGE, [], [], 45), "from 0 to 1"),
        (lambda: views.objects(IMAGE / 255, []), "uint8"),
        (lambda: views.objects(IMAGE, [], ["dog"]), "0 boxes but 1 labels"),
        (lambda: views.detections(IMAGE, [], [1]), "sample.words"),
        (lambda: views.mask(0), "from 1 to"),
        (lambda: views.tiles(10**9, 1), "at most 256"),
        (lambda: views.matmul(1, 1, 2.5), "whole number"),
        (lambda: views.heatmap([1, 2], "?"), "2-D"),
        (lambda: views.heatmap([[1, 2]], "?", rows=["a", "b"]), "1 rows, but 2 labels"),
        (lambda: views.elements([1], [1, 2]), "one shape"),
        (lambda: views.model({"before": 3}), "not a model's latency"),
    ],
)
def test_bad_arguments_are_refused_in_words(call, words):
    with pytest.raises(views.ViewError, match=words):
        call()
