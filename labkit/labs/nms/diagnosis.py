"""Guesses from a wrong result of nms_detection what the mistake was.

The words name the kind of mistake and never quote a value or a place, so they suit hidden cases too.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from labkit.labs.nms.caller import IN_PLACE, PLANES, UNWRITTEN, Mode
from labkit.mlu.intrinsics import Space
from labkit.models.yolo.detection import overlaps, suppress

STAGED_BOXES = 256

WRONG_INDEX = (
    "Add the start of the segment, and of the core's share, to the index that bang.max gives. That index is raw bits: "
    "read it through .view(np.uint16) for half and .view(np.uint32) for float, never as a float."
)
LOST_TAIL = (
    "The last boxes were never looked at. Check the last, shorter segment and the last core's share: round a vector's "
    "length up to 64, never down, and zero the scores in the padding. A copy counts bytes, not elements."
)


def diagnose(boxes: np.ndarray, scores: np.ndarray, mode: Mode, output: np.ndarray, counts: np.ndarray) -> str:
    """`counts` has what each core returned."""
    if len(set(counts.tolist())) > 1:
        return "The cores return different counts. All four must agree on every winner, and count it."
    count, right = int(counts[0]), suppress(boxes, scores, mode.keep_num, mode.thresh_iou, mode.thresh_score)
    if mode.save_method == IN_PLACE:
        return _in_place(boxes, scores, mode, output, count, right)
    table = np.vstack([scores, boxes]).T
    rows, other = mode.rows(output)[:count], table[right].ravel() if mode.save_method == PLANES else table[right, 0]
    if count > 1 and len(right) > 1 and np.array_equal(output[:2], other[:2]):
        return (
            "The output is in the other layout. save_method 0 is score, x1, y1, x2, y2 box after box; 1 is five planes."
        )
    if (rows == UNWRITTEN).all(axis=1).any():
        return _unwritten(mode, count, bool((rows != UNWRITTEN).any()))
    matches = [np.flatnonzero((table == row).all(axis=1)) for row in rows]
    stranger = next((row for row, found in zip(rows, matches, strict=True) if not found.size), None)
    if stranger is not None:
        scores_right = np.array_equal(rows[:, 0], scores[right])
        return _no_such_box(stranger, table, mode, scores_right)
    kept = [
        next((int(index) for index in found if index in right), int(found[0]))  # of twins, the one that should be kept
        for found in matches
    ]
    return wrong_choice(boxes, scores, mode, kept, right.tolist())


def _unwritten(mode: Mode, count: int, any_written: bool) -> str:
    if mode.dst == Space.NRAM:
        return "The function counts boxes that it never writes to output_data. Save each winner, then count it."
    if count > STAGED_BOXES and any_written:
        return (
            f"Over {STAGED_BOXES} boxes are kept, and only some reach the output. After each flush, "
            "start staging afresh and move on in output_data. Flush the rest at the end."
        )
    ending = "keep_num is reached" if count == mode.keep_num else "no score is above thresh_score"
    return f"The kept boxes never reach output_data. Flush the staged boxes however the loop ends: here, {ending}."


def _no_such_box(row: np.ndarray, table: np.ndarray, mode: Mode, scores_right: bool) -> str:
    if mode.save_method == PLANES and scores_right:
        return "The plane of scores is right, but the other four are not. The output's planes are output_stride apart."
    if row[0] not in table[:, 0]:
        return (
            "A kept score is none of the input's. Zero the padding after a short segment before bang.max, since the "
            "buffer holds old values, and remember that copies count bytes."
        )
    if (table[:, 1:] == row[1:]).all(axis=1).any():
        return f"A kept score comes with another box's coordinates. {WRONG_INDEX}"
    return (
        "A kept box has coordinates that no input box has. Save score, x1, y1, x2, y2 in that order and unchanged. "
        "The input's planes are input_stride apart, which can be more than input_box_num."
    )


def _in_place(
    boxes: np.ndarray, scores: np.ndarray, mode: Mode, output: np.ndarray, count: int, right: np.ndarray
) -> str:
    places = np.flatnonzero(output)
    if len(places) != count or (places >= len(scores)).any() or not np.array_equal(output[places], scores[places]):
        return (
            "save_method 2 writes each kept score at its box's own index in the whole input, and nothing else. "
            "Between cores, pass that index as an integer: a half cannot count past 2,048."
        )
    kept = places[np.argsort(-scores[places], kind="stable")].tolist()
    if np.array_equal(scores[kept], scores[right]) and kept != right.tolist() and max(kept) > 2048:
        return "Scores land beside their places. Pass an index as an integer: a half cannot count past 2,048."
    return wrong_choice(boxes, scores, mode, kept, right.tolist())


def wrong_choice(
    boxes: np.ndarray, scores: np.ndarray, mode: Mode, kept: list[int], right: list[int], on_the_card: bool = True
) -> str:
    """Every box is a real one, so look at the first round that goes astray."""

    def words(general: str, for_a_kernel: str) -> str:
        return f"{general} {for_a_kernel}" if on_the_card else general

    if not kept:
        return words("No box is kept. Stop only when the best score is too low.", "Return the number of boxes saved.")
    if len(kept) > mode.keep_num:
        return "More than keep_num boxes are kept."
    differing = (number for number, pair in enumerate(zip(kept, right, strict=False)) if pair[0] != pair[1])
    agreed = next(differing, min(len(kept), len(right)))
    chosen, missed = (indices[agreed] if agreed < len(indices) else None for indices in (kept, right))
    if rule := mistaken_formula(boxes, scores, kept, mode.keep_num, mode.thresh_iou, mode.thresh_score):
        return rule
    store_back = "Store each segment's scores back to the memory that the next round reads."
    if chosen is not None and chosen in kept[:agreed]:
        if missed is not None and scores[missed] == scores[chosen]:
            return words("The same box is kept again, in place of another with its score.", WRONG_INDEX)
        if (boxes[2:, chosen] == boxes[:2, chosen]).any():
            return "A box of no area does not suppress itself, so it is kept again. Zero the winner's own score."
        return words("A box is kept twice. Zero the winner's score, and those that it suppresses.", store_back)
    if chosen is not None and scores[chosen] <= mode.thresh_score:
        return "A box is kept whose score is not above thresh_score. Stop when the best score is <= thresh_score."
    if chosen is not None and (overlaps(boxes[:, right[:agreed]], boxes[:, chosen]) > mode.thresh_iou).any():
        return words(
            "A box is kept that a better one should have suppressed, as intersection > union * thresh_iou.",
            f"{store_back} Every segment and every core must be tested against the winner.",
        )
    if missed is None:
        return "Too many boxes are kept."
    if on_the_card and missed > max(kept) and (chosen is not None or missed == len(scores) - 1):
        return LOST_TAIL
    if chosen is None:
        return "It stops too soon, or suppresses too much. Go on until keep_num are kept, or no score is high enough."
    if scores[chosen] == scores[missed] and chosen > missed:
        return words(
            "Of equal scores the lowest index must win.",
            "Let a later segment, or a later core, take the lead only with a score that is strictly larger.",
        )
    if missed in kept:
        return words("The boxes are not kept best first.", "Take the best of all segments and of all cores.")
    return words(
        "A box is missing that nothing suppresses. Check the overlap test.",
        "Check too that the segments, and the cores' shares, cover every box.",
    )


def mistaken_formula(
    boxes: np.ndarray, scores: np.ndarray, kept: list[int], keep_num: int, thresh_iou: float, thresh_score: float
) -> str:
    """The words for a mistaken formula for the overlap, if one gives just these boxes."""
    wide = boxes.astype(np.float64)

    def formula(extra: int = 0, floor: float = 0, counted_twice: int = 1) -> Callable[[int], np.ndarray]:
        areas = (wide[2:] - wide[:2] + extra).prod(axis=0)

        def suppressed_by(best: int) -> np.ndarray:
            sides = np.minimum(wide[2:], wide[2:, best, None]) - np.maximum(wide[:2], wide[:2, best, None]) + extra
            shared = sides.clip(floor).prod(axis=0)
            return shared > (areas + areas[best] - counted_twice * shared) * thresh_iou

        return suppressed_by

    for suppressed_by, words in (
        (formula(extra=1), "Widths and heights have a + 1, as for whole pixels. Here a width is just x2 - x1."),
        (formula(counted_twice=0), "The union counts the shared part twice. It is both areas less the intersection."),
        (
            formula(floor=-np.inf),
            "Boxes that lie apart suppress each other, because a negative width times a negative height is positive. "
            "Raise both to at least 0 before you multiply.",
        ),
    ):
        alive = np.where(scores > thresh_score, scores, -1)
        for index in kept:
            best = int(alive.argmax())
            if alive[best] < 0 or scores[best] != scores[index] or (boxes[:, best] != boxes[:, index]).any():
                break
            alive[suppressed_by(best)] = alive[best] = -1
        else:
            if len(kept) == keep_num or alive.max() < 0:
                return words
    return ""
