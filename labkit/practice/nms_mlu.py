"""The self-checked steps of the YOLOv3 lab: three predictions, suppression in NumPy, and the two halves of a round."""

# mypy: allow-untyped-defs

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from labkit import bang, views
from labkit.errors import CompileError, KernelError, LabkitError
from labkit.mlu.intrinsics import Space
from labkit.mlu.kernel import DeviceFunction
from labkit.models.yolo.detection import overlaps, suppress
from labkit.plugins.yolov3 import unsuitable
from labkit.practice.kernels import STEP_LIMIT
from labkit.practice.sbc_mlu import Prediction
from labkit.practice.verdict import Verdict
from labkit.runtime import devices
from labkit.runtime.launch import duration
from labkit.tasks import nms_caller, nms_diagnosis
from labkit.tasks.common.answer import is_blank
from labkit.tasks.common.cases import Case
from labkit.tasks.nms_boxes import Kind, random_boxes
from labkit.tasks.nms_caller import Mode
from labkit.tasks.nms_cases import FunctionTrial

_TILES = ((np.float32, 64), (np.float16, 64), (np.float16, 2560), (np.float32, 192))
_NUMPY_TRIALS: tuple[tuple[int, Kind, int], ...] = (
    (24, "heaps", 99),
    (200, "heaps", 200),
    (120, "equal scores", 200),
    (40, "apart", 7),
    (0, "heaps", 5),
)
_NOT_STARTED = Verdict("not started", "Replace `pass` with your code, run that cell, and then this one.")


def _numpy_suppression(function: object) -> Verdict:
    if not callable(function):
        return Verdict("not yet", "Pass the function itself, with no brackets after its name.")
    for count, kind, keep_num in _NUMPY_TRIALS:
        mode = Mode(keep_num=keep_num)
        limits = (keep_num, mode.thresh_iou, mode.thresh_score)
        boxes, scores = random_boxes(np.random.default_rng(count), count, kind, np.float32, *limits[1:])
        try:
            result = function(boxes.copy(), scores.copy(), *limits)
        except Exception as error:
            return Verdict("not yet", f"On {count} boxes, it raised an error.", f"{type(error).__name__}: {error}")
        if result is None:
            return _NOT_STARTED
        right = suppress(boxes, scores, *limits).tolist()
        listed = isinstance(result, list | tuple) or np.ndim(result) == 1
        if not listed or not all(isinstance(index, int | np.integer) and 0 <= index < count for index in result):
            return Verdict("not yet", "Return a list of indices: whole numbers that count the boxes from 0.")
        kept = list(map(int, result))
        if kept != right:
            advice = nms_diagnosis.wrong_choice(boxes, scores, mode, kept, right, on_the_card=False)
            return Verdict("not yet", f"On {count} boxes: {advice}", f"kept     {kept[:20]}\nexpected {right[:20]}")
    return Verdict("passed", "Right on heaps, on equal scores, on a box of no area, at keep_num, and on no boxes.")


def _helper(trials: Callable[[DeviceFunction], Iterator[Verdict]], praise: str) -> Callable[[object], Verdict]:
    """An exercise for a @bang.func. `trials` yields a verdict for each thing that is wrong."""

    def exercise(function: object) -> Verdict:
        if not isinstance(function, DeviceFunction):
            return Verdict("not yet", "Pass the function itself, and keep @bang.func above its def.")
        if is_blank(function):
            return _NOT_STARTED
        try:
            with devices.device("mlu270", STEP_LIMIT):
                return next(trials(function), Verdict("passed", praise))
        except (CompileError, KernelError) as error:
            return Verdict("not yet", "Called from a kernel, it stopped with this message.", str(error))

    return exercise


def _best_in_tile(best_in_tile: DeviceFunction) -> Iterator[Verdict]:
    @bang.kernel
    def call_best_in_tile(found, given):
        scores = bang.nram(4096, given.dtype)
        result = bang.nram(64, given.dtype)
        bang.nramset(result, 64, 1)  # so that too wide a view gives a wrong index, and not a fault in this kernel
        bang.memcpy(scores, given, len(given) * given.itemsize, bang.GDRAM2NRAM)
        found[0], found[1] = best_in_tile(scores[0 : len(given)], result, len(given))  # return a score and an index

    for dtype, length in _TILES:
        scores, found = np.random.default_rng(length).uniform(0, 0.7, length).astype(dtype), np.zeros(2, np.float32)
        scores[[length - 9, length - 2]] = 0.75
        call_best_in_tile[bang.BLOCK, 1](found, scores)
        if found.tolist() != [0.75, length - 9]:
            advice = " The index is raw bits: read it through a view." if 0 < found[1] < 1 else ""
            if found[1] >= length:
                advice = " The view must be as wide as a score: np.uint16 if result.itemsize is 2, or else np.uint32."
            yield Verdict(
                "not yet",
                f"Of {length:,} scores in {np.dtype(dtype)}, the first of the best is 0.75 at {length - 9:,}, but the "
                f"function gives {found[0]:g} at {found[1]:g}.{advice}",
            )


def _suppress_in_tile(suppress_in_tile: DeviceFunction) -> Iterator[Verdict]:
    @bang.kernel
    def call_suppress_in_tile(planes, box, thresh_iou):
        length = len(planes) // 5
        tile = bang.nram(9 * 4096, planes.dtype)
        bang.memcpy(tile, planes, len(planes) * planes.itemsize, bang.GDRAM2NRAM)
        suppress_in_tile(tile[0 : 9 * length], length, (box[0], box[1], box[2], box[3]), thresh_iou)
        bang.memcpy(planes, tile, length * planes.itemsize, bang.NRAM2GDRAM)  # the scores are read back

    for dtype, length in _TILES:
        boxes, scores = random_boxes(np.random.default_rng(length), length, "heaps", dtype, 0.5, 0)
        for winner, thresh_iou in ((1, 0.5), (2, 0.25), (3, 0.625), (0, 0.5)):
            overlap = overlaps(boxes, boxes[:, winner])
            given = np.where(np.abs(overlap - thresh_iou) < 0.01, 0, scores)
            planes, expected = np.vstack([given, boxes]), np.where(overlap > thresh_iou, 0, given)
            launch = call_suppress_in_tile[bang.BLOCK, 1](planes, boxes[:, winner].copy(), np.float32(thresh_iou))
            if not np.array_equal(planes[0], expected):
                apart = ((planes[0] == 0) & (expected != 0) & (overlap == 0)).any()
                advice = " Boxes that lie apart are suppressed: raise a negative width or height to 0." * bool(apart)
                if np.array_equal(planes[0], given - expected):
                    advice = " The mask is the wrong way round: it must be 1 where a box survives."
                picture = views.elements(planes[0], expected, {"score": given, "IoU": overlap.round(2)})
                reason = f"With {length:,} boxes in {np.dtype(dtype)} and thresh_iou {thresh_iou}, the scores differ."
                yield Verdict("not yet", reason + advice, picture=picture, launch=launch)
            if launch.counters["onchip_scalar_accesses"] >= length:
                yield Verdict("not yet", "The scores are right. Now do it with vector operations, and no loop.")


def try_nms(nms_detection: object, boxes: Any, scores: Any, **settings: Any) -> Verdict:
    """Run nms_detection on boxes of your own, as 4 planes, and compare it with the reference.

    The settings are src, dst, split_mode, save_method, keep_num, thresh_iou, thresh_score, and spare_buffer: the
    elements of buffer beyond the least. The verdict's ``launch`` is there to profile.
    """
    if problem := unsuitable(nms_detection):
        return Verdict("not yet", problem)
    if is_blank(nms_detection):
        return _NOT_STARTED
    scores = np.asarray(scores)
    scores = scores.astype(np.float16 if scores.dtype == np.float16 else np.float32)
    inputs = [np.asarray(boxes, scores.dtype), scores]
    if scores.ndim != 1 or inputs[0].shape != (4, len(scores)):
        raise LabkitError(
            f"For n scores, boxes must be 4 x n, but the shapes are {scores.shape} and {inputs[0].shape}."
        )
    trial, case = (
        FunctionTrial(),
        Case("", functools.partial(list, inputs), attrs={"mode": _mode(settings, len(scores))}),
    )
    expected = trial.expected(case, inputs)
    try:
        run = trial.run(nms_detection, case, inputs, expected)
    except (CompileError, KernelError) as error:
        return Verdict("not yet", "The function stopped with this message.", str(error))
    launch = run.launches[0]
    print(launch.printed, end="")
    for reading in trial.compare(case, inputs, expected, run).values():
        if not reading.value:
            reason, _, detail = reading.advice.partition("\n")
            return Verdict("not yet", reason, detail, launch=launch)
    reason = f"It keeps the right {expected[1][0]} of {len(scores)} boxes, in {duration(launch.seconds)} simulated."
    return Verdict("passed", reason, launch=launch)


def _mode(settings: dict[str, Any], count: int) -> Mode:
    most, spaces = nms_caller.MOST_BOXES, (Space.GDRAM, Space.SRAM, Space.NRAM)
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
    if mode.save_method == nms_caller.IN_PLACE and mode.dst != Space.NRAM:
        raise LabkitError("save_method 2 is only for dst=bang.NRAM.")
    return mode


EXERCISES: dict[str, Callable[[object], Verdict]] = {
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
    "nms_numpy": _numpy_suppression,
    "best_in_tile": _helper(_best_in_tile, "Right in half and in float, with a tie, and past index 2,048."),
    "suppress_in_tile": _helper(_suppress_in_tile, "Right in half and in float, and all in vector operations."),
}
