"""The self-checked steps of the EAST lab: two predictions, the operator in NumPy, and the length of the mask."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from dataclasses import dataclass
from numbers import Real

import numpy as np

from labkit import views
from labkit.labs import ConstantExercise, Prediction, PythonExercise
from labkit.labs.sbc.practice_numpy import InNumpy
from labkit.marking.trials import Trial
from labkit.marking.verdict import Verdict
from labkit.mlu.device import MLU270, VECTOR_BYTES
from labkit.models.east import IMAGE_SHAPE

_HALF_BYTES = 2
_PICTURE_BYTES = math.prod(IMAGE_SHAPE) * _HALF_BYTES
_FLOOR_MICROSECONDS = 2 * _PICTURE_BYTES / MLU270.gdram_rate / MLU270.clock_hz * 1e6
_VECTOR, _CHANNELS = VECTOR_BYTES // _HALF_BYTES, IMAGE_SHAPE[-1]


class _MaskLength(ConstantExercise):
    def problem(self, value: Any) -> str:
        if not isinstance(value, int | np.integer) or not 1 <= value <= MLU270.nram_bytes // _HALF_BYTES:
            return "The length is a count of elements: a whole number from 1 up, which fits in NRAM."
        return ""

    def praise(self, taken: Any, trials: Sequence[Trial]) -> Verdict:
        shortest = math.lcm(_VECTOR, _CHANNELS)
        if taken % _CHANNELS:
            reason = f"{taken} elements are not whole pixels, so the second repeat starts on the wrong channel."
        elif taken % _VECTOR:
            reason = (
                f"It stays in step, but the vector unit refuses it: {taken} halves are not whole vectors of {_VECTOR}."
            )
        elif taken > shortest:
            reason = "That works. Each element of the mask costs a scalar store, though, and a shorter one works too."
        else:
            reason = f"{taken} elements are {taken // _CHANNELS} whole pixels and {taken // _VECTOR} whole vectors."
        return Verdict("passed" if taken == shortest else "not yet", reason, picture=views.mask(int(taken)))


EXERCISES = {
    "sbc_numpy": InNumpy("sbc-mlu"),
    "picture_bytes": Prediction(
        _PICTURE_BYTES,
        f"{_PICTURE_BYTES:,} bytes. That is ten times one core's NRAM, but a sixteenth of it, 315 KB, would fit.",
        "Multiply the height, the width, the channels and the bytes in one half.",
        {1 / 2: "That is the number of elements. A half takes 2 bytes.", 1 / 3: "Each pixel has three channels."},
    ),
    "floor_microseconds": Prediction(
        _FLOOR_MICROSECONDS,
        f"{_FLOOR_MICROSECONDS:.1f} µs. No kernel can beat that on this card, and a good one comes within 5% of it.",
        "Divide all the bytes that cross to or from GDRAM by 102.4e9 bytes a second. A second is 1e6 µs.",
        {
            1 / 2: "That is the time to read the picture. The result has to be written too.",
            1e-3: "That is in milliseconds. Give microseconds.",
            1e-6: "That is in seconds. Give microseconds.",
        },
    ),
    "mask_length": _MaskLength(),
}
