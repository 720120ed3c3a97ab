"""The YOLOv3 lab on the GPU: non-maximum suppression for all classes in one launch."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from labkit.labs import Case, KernelExercise, Lab, Reading, generator
from labkit.labs.nms.boxes import BOXES_RIGHT, Kind, random_boxes, too_close
from labkit.labs.nms.diagnosis import mistaken_formula
from labkit.labs.nms.workbench_simt import YoloOnGpu
from labkit.marking.cases import INPUTS_UNCHANGED, VISIBLE_SEED
from labkit.marking.model_steps import Declare, Edit
from labkit.models.yolo.detection import NMS_THRESHOLD, overlaps, suppress
from labkit.runtime.operator import OperatorRun
from labkit.simt.device import WARP_SIZE

THRESH_SCORE = 1 / 16
"""Like every threshold on scores here, it is exact in float32, so a score that equals it does so in any type."""
CROWD = {"keep_num": 64, "thresh_iou": NMS_THRESHOLD, "thresh_score": THRESH_SCORE}
CROWD_CLASSES, CROWD_OBJECTS, BOXES_PER_OBJECT = 8, 64, 16
STRAY_SHARE = 0.015

VISIBLE: tuple[tuple[int, int, Kind, int], ...] = (  # classes, boxes, their kind, keep_num; easiest first
    (1, 6, "apart", 8),
    (1, 32, "heaps", 32),
    (3, 70, "heaps", 40),
    (2, 301, "equal scores", 100),
    (1, 45, "identical", 4),
    (2, 100, "apart", 7),
    (2, 33, "low scores", 5),
    (1, 1, "apart", 1),
    (2, 0, "apart", 3),
)
_KINDS = {
    "heaps": "in heaps",
    "apart": "that lie apart",
    "equal scores": "with many equal scores",
    "identical": "that are all the same",
    "low scores": "that all score too little",
}


def drawn_boxes(
    seed: int | str, classes: int, count: int, kind: Kind, thresh_iou: float, thresh_score: float
) -> list[np.ndarray]:
    """Boxes as 4 planes, and their scores. The classes after the first have its scores in another order."""
    chance = generator(seed, f"nms on the GPU {classes} {count} {kind}")
    boxes, first = random_boxes(chance, count, kind, np.float32, thresh_iou, thresh_score)
    scores = np.stack([first, *(chance.permutation(first) for _ in range(classes - 1))])
    return [boxes, _clear_of_the_threshold(boxes, scores, thresh_iou, thresh_score)]


def crowd(seed: int | str | None = None) -> list[np.ndarray]:
    """The timed scene: each object has a cluster of boxes that score well in its class, and a few more do by chance.

    A seed changes every number and index, but not the work: boxes change places only among a warp's 32 neighbours.
    """
    chance, count = generator(VISIBLE_SEED, "nms crowd"), CROWD_OBJECTS * BOXES_PER_OBJECT
    owner = chance.permutation(count) // BOXES_PER_OBJECT
    centres, reach = chance.integers(50, 366, (2, CROWD_OBJECTS)), chance.integers(15, 45, (2, CROWD_OBJECTS))
    boxes = np.concatenate([centres - reach, centres + reach])[:, owner] + chance.integers(-6, 7, (4, count))
    likely = owner % CROWD_CLASSES == np.arange(CROWD_CLASSES)[:, None]
    likely |= chance.random(likely.shape) < STRAY_SHARE
    ranks = chance.permutation(likely.size).reshape(likely.shape) / likely.size  # all different, so there are no ties
    scores = np.where(likely, 0.1 + 0.8 * ranks, THRESH_SCORE * ranks / 2)
    scores = _clear_of_the_threshold(boxes, scores, NMS_THRESHOLD, THRESH_SCORE)
    if seed is not None:
        secret = generator(seed, "nms crowd disguise")
        order = secret.permuted(np.arange(count).reshape(-1, WARP_SIZE), axis=1).ravel()
        boxes = (boxes[:, order] + np.tile(secret.integers(100, size=2), 2)[:, None]) * secret.uniform(0.5, 2)
        scores = scores[secret.permutation(CROWD_CLASSES)][:, order] * secret.uniform(0.9, 1.1)
    return [np.ascontiguousarray(array, np.float32) for array in (boxes, scores)]


def _clear_of_the_threshold(
    boxes: np.ndarray, scores: np.ndarray, thresh_iou: float, thresh_score: float
) -> np.ndarray:
    for plane in scores:
        plane[too_close(boxes, plane, thresh_iou, thresh_score)] = 0
    return scores


def reference(
    boxes: np.ndarray, scores: np.ndarray, keep_num: int, thresh_iou: float, thresh_score: float
) -> np.ndarray:
    """For each class, the indices of the boxes that are kept, best first, and then -1 up to `keep_num`."""
    kept = np.full((len(scores), keep_num), -1, np.int32)
    for row, plane in zip(kept, scores, strict=True):
        indices = suppress(boxes, plane, keep_num, thresh_iou, thresh_score)
        row[: len(indices)] = indices
    return kept


class Nms(KernelExercise):
    subject, launcher = "nms", "launch_nms"
    first_step = "Begin with the kernel nms. Make it right first, then fast."
    timed_work = "1,024 boxes in 8 classes"
    tolerance, small_case_divisor = None, 10
    case_measures = (BOXES_RIGHT, INPUTS_UNCHANGED)

    def cases(self, seed: int | str) -> list[Case]:
        secret, chance = f"hidden {seed}", generator(seed, "nms sizes on the GPU")

        def case(classes: int, count: int, kind: Kind, keep_num: int, hidden: bool = False) -> Case:
            limits = {"thresh_iou": NMS_THRESHOLD, "thresh_score": THRESH_SCORE}
            if hidden:
                limits = {
                    "thresh_iou": int(chance.integers(3, 7)) / 10,
                    "thresh_score": int(chance.integers(1, 5)) / 16,
                }
            make_inputs = functools.partial(
                drawn_boxes, secret if hidden else VISIBLE_SEED, classes, count, kind, **limits
            )
            words = f"{classes} x {count:,} scores of boxes {_KINDS[kind]}, with keep_num = {keep_num}"
            return Case(words, make_inputs, hidden, attrs={"keep_num": keep_num, **limits})

        def odd(low: int, high: int) -> int:
            return int(chance.integers(low, high)) | 1

        return [
            *(case(*each) for each in VISIBLE),
            Case("a crowded scene", crowd, timed=True, attrs=CROWD),
            case(odd(10, 14), odd(10, 30), "heaps", 20, hidden=True),
            case(2, odd(520, 600), "equal scores", 12, hidden=True),
            case(1, odd(2100, 2300), "heaps", odd(8, 12), hidden=True),
            case(1, odd(60, 80), "apart", odd(1030, 1100), hidden=True),
            Case("a crowded scene", functools.partial(crowd, secret), hidden=True, timed=True, attrs=CROWD),
        ]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [reference(inputs[0], inputs[1], **case.attrs)]

    def compare(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> dict[str, Reading]:
        readings = super().compare(case, inputs, expected, run)
        worst = readings["worst_error"]
        return {"boxes_right": Reading(not worst.value, worst.advice), "inputs_unchanged": readings["inputs_unchanged"]}

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        (boxes, scores), actual, expected = inputs, outputs[0], self.expected(case, inputs)[0]
        label = int((actual != expected).any(axis=1).argmax())
        if label and np.array_equal(actual[label], expected[0]):
            return "Every class gets the first class's boxes. Each block must read its own row of scores."
        return _first_mistake(boxes, scores[label], actual[label].tolist(), expected[label].tolist(), **case.attrs)


def _first_mistake(
    boxes: np.ndarray,
    scores: np.ndarray,
    got: list[int],
    right: list[int],
    keep_num: int,
    thresh_iou: float,
    thresh_score: float,
) -> str:
    """The likely cause of one class's wrong row, in words that quote no value and no place."""
    place = next(place for place in range(keep_num) if got[place] != right[place])
    chosen, wanted = got[place], right[place]
    if wanted < 0 and not any(got[place:]):
        return "The places after the last kept box hold 0. Fill them with -1, since 0 is the index of a box."
    if not all(-1 <= index < len(scores) for index in got):
        return "The output holds a number that is no box's index. Store indices, best first, and then -1."
    if chosen in got[:place] and chosen >= 0:
        return "The same box is kept again. Strike out the winner itself: a box of no area overlaps nothing."
    if chosen >= 0 and scores[chosen] <= thresh_score:
        return "A box is kept whose score is not above thresh_score. Stop when the best score is <= thresh_score."
    kept = [index for index in got if index >= 0]
    if kept and (words := mistaken_formula(boxes, scores, kept, keep_num, thresh_iou, thresh_score)):
        return words
    if chosen >= 0 and (overlaps(boxes[:, right[:place]], boxes[:, chosen]) > thresh_iou).any():
        return "A box is kept that a better one should have suppressed. Check that the overlap test reaches every box."
    if chosen >= 0 and scores[chosen] == scores[wanted]:
        return "Of equal scores the lowest index must win: within a thread, and at every step of the reduction too."
    if wanted in kept:
        return "The boxes are not kept best first. Check that the reduction takes in every thread, and every warp."
    return (
        "A box is missing that nothing suppresses. There can be more boxes than threads: check that every loop steps "
        "by the block's size to the very last box."
    )


KERNEL = Nms()
OPERATOR = Declare(KERNEL, "NMS", ["float32", "float32"], ["int32"], list(CROWD))
LAB = Lab(
    "reductions, ballots and bit masks",
    [KERNEL],
    needs=["sbc-simt"],
    hours=5,
    week=9,
    weight=1.1,
    bench=YoloOnGpu,
    model=[OPERATOR, Edit(OPERATOR, "mAP")],
    steps={
        "kernel": ("boxes_right", "inputs_unchanged"),
        "operator": ("operator_declared",),
        "graph": ("in_graph", "relative_accuracy"),
    },
)
