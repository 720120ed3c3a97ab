"""The self-checked steps of the YOLOv3 lab: three predictions, suppression in NumPy, and the two halves of a round."""

# mypy: allow-untyped-defs

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit import bang, views
from labkit.errors import LabkitError
from labkit.labs import Case, Exercise, Prediction, PythonExercise, find
from labkit.labs.nms import caller, diagnosis
from labkit.labs.nms.boxes import Kind, random_boxes
from labkit.labs.nms.caller import Mode
from labkit.labs.nms.contract import Function
from labkit.marking.exercise import Arrays
from labkit.marking.trials import Trial
from labkit.marking.verdict import Verdict
from labkit.mlu.intrinsics import Space
from labkit.models.yolo.detection import overlaps
from labkit.runtime.launch import duration
from labkit.runtime.operator import OperatorRun

_TILES = ((np.float32, 64), (np.float16, 64), (np.float16, 2560), (np.float32, 192))
_NUMPY_TRIALS: tuple[tuple[int, Kind, int], ...] = (
    (24, "heaps", 99),
    (200, "heaps", 200),
    (120, "equal scores", 200),
    (40, "apart", 7),
    (0, "heaps", 5),
)


def _numpy_arguments() -> list[tuple[Any, ...]]:
    limits, posed = (Mode.thresh_iou, Mode.thresh_score), find("nms-mlu").problem.posed
    return [
        (*posed(*random_boxes(np.random.default_rng(count), count, kind, np.float32, *limits)), keep_num, *limits)
        for count, kind, keep_num in _NUMPY_TRIALS
    ]


def _numpy_objection(result: Any, boxes: np.ndarray, scores: np.ndarray, keep_num: int, *limits: float) -> str:
    listed = isinstance(result, list | tuple) or np.ndim(result) == 1
    if not listed or not all(isinstance(index, int | np.integer) and 0 <= index < len(scores) for index in result):
        return "Return a list of indices: whole numbers that count the boxes from 0."
    problem = find("nms-mlu").problem
    kept, right = list(map(int, result)), problem.suppress(boxes, scores, keep_num, *limits).tolist()
    if kept == right:
        return ""
    got, wanted = (problem.indices(np.array(each, int), len(scores)).tolist() for each in (kept, right))
    boxes, scores = problem.published(boxes, scores)
    advice = diagnosis.wrong_choice(boxes, scores, Mode(keep_num=keep_num), got, wanted, False)
    return f"On {len(scores)} boxes: {problem.reworded(advice)}\n    kept     {kept[:20]}\n    expected {right[:20]}"


class _BestInTile(Exercise):
    device, decorator = "mlu270", "bang.func"
    success = "Right in half and in float, with a tie, and past index 2,048."

    def cases(self, seed: int | str) -> list[Case]:
        def drawn(dtype: type, length: int) -> list[np.ndarray]:
            scores: np.ndarray = np.random.default_rng(length).uniform(0, 0.7, length).astype(dtype)
            scores[[length - 9, length - 2]] = 0.75
            return [scores]

        return [Case(f"{n:,} scores in {np.dtype(dtype)}", functools.partial(drawn, dtype, n)) for dtype, n in _TILES]

    def run(self, taken: Any, case: Case, inputs: Arrays, expected: Arrays) -> OperatorRun:
        @bang.kernel
        def call_best_in_tile(found, given):
            scores = bang.nram(4096, given.dtype)
            result = bang.nram(64, given.dtype)
            bang.nramset(result, 64, 1)  # so that too wide a view gives a wrong index, and not a fault in this kernel
            bang.memcpy(scores, given, len(given) * given.itemsize, bang.GDRAM2NRAM)
            found[0], found[1] = taken(scores[0 : len(given)], result, len(given))  # return a score and an index

        found = np.zeros(2, np.float32)
        return OperatorRun([found], (call_best_in_tile[bang.BLOCK, 1](found, inputs[0]),), ())

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        (score, index), length = run.outputs[0], len(inputs[0])
        advice = " The index is raw bits: read it through a view." if 0 < index < 1 else ""
        if index >= length:
            advice = " The view must be as wide as a score: np.uint16 if result.itemsize is 2, or else np.uint32."
        words = f"The first of the best is 0.75 at {length - 9:,}, but the function gives {score:g} at {index:g}."
        return "" if (score, index) == (0.75, length - 9) else words + advice


class _SuppressInTile(Exercise):
    device, decorator = "mlu270", "bang.func"
    success = "Right in half and in float, and all in vector operations."

    def cases(self, seed: int | str) -> list[Case]:
        cases = []
        for dtype, length in _TILES:
            boxes, scores = random_boxes(np.random.default_rng(length), length, "heaps", dtype, 0.5, 0)
            for winner, thresh_iou in ((1, 0.5), (2, 0.25), (3, 0.625), (0, 0.5)):
                overlap = overlaps(boxes, boxes[:, winner])
                given = [np.where(np.abs(overlap - thresh_iou) < 0.01, 0, scores), boxes, boxes[:, winner], overlap]
                words = f"{length:,} boxes in {np.dtype(dtype)} and thresh_iou {thresh_iou}"
                cases.append(Case(words, given.copy, attrs={"thresh_iou": np.float32(thresh_iou)}))
        return cases

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        return [np.where(inputs[3] > case.attrs["thresh_iou"], 0, inputs[0])]

    def run(self, taken: Any, case: Case, inputs: Arrays, expected: Arrays) -> OperatorRun:
        @bang.kernel
        def call_suppress_in_tile(planes, box, thresh_iou):
            length = len(planes) // 5
            tile = bang.nram(9 * 4096, planes.dtype)
            bang.memcpy(tile, planes, len(planes) * planes.itemsize, bang.GDRAM2NRAM)
            taken(tile[0 : 9 * length], length, (box[0], box[1], box[2], box[3]), thresh_iou)
            bang.memcpy(planes, tile, length * planes.itemsize, bang.NRAM2GDRAM)  # the scores are read back

        planes = np.vstack(inputs[:2])
        launch = call_suppress_in_tile[bang.BLOCK, 1](planes, inputs[2].copy(), case.attrs["thresh_iou"])
        return OperatorRun([planes[0]], (launch,), ())

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        (given, _, _, overlap), (right,), (scores,) = inputs, expected, run.outputs
        if np.array_equal(scores, right):
            looped = run.launches[0].counters["onchip_scalar_accesses"] >= len(scores)
            return "The scores are right. Now do it with vector operations, and no loop." if looped else ""
        if np.array_equal(scores, given - right):
            return "The mask is the wrong way round: it must be 1 where a box survives."
        if ((scores == 0) & (right != 0) & (overlap == 0)).any():
            return "Boxes that lie apart are suppressed: raise a negative width or height to 0."
        return "The scores differ."

    def picture(self, trial: Trial) -> views.View:
        drawn = {"score": trial.inputs[0], "IoU": trial.inputs[3].round(2)}
        return views.elements(trial.run.outputs[0], trial.expected[0], drawn)


class _OwnBoxes(Function):
    device, tolerance = "mlu270", 0

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        print(run.launches[0].printed, end="")
        return next((each.advice for each in self.compare(case, inputs, expected, run).values() if not each.value), "")

    def praise(self, taken: Any, trials: Sequence[Trial]) -> Verdict:
        (trial,) = trials
        kept = f"{trial.expected[1][0]} of {len(trial.inputs[1])} boxes"
        return Verdict(
            "passed", f"It keeps the right {kept}, in {duration(trial.run.seconds)} simulated.", launch=trial.launch
        )


def try_nms(nms_detection: object, boxes: Any, scores: Any, **settings: Any) -> Verdict:
    """Run nms_detection on boxes of your own, as 4 planes, and compare it with the reference.

    The settings are src, dst, split_mode, save_method, keep_num, thresh_iou, thresh_score, and spare_buffer: the
    elements of buffer beyond the least. The verdict's ``launch`` is there to profile.
    """
    scores = np.asarray(scores)
    scores = scores.astype(np.float16 if scores.dtype == np.float16 else np.float32)
    inputs = [np.asarray(boxes, scores.dtype), scores]
    if scores.ndim != 1 or inputs[0].shape != (4, len(scores)):
        raise LabkitError(
            f"For n scores, boxes must be 4 x n, but the shapes are {scores.shape} and {inputs[0].shape}."
        )
    return _OwnBoxes(find("nms-mlu").problem).check(
        nms_detection, [Case("", inputs.copy, attrs={"mode": _mode(settings, len(scores))})]
    )


def _mode(settings: dict[str, Any], count: int) -> Mode:
    most, spaces = caller.MOST_BOXES, (Space.GDRAM, Space.SRAM, Space.NRAM)
    allowed = {
        **dict.fromkeys(("src", "dst"), (spaces, "bang.GDRAM, bang.SRAM or bang.NRAM")),
        "split_mode": ((1, 4), "1 or 4"),
        "save_method": (range(3), "0, 1 or 2"),
        "keep_num": (range(most + 1), f"from 0 to {most:,}"),
        "spare_buffer": (range(45_001), "from 0 to 45,000"),
    }
    for name, value in settings.items():
        if name in ("thresh_iou", "thresh_score"):
            if not isinstance(value, int | float | np.floating) or not 0 <= value <= 1:
                raise LabkitError(f"{name} must be from 0 to 1, not {value!r}.")
        elif name not in allowed:
            raise LabkitError(f"There is no setting {name}. They are {', '.join(allowed)}, thresh_iou, thresh_score.")
        elif not isinstance(value, int | np.integer) or value not in allowed[name][0]:
            raise LabkitError(f"{name} must be {allowed[name][1]}, not {value!r}.")
    mode = Mode(**settings)
    if count > most:
        raise LabkitError(f"try_nms takes up to {most:,} boxes, not {count:,}.")
    if mode.save_method == caller.IN_PLACE and mode.dst != Space.NRAM:
        raise LabkitError("save_method 2 is only for dst=bang.NRAM.")
    return mode


EXERCISES = {
    "yolo_scores": Prediction(
        10_647 * 80,
        "Right: 10,647 boxes, each with 80 scores.",
        "Add up the cells of the three grids. Each cell has 3 boxes, and each box has a score for each class.",
        {1 / 80: "That is the number of boxes. Each has 80 scores.", 1 / 3: "Each cell has 3 boxes."},
    ),
    "iou": Prediction(
        1 / 7,
        "Right: they share 4, and cover 16 + 16 - 4 = 28.",
        "Draw them. Divide the area that they share by the area that they cover together.",
        {
            7 / 8: "The union is not the sum of both areas: that counts the shared part twice.",
            7 / 4: "Divide by the union.",
        },
    ),
    "segment_length": Prediction(
        256,
        "Right: 2,560 floats, less 64, make nine planes of 277, which rounds down to 256.",
        "Turn the bytes into elements, set 64 aside, share the rest among nine planes, and round down to 64s.",
        {277 / 256: "Nearly. bang.max needs a multiple of 64, so round down.", 1088 / 256: "buffer_size counts bytes."},
    ),
    "nms_numpy": PythonExercise(
        _numpy_arguments,
        _numpy_objection,
        "Right on heaps, on equal scores, on a box of no area, at keep_num, and on no boxes.",
    ),
    "best_in_tile": _BestInTile(),
    "suppress_in_tile": _SuppressInTile(),
}
