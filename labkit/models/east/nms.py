"""Locality-aware non-maximum suppression of rotated boxes.

Every cell in a word proposes nearly the same box. Comparing all pairs of thousands of proposals would be slow, so
one pass in reading order first averages each proposal into the one before it when they overlap. Ordinary
suppression then has only a few boxes for each word to choose from.
"""

from collections.abc import Sequence

import numpy as np

Outline = Sequence[Sequence[float]]  # x, y corners of a convex shape, clockwise on the screen

# A page of print leaves some hundreds. The noise of a broken model can leave 50,000, which would take a minute.
MOST_MERGED_BOXES = 3000


def locality_aware_nms(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The boxes (n x 4 x 2, in reading order) that survive, best first, and the summed score behind each."""
    boxes, scores = merge_neighbours(boxes, scores, threshold)
    best = np.argsort(-scores, kind="stable")[:MOST_MERGED_BOXES]
    kept = best[suppress(boxes[best], scores[best], threshold)]
    return boxes[kept], scores[kept]


def merge_neighbours(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Replace each run of overlapping boxes by their mean, weighted by score. Scores are positive, and add up."""
    merged: list[Outline] = []
    weights: list[float] = []
    for box, score in zip(boxes.tolist(), scores.tolist(), strict=True):
        if merged and overlap(merged[-1], box) > threshold:
            weights[-1] += score
            pull = score / weights[-1]
            merged[-1] = [
                (x + pull * (new_x - x), y + pull * (new_y - y))
                for (x, y), (new_x, new_y) in zip(merged[-1], box, strict=True)
            ]
        else:
            merged.append(box)
            weights.append(score)
    return np.array(merged, np.float64).reshape(-1, 4, 2), np.array(weights, np.float64)


def suppress(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> list[int]:
    """Indices, best first, of the boxes that no better surviving box overlaps by more than the threshold."""
    outlines = boxes.tolist()
    lows, highs = boxes.min(axis=1), boxes.max(axis=1)
    alive = np.ones(len(boxes), bool)
    kept = []
    for best in np.argsort(-scores, kind="stable").tolist():
        if alive[best]:
            kept.append(best)
            alive[best] = False
            near = alive & ((lows < highs[best]) & (highs > lows[best])).all(axis=1)
            for other in np.flatnonzero(near).tolist():
                alive[other] = overlap(outlines[best], outlines[other]) <= threshold
    return kept


def overlap(first: Outline, second: Outline) -> float:
    """Intersection over union. Plain floats, since one Shapely call for each proposal costs several times more."""
    first_area, second_area = _area(first), _area(second)
    if first_area <= 0 or second_area <= 0:
        return 0.0
    common, start = first, second[-1]
    for end in second:
        common = _clip(common, start, end)
        if not common:
            return 0.0
        start = end
    shared = min(_area(common), first_area, second_area)
    return shared / (first_area + second_area - shared)


def _clip(outline: Outline, start: Sequence[float], end: Sequence[float]) -> Outline:
    """The part of an outline on the inner side of the line from start to end (Sutherland and Hodgman)."""
    start_x, start_y = start
    along_x, along_y = end[0] - start_x, end[1] - start_y
    inside = []
    last_x, last_y = outline[-1]
    last_depth = along_x * (last_y - start_y) - along_y * (last_x - start_x)
    for x, y in outline:
        depth = along_x * (y - start_y) - along_y * (x - start_x)
        if (depth >= 0) != (last_depth >= 0):
            crossing = last_depth / (last_depth - depth)
            inside.append((last_x + crossing * (x - last_x), last_y + crossing * (y - last_y)))
        if depth >= 0:
            inside.append((x, y))
        last_x, last_y, last_depth = x, y, depth
    return inside


def _area(outline: Outline) -> float:
    twice = 0.0
    last_x, last_y = outline[-1]
    for x, y in outline:
        twice += last_x * y - x * last_y
        last_x, last_y = x, y
    return twice / 2
