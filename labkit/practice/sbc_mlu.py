"""The self-checked steps of the EAST lab: two predictions, the operator in NumPy, and the length of the mask."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from labkit import views
from labkit.mlu.device import MLU270, VECTOR_BYTES
from labkit.models.east import IMAGE_SHAPE
from labkit.practice.verdict import Verdict
from labkit.tasks import sbc

_HALF_BYTES = 2
_PICTURE_BYTES = math.prod(IMAGE_SHAPE) * _HALF_BYTES
_FLOOR_MICROSECONDS = 2 * _PICTURE_BYTES / MLU270.gdram_rate / MLU270.clock_hz * 1e6
_NO_NUMBER = Verdict("not started", "Replace None with a number, or with a sum that works it out, and run this again.")


@dataclass(frozen=True)
class Prediction:
    """A number to work out. Anything within 3% counts."""

    value: float
    praise: str
    advice: str
    slips: Mapping[float, str]
    """What to say to an answer that is this multiple of the right one."""

    def __call__(self, answer: object) -> Verdict:
        if answer is None:
            return _NO_NUMBER
        if not isinstance(answer, Real):
            return Verdict("not yet", f"The answer must be a number, but it is a {type(answer).__name__}.")
        for multiple, words in {1: self.praise, **self.slips}.items():
            if 0.97 * multiple * self.value <= answer <= 1.03 * multiple * self.value:  # type: ignore[operator]
                return Verdict("passed" if multiple == 1 else "not yet", words)
        return Verdict("not yet", self.advice)


def _numpy_operator(function: object) -> Verdict:
    if not callable(function):
        return Verdict("not yet", "Pass the function itself, with no brackets after its name.")
    for shape in ((1, 2, 2, 3), (3, 37, 3, 3), (2, 41, 53, 3)):
        images = np.random.default_rng(shape).integers(0, 256, shape).astype(np.float16)
        given, expected = images.copy(), sbc.reference(images)
        try:
            result = function(given)
        except Exception as error:
            return Verdict(
                "not yet", f"On images of shape {shape}, it raised an error.", f"{type(error).__name__}: {error}"
            )
        if result is None:
            picture = views.elements(given, expected, {"images": images}, np.ones(shape, bool))
            return Verdict(
                "not started", "The function returns nothing yet. Here is what is expected.", picture=picture
            )
        if not isinstance(result, np.ndarray) or result.shape != shape:
            return Verdict("not yet", f"The result must be an array of the images' own shape, here {shape}.")
        if not np.array_equal(given, images):
            return Verdict("not yet", "The function changes its input. Return a new array: use - and not -=.")
        if result.dtype != np.float16:
            return Verdict(
                "not yet", f"The result is {result.dtype}. Make the means np.float16, and it will be half too."
            )
        picture = views.elements(result, expected, {"images": images})
        if not np.array_equal(result, expected):
            close = np.allclose(result, expected, rtol=0, atol=0.3)
            reason = "Very close. Round the means to half before you subtract them, as the stock nodes do."
            return Verdict("not yet", reason if close else "Check the means, and their order.", picture=picture)
    return Verdict("passed", "It matches the stock nodes bit for bit, so it can judge your kernel.", picture=picture)


def _mask_length(length: object) -> Verdict:
    if length is None:
        return _NO_NUMBER
    if not isinstance(length, int | np.integer) or not 1 <= length <= MLU270.nram_bytes // _HALF_BYTES:
        return Verdict("not yet", "The length is a count of elements: a whole number from 1 up, which fits in NRAM.")
    vector, channels = VECTOR_BYTES // _HALF_BYTES, IMAGE_SHAPE[-1]
    picture = views.mask(int(length))
    if length % channels:
        reason = (
            f"{length} elements are not a whole number of pixels, so the second repeat starts on the wrong channel."
        )
    elif length % vector:
        reason = f"It stays in step, but the vector unit refuses it: {length} halves are not whole vectors of {vector}."
    elif length > math.lcm(vector, channels):
        reason = "That works. Each element of the mask costs a scalar store, though, and a shorter one works too."
    else:
        reason = f"{length} elements are {length // channels} whole pixels and {length // vector} whole vectors."
        return Verdict("passed", reason, picture=picture)
    return Verdict("not yet", reason, picture=picture)


EXERCISES = {
    "sbc_numpy": _numpy_operator,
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
    "mask_length": _mask_length,
}
