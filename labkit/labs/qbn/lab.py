"""The quantised batch norm lab: fold three steps into one multiply-add, and run that on both machines."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from labkit.labs import Case, FormulaExercise, KernelExercise, Lab, generator
from labkit.labs import withheld
from labkit.labs.qbn.definition import requantised
from labkit.marking.cases import VISIBLE_SEED
from labkit.marking.exercise import Arrays, wrong_elements
from labkit.runtime.operator import OperatorRun

TIMED = (4, 32, 56, 56)
NEAR_A_TIE = 1e-3
"""Float32 may round a result to the other side if it is this close to a half."""


def _channel(random: np.random.Generator) -> list[float]:
    mean, weight, bias = random.uniform(-2, 2, 3).tolist()
    var, in_scale, out_scale, epsilon = random.uniform(0.01, 2, 4).tolist()
    in_zero, out_zero = random.integers(-128, 128, 2).tolist()
    return [mean, var, weight, bias, in_scale, in_zero, out_scale, out_zero, epsilon]


class Fold(FormulaExercise):
    def diagnose(self, case: Case, inputs: Arrays, outputs: Arrays) -> str:
        expected = self.expected(case, inputs)
        if np.allclose(outputs[::-1], expected):
            return "Return the multiplier first, and then the offset."
        if np.allclose(outputs[0], expected[0]):
            return "The multiplier is right. The offset is what the three steps make of x = 0."
        return "The multiplier is the product of all that x is multiplied or divided by on its way."


def _value(random: np.random.Generator) -> list[float]:
    lowest = int(random.choice([-128, 0]))
    return [int(random.integers(-800, 1200)) / 4, lowest, lowest + 255]


class Requantise(FormulaExercise):
    hidden_rows, hidden_title = 60, "random values, in both 8-bit types"

    def diagnose(self, case: Case, inputs: Arrays, outputs: Arrays) -> str:
        return _likely_cause(inputs[0], outputs[0], self.expected(case, inputs)[0], inputs[1], inputs[2])


def _likely_cause(
    exact: np.ndarray, actual: np.ndarray, expected: np.ndarray, lowest: np.ndarray | int, highest: np.ndarray | int
) -> str:
    wrong = actual != expected
    if ((np.rint(exact) < lowest) | (np.rint(exact) > highest))[wrong].all():
        return "Only values outside the type are wrong. Saturate: give the nearer limit. A bare store wraps round."
    if (exact % 1 == 0.5)[wrong].all():
        return "Only halves are wrong. They go to the even neighbour, as round() sends them."
    if np.array_equal(actual, np.clip(np.trunc(exact), lowest, highest)):
        return "The fraction is dropped, as int() or a bare store drops it. Use round()."
    return ""


def tensors(seed: int | str, shape: tuple[int, ...], dtype: type, halves: bool = False) -> list[np.ndarray]:
    """An input, and folded channels under which some of it saturates."""
    random, limits = generator(seed, f"qbn {shape}"), np.iinfo(dtype)
    input: np.ndarray = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    multiplier = random.choice([-1, 1], shape[1]) * (0.5 if halves else random.uniform(0.3, 1.6, shape[1]))
    offset = (limits.min + 128) * (1 - multiplier) + (0 if halves else random.uniform(-40, 40, shape[1]))
    return [input, multiplier.astype(np.float32), offset.astype(np.float32)]


class MultiplyAdd(KernelExercise):
    types: tuple[type, ...]
    timed_work = "{} x {} x {} x {} int8s".format(*TIMED)

    def cases(self, seed: int | str) -> list[Case]:
        def case(shape: tuple[int, ...], dtype: type = np.int8, hidden: bool = False, halves: bool = False) -> Case:
            make_inputs = functools.partial(tensors, f"hidden {seed}" if hidden else VISIBLE_SEED, shape, dtype, halves)
            title = f"{np.dtype(dtype)} of shape {shape}" + ", with results that end in .5" * halves
            limits = {"lowest": int(np.iinfo(dtype).min), "highest": int(np.iinfo(dtype).max)}
            return Case(title, make_inputs, hidden, timed=shape == TIMED, attrs=limits)

        few, some, long = (2 * generator(seed, "qbn sizes").integers([1, 9, 130], [4, 20, 150]) + 1).tolist()
        last = self.types[-1]
        return [
            *(case((1, 1, 8, 8)), case((2, 3, 5, 7)), case((1, 2, 16, 16), halves=True), case((3, 5, 1, 1), last)),
            *(case((1, 2, 301, 499), last), case(TIMED)),
            *(case((few, some, few, some), hidden=True), case((1, 2, long, 2 * long + 1), last, hidden=True)),
            case(TIMED, hidden=True),
        ]

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        return [requantised(_unrounded(*inputs), inputs[0].dtype)]

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        exact, actual, dtype = _unrounded(*inputs), run.outputs[0], inputs[0].dtype
        slack = 0 if (np.abs(inputs[1]) == 0.5).all() else NEAR_A_TIE  # Halving is exact in float32 too.
        wrong = (actual < requantised(exact - slack, dtype)) | (actual > requantised(exact + slack, dtype))
        if not wrong.any():
            return ""
        cause = _likely_cause(exact[wrong], actual[wrong], expected[0][wrong], *case.attrs.values())
        if not cause and np.abs(actual.astype(int) - expected[0]).max() == 1:
            cause = "None is off by more than 1. Compute in float32, not in half, and round once, at the end."
        elif not cause and not wrong[0, 0].any():
            cause = "The first plane is right. Plane p belongs to channel p % C, and starts at element p * H * W."
        return f"{wrong_elements(case, actual, expected[0], wrong)} {cause}".strip()


def _unrounded(input: np.ndarray, multiplier: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return input.astype(np.float64) * multiplier[:, None, None] + offset[:, None, None]


class OnGpu(MultiplyAdd):
    name, subject, launcher = "gpu", "qbn_gpu", "launch_qbn_gpu"
    first_step = "Begin with a thread for each element. Make it right first, then fast."
    types = (np.int8, np.uint8)


class OnMlu(MultiplyAdd):
    name, subject, launcher = "mlu", "qbn_mlu", "launch_qbn_mlu"
    device = "mlu270"
    first_step = "Copy a tile of one plane into NRAM, convert it, multiply, add, convert it back and copy it out."
    types = (np.int8,)


_CHANNELS = {
    "scales alone": (0.0, 1.0, 1.0, 0.0, 0.5, 0, 0.25, 0, 0.0),
    "zero points alone": (0.0, 1.0, 1.0, 0.0, 2.0, 10, 1.0, 3, 0.0),
    "statistics alone": (1.0, 4.0, 3.0, 5.0, 1.0, 0, 1.0, 0, 0.0),
    "a variance of 0": (1.0, 0.0, 1.0, 0.0, 1.0, 0, 1.0, 0, 0.25),
    "everything at once": (1.0, 3.0, -3.0, 5.0, 0.5, 10, 0.25, 3, 1.0),
}
_VALUES = {
    "plain values": [(value, -128, 127) for value in (3.2, 3.7, -3.2, -3.7, 0.0)],
    "halves": [(value, -128, 127) for value in (0.5, 1.5, 2.5, -0.5, -1.5, -2.5)],
    "values outside the type": [(value, -128, 127) for value in (127.4, 127.5, 300.0, -128.6, -1e6)],
}
_FOLDING = "Write the three steps as one expression in x, and collect what multiplies x and what does not."
LAB = Lab(
    "one quantised operator on both machines",
    [
        Fold(withheld(__name__, "fold"), [_FOLDING], _CHANNELS, _channel),
        Requantise(
            withheld(__name__, "requantise"),
            ["Round the value, and then keep it between the two limits."],
            _VALUES,
            _value,
        ),
        OnGpu(),
        OnMlu(),
    ],
    needs=["intro-mlu", "intro-simt"],
    hours=2,
    week=12,
    weight=0.5,
    data="generated tensors",
)
