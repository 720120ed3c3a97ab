"""The EAST lab on the GPU: one kernel that subtracts each channel's mean from pictures of any size."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from labkit.labs import Case, KernelExercise, Lab, generator
from labkit.labs.sbc.diagnosis import NEAR
from labkit.labs.sbc.problem import HALF_MEANS, PUBLISHED, Problem, SbcWorkbench, pictures
from labkit.marking.cases import VISIBLE_SEED
from labkit.marking.model_steps import Declare, Edit
from labkit.models.east import IMAGE_SHAPE
from labkit.models.workbench import GpuWorkbench

SCORED_PICTURES = {"builtin": 4, "full": 50}
TIMED = (1, *IMAGE_SHAPE[:2])
VISIBLE = ((1, 16, 16), (1, 5, 7), (3, 37, 53), (1, 1, 1))
HIDDEN = ((1, 301, 7), (2, 7, 301), (9, 21, 23))
"""Odd sides, so that no block divides them: a tall picture, a wide one and a large batch."""
ALSO_TIMED = (3, 449, 639)
"""As many pixels as the model's picture, in another shape."""


class EastOnGpu(GpuWorkbench, SbcWorkbench):
    def __init__(self, edition: str, model: str | None = None, problem: Problem = PUBLISHED) -> None:
        super().__init__(edition, model, problem)
        self.score_only(SCORED_PICTURES[edition])


class Sbc(KernelExercise):
    subject, launcher = "sbc", "launch_sbc"
    first_step = "Begin with the kernel sbc. Make it right first, then fast."
    timed_work = "an image"
    tolerance, small_case_divisor = None, 10

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def cases(self, seed: int | str) -> list[Case]:
        def case(shape: tuple[int, ...], hidden: bool) -> Case:
            source = f"hidden {seed}" if hidden else VISIBLE_SEED
            make_inputs = functools.partial(pictures, source, f"sbc pictures {shape}", (*shape, 3))
            return Case(
                "a batch of {}, each {} x {}".format(*shape), make_inputs, hidden, timed=shape in (TIMED, ALSO_TIMED)
            )

        hidden = (case(shape, True) for shape in (*HIDDEN, TIMED, ALSO_TIMED))
        return [*(case(shape, False) for shape in (*VISIBLE, TIMED)), *hidden]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.problem.reference(inputs[0])]

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        if self.problem.op:
            return self.problem.diagnose(inputs[0], outputs[0])
        source, result = (array.astype(np.float32).reshape(-1, 3) for array in (inputs[0], outputs[0]))
        means = HALF_MEANS.astype(np.float32)
        wrong = ~(np.abs(source - means - result) <= NEAR)
        if not wrong.any():
            return "The results are close. To get the same bits, round each mean to half first: np.float16(123.68)."
        taken = source - result
        for guesses, words in (
            ([0], "Some of the input came through with no mean subtracted. Check that all three channels get theirs."),
            ([-means], "The means were added. Subtract them."),
            ([2 * source - means], "Every sign is the wrong way round. Compute pixel - mean."),
            ([2 * means], "Some elements had their mean subtracted twice. Check whether two launches overlap."),
            ([means[::-1]], "The means are in blue, green, red order. The picture is RGB, so 123.68 comes first."),
            (
                list(means),
                "Means are subtracted from the wrong channels. An element's channel is its index in the whole array "
                "modulo 3. A thread keeps its channel only if it steps by a multiple of 3.",
            ),
        ):
            if np.logical_or.reduce([np.abs(taken - guess) <= NEAR for guess in guesses])[wrong].all():
                return words
        if (np.ptp(taken, axis=0) <= 2 * NEAR).all():
            return "The wrong amount is subtracted. The means are 123.68, 116.78 and 103.94."
        return "The wrong results do not follow from the inputs at the same places. Load and store with one index."


def lab(problem: Problem) -> Lab:
    kernel = Sbc(problem)
    operator = Declare(kernel, "SBC", ["float16"], ["float16"])
    return Lab(
        "coalescing, divergence and work for each thread",
        [kernel],
        needs=["intro-simt"],
        hours=3,
        week=8,
        bench=functools.partial(EastOnGpu, problem=problem),
        problem=problem,
        variants=lambda random: lab(Problem.drawn(random)),
        model=[operator, Edit(operator, "H-mean")],
        steps={
            "kernel": ("diff1", "worst_error", "inputs_unchanged"),
            "operator": ("operator_declared",),
            "graph": ("in_graph", "accuracy_change"),
        },
    )


LAB = lab(PUBLISHED)
