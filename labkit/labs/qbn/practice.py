"""The self-checked steps of the quantised batch norm lab."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from labkit.labs.qbn import definition
from labkit.labs import Prediction, PythonExercise
from labkit.simt.device import CASLAB
from labkit.labs.qbn.lab import TIMED, tensors

_FLOOR_CYCLES = 2 * math.prod(TIMED) / CASLAB.dram_rate


def _arguments() -> list[tuple[Any, ...]]:
    found = []
    for dtype, shape, zero in ((np.int8, (2, 3, 4, 5), -7), (np.uint8, (1, 4, 4, 4), 120)):
        mean, var, weight, bias = np.random.default_rng(shape).uniform(0.3, 2, (4, shape[1]))
        found.append((tensors(0, shape, dtype)[0], mean, var, 0.0517, zero, 0.0431, zero + 9, weight, bias, 0.125))
    return found


def _objection(result: object, input: np.ndarray, *others: Any) -> str:
    expected = definition.reference(input, *others)
    if not isinstance(result, np.ndarray) or (result.shape, result.dtype) != (input.shape, input.dtype):
        return f"The result must be an array of the input's shape and type, here {input.shape} and {input.dtype}."
    exact, wrong = definition.unrounded(input, *others), result != expected
    if not wrong.any():
        return ""
    mean, var, input_scale, input_zero_point, *later, epsilon = others
    wrapped = input - input.dtype.type(input_zero_point)
    if np.array_equal(result, definition.reference(wrapped, mean, var, input_scale, 0, *later, epsilon)):
        return f"input - input_zero_point wraps round in {input.dtype}. Convert the input to float first."
    if np.array_equal(result, definition.reference(input, *others[:-1], 0)):
        return "epsilon is missing. It is added to var, under the square root."
    if (np.abs(exact - expected) > 0.5)[wrong].all():
        return "Only values outside the type are wrong. Clip to np.iinfo(input.dtype) before you convert."
    if np.abs(result - exact)[wrong].max() < 1:
        return "Some results are off by 1. Round with np.rint: astype alone drops the fraction."
    place = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"An input of {input[place]} at {list(place)} gives {result[place]}, and should give {expected[place]}. Hold "
        "each of your steps against its line above, and give each vector the shape (C, 1, 1)."
    )


EXERCISES = {
    "qbn_numpy": PythonExercise(_arguments, _objection, "That is the operator, in int8 and in uint8."),
    "qbn_floor_cycles": Prediction(
        _FLOOR_CYCLES,
        f"{_FLOOR_CYCLES:,.0f} cycles. In that time the GPU can issue only about 17 instructions for each element.",
        "Each element is one byte. It is read once and written once.",
        {1 / 2: "That is the reading alone. The result must be written too.", 4: "An int8 takes one byte, not four."},
    ),
    "float32_gap": Prediction(
        128,
        "So in float32 an int32 can be out by 64 before any arithmetic is done.",
        "From 2**30 to 2**31 there are 2**23 float32s, evenly spaced.",
        {1 / 2: "That is the largest error of rounding to one of them. The gap is twice that."},
    ),
}
