"""The EAST lab: fuse Split, three Subs and Concat into one operator, SBC, that subtracts each channel's mean."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from labkit.labs import Case, KernelExercise, Lab, generator
from labkit.labs.sbc import diagnosis
from labkit.labs.sbc.problem import HALF_MEANS, PUBLISHED, Problem, SbcWorkbench, pictures
from labkit.marking.cases import ERROR_MEASURES, VISIBLE_SEED
from labkit.marking.model_steps import Declare, Edit, Price, Quantise
from labkit.models.east import IMAGE_SHAPE


def random_images(seed: int | str, batch: int) -> list[np.ndarray]:
    return pictures(seed, f"sbc images {batch}", (batch, *IMAGE_SHAPE))


class Sbc(KernelExercise):
    subject, launcher = "sbc", "launch_sbc"
    first_step = "Begin with the kernel sbc. Make it right first, then fast."
    timed_work = "an image"
    tolerance = None

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def cases(self, seed: int | str) -> list[Case]:
        def case(batch: int, hidden: bool) -> Case:
            make_inputs = functools.partial(random_images, f"hidden {seed}" if hidden else VISIBLE_SEED, batch)
            return Case(f"a batch of {batch}", make_inputs, hidden, timed=True, scale=batch)

        return [*(case(batch, False) for batch in (1, 2)), *(case(batch, True) for batch in (1, 3, 4))]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.problem.reference(inputs[0])]

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        if self.problem.op:
            return self.problem.diagnose(inputs[0], outputs[0])
        return diagnosis.diagnose(inputs[0], outputs[0], HALF_MEANS)


def lab(problem: Problem) -> Lab:
    kernel = Sbc(problem)
    operator = Declare(kernel, "SBC", ["float16"], ["float16"])
    return Lab(
        "fusing three operators of EAST; quantising a model and editing its graph",
        [kernel],
        device="mlu270",
        needs=["intro-mlu"],
        hours=4,
        week=2,
        bench=functools.partial(SbcWorkbench, problem=problem),
        problem=problem,
        variants=lambda random: lab(Problem.drawn(random)),
        model=[operator, Quantise("H-mean"), Price(kernel), Edit(operator, "H-mean")],
        steps={
            "kernel": (*(measure.name for measure in ERROR_MEASURES), "kernel_ms"),
            "operator": ("operator_declared",),
            "quantisation": ("quantised_accuracy",),
            "graph": ("in_graph", "saving_ms"),
        },
    )


LAB = lab(PUBLISHED)
