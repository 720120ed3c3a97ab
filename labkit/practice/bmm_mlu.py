"""The self-checked steps of the BERT lab: the operator in NumPy, WRAM's layout, and the kernel idea by idea."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit import views
from labkit.errors import CompileError, KernelError
from labkit.graph.rounding import FixedPoint
from labkit.mlu.device import MLU270, WRAM_LANES
from labkit.mlu.kernel import Kernel
from labkit.paths import course_files
from labkit.practice.kernels import STEP_LIMIT
from labkit.practice.sbc_mlu import Prediction
from labkit.practice.verdict import Verdict
from labkit.runtime import devices
from labkit.runtime.launch import duration
from labkit.tasks import bmm, bmm_cases
from labkit.tasks.bmm_cases import Product
from labkit.tasks.common.answer import is_blank

LARGEST_DIFF1, LARGEST_WORST_SHARE = 0.01, 0.25
_SCORES = bmm_cases.bert_products()[0]
_SCORES_BYTES = 2 * (sum(map(math.prod, _SCORES.shapes)) + math.prod(_SCORES.left_batch) * _SCORES.m * _SCORES.n)
_SCORES_MULTIPLY_ADDS = math.prod(_SCORES.shapes[0]) * _SCORES.n
_MATRIX_CYCLES = _SCORES_MULTIPLY_ADDS / MLU270.int16_mac_rate / MLU270.cores
_MEMORY_CYCLES = _SCORES_BYTES / MLU270.gdram_rate


@dataclass(frozen=True)
class PlainExercise:
    """An exercise whose answer is a function in ordinary Python."""

    arguments: Callable[[], Sequence[tuple[Any, ...]]]
    objection: Callable[..., str]
    """From the result and the arguments: what is wrong, or ""."""
    praise: str

    def __call__(self, function: object) -> Verdict:
        if not callable(function):
            return Verdict("not yet", "Pass the function itself, with no brackets after its name.")
        for given, kept in zip(self.arguments(), self.arguments(), strict=True):
            try:
                result = function(*given)
            except Exception as error:
                reason = f"Given {' and '.join(map(_described, kept))}, the function raised an error."
                return Verdict("not yet", reason, f"{type(error).__name__}: {error}")
            if result is None:
                return Verdict("not started", "The function returns nothing yet.")
            if objection := self.objection(result, *kept):
                return Verdict("not yet", objection)
        return Verdict("passed", self.praise)


def _described(argument: object) -> str:
    if not isinstance(argument, np.ndarray):
        return repr(argument)
    return str(argument.tolist()) if argument.ndim == 1 else f"an array of shape {argument.shape}"


def _product_objection(result: object, left: np.ndarray, right: np.ndarray) -> str:
    expected = bmm_cases.reference([left, right], {"adj_x": False, "adj_y": True})
    if not isinstance(result, np.ndarray) or result.shape != expected.shape:
        return f"For left {left.shape} and right {right.shape}, the result must be an array of shape {expected.shape}."
    if result.dtype != np.float16:
        return f"The result is {result.dtype}. Sum in float32, and round the result to half at the end."
    if not np.allclose(result, expected, rtol=0.01, atol=0.002):
        return "The values differ. Element [i, j] is the sum over row i of left times row j of right."
    return ""


def _format_objection(result: object, values: np.ndarray) -> str:
    expected = FixedPoint.covering(np.abs(values).max(), 16)
    if not (
        isinstance(result, tuple) and len(result) == 2 and all(isinstance(x, int | float | np.number) for x in result)
    ):
        return "Return two numbers: the scale, then the position."
    scale, position = result
    if position != expected.position or not math.isclose(scale, expected.scale, rel_tol=1e-4):
        if scale == expected.position:
            return "Return the scale first, and then the position."
        advice = "Round the logarithm up, so that the scale is from 1 up to 2."
        if position == expected.position:
            advice = "The scale is Q * 2**position / absmax."
        elif -values.min() > values.max():
            advice = "The largest magnitude may be that of a negative value."
        elif not values.any():
            advice = "All zeros are a case of their own."
        return (
            f"For {values.tolist()}, the scale is {expected.scale:.4f} and the position {expected.position}, but the "
            f"function gives {scale:.4f} and {position:g}. {advice}"
        )
    return ""


def _row_objection(result: object, channel: int, count: int) -> str:
    expected = channel % WRAM_LANES * (count // WRAM_LANES) + channel // WRAM_LANES
    if isinstance(result, int | np.integer) and result == expected:
        return ""
    return f"Of {count} filters, filter {channel} belongs in row {expected}, but the function gives {result!r}."


@dataclass(frozen=True)
class ProductExercise:
    """A kernel with the lab's parameters, which must be right on some products, and perhaps quick on the timed one."""

    products: Sequence[tuple[Product, int]]
    """Each with the cores to launch it on."""
    tier: int | None = None
    """Of the strict rubric, whose limit on cycles the kernel must meet."""

    def __call__(self, kernel: object) -> Verdict:
        if not isinstance(kernel, Kernel):
            return Verdict("not yet", "Pass the kernel itself, and keep @bang.kernel above its def.")
        if is_blank(kernel):
            return Verdict("not started", "Replace `pass` with your code, run that cell, and then this one.")
        if len(kernel.parameters) != len(bmm.KERNEL_PARAMETERS):
            return Verdict("not yet", f"The kernel must take these, in this order: {', '.join(bmm.KERNEL_PARAMETERS)}.")
        for product, cores in self.products:
            if not (verdict := _attempt(kernel, bmm.make_case(product, bmm.VISIBLE_SEED, cores))):
                return verdict
        if self.tier is None:
            return Verdict("passed", f"Right on {len(self.products)} shapes. {verdict.reason}", launch=verdict.launch)
        launch = verdict.launch
        assert launch is not None
        rubric = tomllib.loads((course_files("grading") / "rubrics/bmm-mlu/strict.toml").read_text(encoding="utf-8"))
        tier = rubric["tiers"][str(self.tier)]
        limit = math.floor(tier["kernel_cycles"]["times_reference"] * rubric["reference_cycles"])
        reason = f"The results are right, in {launch.cycles:,} simulated cycles. {self.tier} points allow {limit:,}."
        if launch.cycles > limit:
            return Verdict("not yet", f"{reason} {tier['hint']}", picture=views.profile(launch), launch=launch)
        return Verdict("passed", reason, launch=launch)


def _attempt(kernel: Kernel, case: bmm.BmmCase) -> Verdict:
    (task,), inputs = bmm.TASKS, case.make_inputs()
    expected = task.expected(case, inputs)
    tried = "Launched as " + case.description.removeprefix("bmm")
    try:
        with devices.device("mlu270", STEP_LIMIT):
            run = task.run(kernel, case, inputs, expected)
    except (CompileError, KernelError) as error:
        return Verdict("not yet", f"{tried}, the kernel stopped with this message.", str(error))
    readings, (launch,) = task.compare(case, inputs, expected, run), run.launches
    if readings["diff1"].value > LARGEST_DIFF1 or readings["worst_share"].value > LARGEST_WORST_SHARE:
        errors = np.abs(run.outputs[0].astype(np.float32) - expected[0]).max(axis=(0, 1))
        picture = None
        if np.isfinite(errors).all():
            picture = views.heatmap(errors, "How far off is each element, at worst over the batch?")
        reason = f"{tried}, the result differs. {readings['diff1'].advice}"
        return Verdict("not yet", reason, picture=picture, launch=launch)
    if not readings["inputs_unchanged"].value:
        return Verdict("not yet", readings["inputs_unchanged"].advice, launch=launch)
    reason = f"The last is off by {readings['diff1'].value:.2%}, and takes {duration(launch.seconds)} simulated."
    return Verdict("passed", reason, launch=launch)


_ALL_SHAPES = (*bmm.VISIBLE, (bmm.TIMED, 16))

EXERCISES = {
    "scores_matrix_cycles": Prediction(
        _MATRIX_CYCLES,
        f"{_MATRIX_CYCLES:,.0f} cycles, which is {_MATRIX_CYCLES / 1000:.0f} µs.",
        "Each of the 8 x 12 x 128 x 128 results takes 64 multiply-adds. Divide by what 16 cores do in a cycle.",
        {16: "That is for one core. All 16 can work at once.", 1 / 96: "That is for one of the 96 matrices."},
    ),
    "scores_memory_cycles": Prediction(
        _MEMORY_CYCLES,
        f"{_MEMORY_CYCLES:,.0f} cycles: {_MEMORY_CYCLES / _MATRIX_CYCLES:.0f} times the arithmetic. So this kernel "
        "is about moving data, and the matrix unit will mostly wait.",
        "Add the bytes of both operands and of the result, and divide by 102.4.",
        {1 / 2: "That is half of it. A half takes 2 bytes, and the result must be written too."},
    ),
    "bmm_numpy": PlainExercise(
        lambda: [tuple(Product.plain(*sizes).operands("lesson")) for sizes in ((1, 1, 2, 3, 4), (2, 3, 63, 63, 63))],
        _product_objection,
        "It agrees with TensorFlow's BatchMatMulV2 with adj_y = True.",
    ),
    "int16_format": PlainExercise(
        lambda: [(np.array(values),) for values in ([0.9, -0.31, 0.02], [1.5, -70.0], [1e-3], [0.0, 0.0])],
        _format_objection,
        "The quantiser works out the same two numbers for every operand in BERT.",
    ),
    "wram_row": PlainExercise(
        lambda: [(channel, count) for count in (64, 128, 320) for channel in range(count)],
        _row_objection,
        "With 64 filters that is the plain order. With 128, the two sets of 64 take turns.",
    ),
    "bmm_aligned": ProductExercise([(Product.plain(1, 1, 64, 64, k), 1) for k in (64, 256)]),
    "bmm_padded": ProductExercise(
        [
            (Product.plain(*sizes), 1)
            for sizes in ((1, 1, 9, 10, 64), (1, 1, 64, 64, 10), (1, 1, 1, 1, 1), (2, 3, 63, 9, 255))
        ]
    ),
    "bmm_tiled": ProductExercise(_ALL_SHAPES),
    "bmm_all_cores": ProductExercise(_ALL_SHAPES, tier=70),
    "bmm_reuse": ProductExercise(_ALL_SHAPES, tier=80),
    "bmm_sram": ProductExercise(_ALL_SHAPES, tier=90),
    "bmm_overlap": ProductExercise(_ALL_SHAPES, tier=100),
}
