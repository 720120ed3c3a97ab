"""The attention project: two batched products and the softmax between them, as one kernel."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from labkit.labs import Case, KernelExercise, Lab, generator
from labkit.labs.attention import problem
from labkit.labs.attention.problem import Shape
from labkit.labs.attention.workbench import AttentionWorkbench
from labkit.marking.cases import VISIBLE_SEED, errors
from labkit.marking.exercise import Arrays
from labkit.marking.model_steps import Declare, Edit
from labkit.marking.trials import CaseRuns, Timing
from labkit.runtime.operator import OperatorRun
from labkit.simt.device import H100

SMS = 4
SLICE = replace(
    H100,
    name="h100-slice",
    assumed=H100.assumed | {"sms", "slices", "l2_bytes", "dram_rate"},
    sms=SMS,
    slices=2,
    l2_bytes=H100.l2_bytes * 2 // H100.slices,
    dram_rate=H100.dram_rate * SMS / H100.sms,
)
"""A few of an H100's SMs, with their share of its memory system. Work that is quick to simulate keeps them busy."""

VISIBLE = (  # easiest first, so that the first to fail has one cause
    Shape(1, 1, 64, 64),
    Shape(1, 1, 64, 32),
    Shape(1, 1, 128, 64),
    Shape(2, 3, 16, 32),
    Shape(1, 2, 77, 64),
    Shape(1, 1, 1, 32),
    Shape(1, 1, 512, 32),
)
HIDDEN = (Shape(3, 1, 17, 64), Shape(2, 2, 65, 32), Shape(1, 1, 191, 64), Shape(5, 3, 7, 32))
TIMED = (Shape(1, 8, 128, 64), Shape(1, 2, 256, 64), Shape(2, 2, 192, 32))
MOST_CUT = 7
"""The seed takes up to this many tokens off each timed shape but the first, which is BERT-base's own."""
ALIKE = 0.01
"""The relative L2 error within which a result is taken to be a guess's."""


class Attention(KernelExercise):
    subject, launcher = "attention", "launch_attention"
    first_step = "Begin with a copy of plain_attention."
    timed_work = "the three timed batches"
    tolerance, small_case_divisor = 0.004, 4

    def cases(self, seed: int | str) -> list[Case]:
        def case(shape: Shape, source: str, timed: bool = False) -> Case:
            inputs = functools.partial(drawn, source, shape)
            return Case(str(shape), inputs, hidden=source != VISIBLE_SEED, timed=timed)

        secret = f"hidden {seed}"
        cuts = [0, *generator(secret, "attention's lengths").integers(1, MOST_CUT + 1, len(TIMED) - 1).tolist()]
        timed = (shape._replace(tokens=shape.tokens - cut) for shape, cut in zip(TIMED, cuts, strict=True))
        return [
            *(case(shape, VISIBLE_SEED) for shape in VISIBLE),
            *(case(shape, secret) for shape in HIDDEN),
            *(case(shape, secret, timed=True) for shape in timed),
        ]

    def reference(self, *inputs: Any) -> np.ndarray:
        return problem.reference(*inputs)

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        if len(run.launches) > 1:
            return f"It makes {len(run.launches)} launches, but this project asks for one kernel that does it all."
        return super().mistake(case, inputs, expected, run)

    def diagnose(self, case: Case, inputs: Arrays, outputs: Arrays) -> str:
        if not np.isfinite(outputs[0]).all():
            return "Some results are infinite or NaN. A score can be over 200, and its exponential fits in no float."
        if errors(outputs[0], problem.reference(*inputs)).diff2 <= ALIKE / 2:
            return "Most results are close. Scores and sums need float32, and only the shares can be rounded to half."
        return next((words for guess, words in problem.slips(*inputs) if errors(outputs[0], guess).diff2 <= ALIKE), "")

    def fewest_cycles(self, inputs: Arrays, outputs: Arrays, device: Any) -> float:
        flops = 4 * inputs[0].size * inputs[0].shape[2]
        return max(super().fewest_cycles(inputs, outputs, device), flops / (device.peak_tensor_flops or device.peak_flops))

    def overall(self, runs: CaseRuns) -> Timing:
        """The sum. The advice is drawn from the slowest batch's launch."""
        cycles, seconds = sum(each.cycles for each in runs.timings), sum(each.seconds for each in runs.timings)
        fewest = sum(each.roofline_share * each.cycles for each in runs.timings)
        return Timing(cycles, seconds, fewest / max(cycles, 1), super().overall(runs).launches)


def drawn(seed: int | str, shape: Shape) -> list[np.ndarray]:
    return problem.drawn(generator(seed, f"attention of {shape}"), shape)


_KERNEL = Attention()
_OPERATOR = Declare(_KERNEL, "Attention", ["float16"] * 4, ["float16"])
LAB = Lab(
    "an open project: BERT's attention as one kernel, on tensor cores",
    [_KERNEL],
    device=SLICE,
    needs=["bmm-simt", "intro-cuda"],
    hours=12,
    week=14.5,
    weight=1.5,
    bench=AttentionWorkbench,
    model=[_OPERATOR, Edit(_OPERATOR, "F1")],
    steps={
        "kernel": ("kernel",),
        "operator": ("operator_declared",),
        "graph": ("in_graph", "relative_accuracy"),
        "speed": ("kernel", "kernel_cycles"),
    },
)
