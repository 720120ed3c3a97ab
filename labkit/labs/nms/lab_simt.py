"""The YOLOv3 lab on the GPU: non-maximum suppression for all classes in one launch."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from labkit.labs import Case, KernelExercise, Lab, Reading, find, generator
from labkit.labs.nms.boxes import BOXES_RIGHT, Kind, random_boxes, too_close
from labkit.labs.nms.diagnosis import mistaken_formula
from labkit.labs.nms.problem import PUBLISHED, Problem
from labkit.labs.nms.workbench_simt import YoloOnGpu
from labkit.labs.nms.workload_simt import SCENES, Scene
from labkit.marking.attempt import Attempt
from labkit.marking.cases import INPUTS_UNCHANGED, VISIBLE_SEED
from labkit.marking.exercise import Arrays
from labkit.marking.measures import AnswerError, Findings
from labkit.marking.model_steps import Declare, Edit
from labkit.marking.trials import CaseRuns, Timing
from labkit.models.yolo.detection import NMS_THRESHOLD, overlaps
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
HIDDEN: tuple[tuple[int, int, Kind, int, float, float], ...] = (  # and then thresh_iou and thresh_score
    (11, 23, "heaps", 20, 0.3, 3 / 16),
    (2, 571, "equal scores", 12, 0.6, 1 / 16),
    (1, 2213, "heaps", 11, 0.4, 2 / 16),
    (1, 71, "apart", 1061, 0.5, 4 / 16),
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
    """The scene of kernel_cycles: each object has a cluster of boxes that score well in its class, and a few strays.

    A seed changes every number and index, but not the work: boxes change places only among a warp's 32 neighbours.
    So a table can learn its results, and the lab's own rubric times `Workload` instead.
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
    boxes: np.ndarray,
    scores: np.ndarray,
    keep_num: int,
    thresh_iou: float,
    thresh_score: float,
    problem: Problem = PUBLISHED,
) -> np.ndarray:
    """For each class, the indices of the boxes that are kept, best first, and then -1 up to `keep_num`."""
    kept = np.full((len(scores), keep_num), -1, np.int32)
    for row, plane in zip(kept, scores, strict=True):
        indices = problem.suppress(boxes, plane, keep_num, thresh_iou, thresh_score)
        row[: len(indices)] = indices
    return kept


class Nms(KernelExercise):
    subject, launcher = "nms", "launch_nms"
    first_step = "Begin with the kernel nms. Make it right first, then fast."
    timed_work = "1,024 boxes in 8 classes"
    tolerance, small_case_divisor = None, 10
    case_measures = (BOXES_RIGHT, INPUTS_UNCHANGED)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def cases(self, seed: int | str) -> list[Case]:
        def case(source: str, classes: int, count: int, kind: Kind, keep_num: int, *limits: float) -> Case:
            make_inputs = functools.partial(drawn_boxes, source, classes, count, kind, *limits)
            words = f"{classes} x {count:,} scores of boxes {_KINDS[kind]}, with keep_num = {keep_num}"
            attrs = dict(zip(CROWD, (keep_num, *limits), strict=True))
            return Case(words, make_inputs, source != VISIBLE_SEED, attrs=attrs)

        secret = f"hidden {seed}"
        cases = (
            *(case(VISIBLE_SEED, *each, NMS_THRESHOLD, THRESH_SCORE) for each in VISIBLE),
            Case("a crowded scene", crowd, timed=True, attrs=CROWD),
            *(case(secret, *each) for each in HIDDEN),
            Case("a crowded scene", functools.partial(crowd, secret), hidden=True, timed=True, attrs=CROWD),
        )
        return list(map(self.posed, cases))

    def posed(self, case: Case) -> Case:
        return replace(case, make_inputs=lambda: self.problem.posed(*case.make_inputs()))

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [reference(inputs[0], inputs[1], **case.attrs, problem=self.problem)]

    def report(self, attempt: Attempt, so_far: Findings) -> Findings:
        """The time that ranks an answer is the workload's."""
        return replace(super().report(attempt, so_far), kernel_ms=None, figures=so_far.figures)

    def compare(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> dict[str, Reading]:
        readings = super().compare(case, inputs, expected, run)
        worst = readings["worst_error"]
        return {"boxes_right": Reading(not worst.value, worst.advice), "inputs_unchanged": readings["inputs_unchanged"]}

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        boxes, scores = self.problem.published(*inputs)
        actual, expected = (
            self.problem.indices(each[0], boxes.shape[1]) for each in (outputs, self.expected(case, inputs))
        )
        label = int((actual != expected).any(axis=1).argmax())
        if label and np.array_equal(actual[label], expected[0]):
            return "Every class gets the first class's boxes. Each block must read its own row of scores."
        if (
            not outputs[0][label][(place := (actual != expected)[label].argmax()) :].any()
            and expected[label, place] < 0
        ):
            return "The places after the last kept box hold 0. Fill them with -1, since 0 is the index of a box."
        rows = actual[label].tolist(), expected[label].tolist()
        return self.problem.reworded(_first_mistake(boxes, scores[label], *rows, **case.attrs))


class Workload(KernelExercise):
    """The mean time over scenes that are drawn anew from the seed, so that no table knows their results."""

    name, subject, launcher = "workload", Nms.subject, Nms.launcher
    timed_work = "a timed scene, on average"

    def __init__(self, kernel: Nms) -> None:
        self.kernel = kernel

    def cases(self, seed: int | str) -> list[Case]:
        def case(scene: Scene) -> Case:
            return Case(str(scene), lambda: list(scene.drawn(f"hidden {seed}")), True, timed=True, attrs=scene.attrs)

        return [self.kernel.posed(case(scene)) for scene in SCENES]

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        return self.kernel.expected(case, inputs)

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        if np.array_equal(run.outputs[0], expected[0]):
            return ""
        precision = "The timed scenes need every bit of a float32, in the scores and in the overlaps."
        return f"{self.kernel.diagnose(case, inputs, run.outputs)} {precision}"

    def overall(self, runs: CaseRuns) -> Timing:
        """The advice is drawn from the slowest scene's launches."""
        cycles, seconds = fmean(each.cycles for each in runs.timings), fmean(each.seconds for each in runs.timings)
        return replace(super().overall(runs), cycles=round(cycles), seconds=seconds)

    def report(self, attempt: Attempt, so_far: Findings) -> Findings:
        if attempt.done(self.kernel, "timing"):  # under a rubric that asks only for kernel_cycles
            with contextlib.suppress(AnswerError):
                self.timing(attempt)
        return super().report(attempt, so_far)


def timed_scene() -> list[np.ndarray]:
    """For the notebook: the boxes and scores of a scene like the first timed one, and the right result."""
    problem = find("nms-simt").problem
    boxes, scores = problem.posed(*SCENES[0].drawn(VISIBLE_SEED))
    return [boxes, scores, reference(boxes, scores, **SCENES[0].attrs, problem=problem)]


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
        return "Of equal scores the lowest index must win: wherever two scores are compared."
    if wanted in kept:
        return "The boxes are not kept best first. Check that the search or the sort takes in every warp."
    return (
        "A box is missing that nothing suppresses. There can be more boxes than threads: check that every loop steps "
        "by the block's size to the very last box."
    )


def lab(problem: Problem) -> Lab:
    kernel = Nms(problem)
    operator = Declare(kernel, "NMS", ["float32", "float32"], ["int32"], list(CROWD))
    return Lab(
        "reductions, ballots and bit masks",
        [kernel],
        needs=["sbc-simt"],
        hours=5,
        week=9,
        weight=1.1,
        bench=functools.partial(YoloOnGpu, problem=problem),
        problem=problem,
        variants=lambda random: lab(Problem.drawn(random)),
        model=[Workload(kernel), operator, Edit(operator, "mAP")],
        steps={
            "kernel": ("boxes_right", "inputs_unchanged"),
            "operator": ("operator_declared",),
            "graph": ("in_graph", "relative_accuracy"),
        },
    )


LAB = lab(PUBLISHED)
