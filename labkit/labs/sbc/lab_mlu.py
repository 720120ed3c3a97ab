"""The EAST lab: fuse Split, three Subs and Concat into one operator, SBC, that subtracts each channel's mean."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from labkit.labs import Case, KernelExercise, Lab, generator
from labkit.labs.sbc import diagnosis
from labkit.labs.sbc.problem import HALF_MEANS, PUBLISHED, Problem, SbcWorkbench, pictures
from labkit.marking.cases import ERROR_MEASURES, VISIBLE_SEED
from labkit.marking.kernel_files import KernelFile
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


def launcher_for(parameters: Sequence[str]) -> str:
    """Some versions of the course pass the number of cores too."""
    arguments = "input, output, input.shape[0]" + ", 16" * (len(parameters) == 4)
    return f"@bang.host\ndef {Sbc.launcher}(input, output):\n    {Sbc.subject}[bang.UNION4, 16]({arguments})"


COURSE_MACROS = {
    **dict(zip(("HEIGHT", "WIDTH", "CHANNELS"), IMAGE_SHAPE, strict=True)),
    **{"BATCH_SIZE": 1, "ALIGN_SIZE": 64, "NUM_MULTICORE": 16, "NUM_PER_LOOP": 16},
    **dict.fromkeys(("USE_NRAM", "USE_SVINST", "USE_MULTICORE"), 0),
    **dict.fromkeys(("DATA_COUNT", "CWH_PLUS"), "(HW * CHANNELS)"),
    # The course's HW and HWC_SPLIT have no brackets either, which shows in a division.
    **{"HW": "HEIGHT * WIDTH", "WH_PLUS": "(HW)", "HW_SPLIT": "(HW / 16)", "HWC_SPLIT": "HW_SPLIT * CHANNELS"},
}
KERNEL_FILE = KernelFile(
    Sbc.subject,
    "SBCKernel",
    "From 70 points on, the kernel runs inside EAST, which needs OPERATOR, QUANTISATION, GRAPH_EDIT and SESSION.",
    launcher_for,
    {
        "macro.h": "".join(f"#define {name} {value}\n" for name, value in COURSE_MACROS.items()),
        "spilt_sub_concat_kernel.h": "",  # The course spells it so.
    },
)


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
        kernel_file=KERNEL_FILE,
        steps={
            "kernel": (*(measure.name for measure in ERROR_MEASURES), "kernel_ms"),
            "operator": ("operator_declared",),
            "quantisation": ("quantised_accuracy",),
            "graph": ("in_graph", "saving_ms"),
        },
    )


LAB = lab(PUBLISHED)
