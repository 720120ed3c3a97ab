"""The self-checked steps of the BERT lab: the operator in NumPy, WRAM's layout, and the kernel idea by idea."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit import views
from labkit.graph.rounding import FixedPoint
from labkit.labs import Case, Prediction, PythonExercise, find
from labkit.labs.bmm import products
from labkit.labs.bmm.exercises_mlu import VISIBLE, WORKLOAD, Kernel, make_case, workload
from labkit.labs.bmm.practice_numpy import in_numpy
from labkit.labs.bmm.problem import PUBLISHED, Problem
from labkit.labs.bmm.products import Product
from labkit.marking.cases import VISIBLE_SEED
from labkit.marking.exercise import Arrays
from labkit.marking.rubric import load_rubric
from labkit.marking.trials import Trial
from labkit.marking.verdict import Verdict
from labkit.mlu.device import MLU270, WRAM_LANES
from labkit.runtime.launch import duration
from labkit.runtime.operator import OperatorRun

LARGEST_DIFF1, LARGEST_WORST_SHARE = 0.01, 0.25
_SCORES = products.bert_products()[0]
_SCORES_BYTES = 2 * (sum(map(math.prod, _SCORES.shapes)) + math.prod(_SCORES.left_batch) * _SCORES.m * _SCORES.n)
_SCORES_MULTIPLY_ADDS = math.prod(_SCORES.shapes[0]) * _SCORES.n
_MATRIX_CYCLES = _SCORES_MULTIPLY_ADDS / MLU270.int16_mac_rate / MLU270.cores
_MEMORY_CYCLES = _SCORES_BYTES / MLU270.gdram_rate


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


class ProductExercise(Kernel):
    """The lab's kernel, which must be right on some products, and perhaps quick on the timed ones."""

    device, tolerance = "mlu270", LARGEST_DIFF1

    def __init__(self, launches: Sequence[tuple[Product, int]] = (), tier: int | None = None) -> None:
        """A trial kernel is given its own products, each with its cores, and is not asked for the course's variant.

        The tier is the strict rubric's, whose limit on cycles must be met.
        """
        self.launches, self.tier = launches, tier

    @property
    def problem(self) -> Problem:  # type: ignore[override]
        return PUBLISHED if self.launches else find("bmm-mlu").problem

    def cases(self, seed: int | str) -> list[Case]:
        launches = self.launches or (*VISIBLE, *((product, 16) for product in WORKLOAD.values()))
        return [self.problem.posed(make_case(product, VISIBLE_SEED, cores)) for product, cores in launches]

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        readings = self.compare(case, inputs, expected, run)
        wrong = readings["diff1"].value > LARGEST_DIFF1 or readings["worst_share"].value > LARGEST_WORST_SHARE
        return f"The result differs. {readings['diff1'].advice}" if wrong else ""

    def picture(self, trial: Trial) -> views.View | None:
        errors = np.abs(trial.run.outputs[0].astype(np.float32) - trial.expected[0]).max(axis=(0, 1))
        title = "How far off is each element, at worst over the batch?"
        return views.heatmap(errors, title) if np.isfinite(errors).all() else None

    def praise(self, taken: Any, trials: Sequence[Trial]) -> Verdict:
        if self.tier is None:
            (launch,), error = trials[-1].run.launches, trials[-1].readings["diff1"].value
            last = f"The last is off by {error:.2%}, and takes {duration(launch.seconds)} simulated."
            return Verdict("passed", f"Right on {len(trials)} shapes. {last}", launch=launch)
        tier = next(tier for tier in load_rubric(find("bmm-mlu"), "strict").tiers if tier.points == self.tier)
        limit = next(each.limit for each in tier.conditions if each.measure.name == "workload_cycles")
        timed = [trial.run.launches[0] for trial in trials[-len(WORKLOAD) :]]
        cycles = [launch.cycles for launch in timed]
        reason = f"The results are right. {workload(self).shares(cycles)} {self.tier} points allow {limit:,} for each."
        if max(cycles) > limit:
            slowest = views.profile(timed[cycles.index(max(cycles))])
            return Verdict("not yet", f"{reason} {tier.hint}", picture=slowest, launch=timed[0])
        return Verdict("passed", reason, launch=timed[0])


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
    "bmm_numpy": in_numpy("bmm-mlu"),
    "int16_format": PythonExercise(
        lambda: [(np.array(values),) for values in ([0.9, -0.31, 0.02], [1.5, -70.0], [1e-3], [0.0, 0.0])],
        _format_objection,
        "The quantiser works out the same two numbers for every operand in BERT.",
    ),
    "wram_row": PythonExercise(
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
    "bmm_tiled": ProductExercise(),
    "bmm_all_cores": ProductExercise(tier=70),
    "bmm_reuse": ProductExercise(tier=80),
    "bmm_sram": ProductExercise(tier=90),
    "bmm_overlap": ProductExercise(tier=100),
}
