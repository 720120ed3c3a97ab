"""The self-checked steps of the YOLOv3 lab on the GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from labkit.labs import PUBLIC_SEED, Case, Prediction, PythonExercise, find
from labkit.labs.nms.lab_simt import CROWD
from labkit.simt.device import WARP_SIZE

_WARPS_STILL_BUSY = 100 * (1 - 0.9**WARP_SIZE)


def _nms_arguments() -> list[tuple[Any, ...]]:
    cases = find("nms-simt").cases(PUBLIC_SEED)
    return [(*case.make_inputs(), *case.attrs.values()) for case in cases if not case.hidden]


def _nms_objection(result: object, boxes: np.ndarray, scores: np.ndarray, *limits: Any) -> str:
    lab, case = find("nms-simt"), Case("", list, attrs=dict(zip(CROWD, limits, strict=True)))
    (expected,) = lab.expected(case, [boxes, scores])
    if not isinstance(result, np.ndarray) or result.shape != expected.shape or result.dtype.kind != "i":
        return f"For scores of shape {scores.shape}, the result must be an array of integers of shape {expected.shape}."
    return "" if np.array_equal(result, expected) else lab.diagnose(case, [boxes, scores], [result])


EXERCISES = {
    "nms_of_all_classes": PythonExercise(
        _nms_arguments, _nms_objection, "It keeps the right boxes, fine print and all."
    ),
    "warps_with_a_live_lane": Prediction(
        _WARPS_STILL_BUSY,
        f"{_WARPS_STILL_BUSY:.1f}%. Nine tenths of the boxes are out, and hardly any time is saved.",
        "A warp skips if the first lane's box is out, and the second's, and so on for all 32. How likely is that?",
        {
            1 / 100: "That is the fraction. Give it as a percentage.",
            10 / _WARPS_STILL_BUSY: "That is the share of the lanes. One live lane keeps a whole warp at work.",
            100 / _WARPS_STILL_BUSY - 1: "That is the percentage that skips the test.",
        },
    ),
}
