"""The self-checked steps of the three GPU labs: their predictions, and NMS in NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from labkit.models.east import IMAGE_SHAPE
from labkit.practice.bmm_mlu import PlainExercise
from labkit.practice.sbc_mlu import Prediction
from labkit.simt.device import CASLAB, WARP_SIZE
from labkit.tasks import bmm_simt, nms_simt
from labkit.tasks.common.cases import Case
from labkit.tasks.common.task import PUBLIC_SEED

_SBC_CYCLES = 2 * 2 * math.prod(IMAGE_SHAPE) / CASLAB.dram_rate
_BMM_CYCLES = 2 * math.prod(bmm_simt.TIMED.shapes[0]) * bmm_simt.TIMED.n / CASLAB.peak_flops
_WARPS_STILL_BUSY = 100 * (1 - 0.9**WARP_SIZE)
_NMS = nms_simt.NmsSimt()


def _nms_arguments() -> list[tuple[Any, ...]]:
    return [(*case.make_inputs(), *case.attrs.values()) for case in _NMS.cases(PUBLIC_SEED) if not case.hidden]


def _nms_objection(result: object, boxes: np.ndarray, scores: np.ndarray, *limits: Any) -> str:
    expected = nms_simt.reference(boxes, scores, *limits)
    if not isinstance(result, np.ndarray) or result.shape != expected.shape or result.dtype.kind != "i":
        return f"For scores of shape {scores.shape}, the result must be an array of integers of shape {expected.shape}."
    if np.array_equal(result, expected):
        return ""
    case = Case("", list, attrs=dict(zip(_NMS.attributes, limits, strict=True)))
    return _NMS.diagnose(case, [boxes, scores], [result])


EXERCISES = {
    "sbc_floor_cycles": Prediction(
        _SBC_CYCLES,
        f"{_SBC_CYCLES:,.0f} cycles for 10.3 million bytes. No kernel can beat that here, and a good one comes close.",
        "Count the bytes in one picture, double that for the result, and divide by the bytes in a cycle.",
        {
            1 / 2: "That is half of it. A half takes 2 bytes, and the result must be written too.",
            1 / 4: "That counts the elements of the input. A half takes 2 bytes, and the result must be written too.",
        },
    ),
    "pixel_sectors": Prediction(
        6,
        "Six sectors, 192 bytes, for 64 bytes of reds.",
        "The reds lie 6 bytes apart. How many bytes do 32 pixels cover?",
        {1 / 3: "Two would hold the reds if they lay side by side, but the greens and blues lie between them."},
    ),
    "nms_of_all_classes": PlainExercise(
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
    "bmm_floor_cycles": Prediction(
        _BMM_CYCLES,
        f"{_BMM_CYCLES:,.0f} cycles, which is about twice what DRAM needs.",
        "A product has m x n x k multiply-adds, and one warp instruction does 32 of them.",
        {WARP_SIZE: "One warp instruction does 32 multiply-adds, one in each lane.", 1 / 4: "There are four products."},
    ),
    "right_row_sectors": Prediction(
        32,
        "One for each lane, of which it uses 2 bytes.",
        "Neighbouring lanes read neighbouring rows. How many bytes apart are those?",
        {1 / 16: "That would be so if the 32 halves lay side by side. But each is in another row."},
    ),
    "tile_reuse": Prediction(
        16,
        "Each element that is loaded now serves 16 threads.",
        "For 16 steps along k, count a thread's global loads without tiles, and with them.",
        {2: "Without tiles it loads 32 elements for 16 steps. With them it loads 2, not 1."},
    ),
    "tile_column_passes": Prediction(
        8,
        "Rows are 16 words apart, so the 16 words lie in just two banks.",
        "tile[x, k] is word 16 * x + k. Work out its bank for x = 0, 1, 2 and 3.",
        {2: "That would be so with rows of 32 words. With rows of 16, two banks take turns."},
    ),
    "loads_per_product": Prediction(
        0.5,
        "Eight loads feed sixteen multiply-adds: a quarter of what it was.",
        "For one k, divide the values that a thread loads by the products that it makes of them.",
        {4: "That is the multiply-adds for one load, or the loads that it took before."},
    ),
}
