"""The EAST lab: fuse Split, three Subs and Concat into one operator, SBC, that subtracts each channel's mean."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from labkit.models.east import IMAGE_SHAPE, MEANS
from labkit.tasks import sbc_diagnosis
from labkit.tasks.common.cases import Case, generator
from labkit.tasks.east_workbench import EastWorkbench
from labkit.tasks.mlu.task import MluTask

HALF_MEANS = np.array(MEANS, np.float16)
SHADES = (np.arange(255 * 8 + 1) / 8).astype(np.float16)
"""From 0 to 255 in eighths, because a resized photograph is not all whole numbers."""
VISIBLE_SEED = "visible"


def reference(images: np.ndarray) -> np.ndarray:
    """What the three stock Subs compute: the difference of two halves, rounded to half."""
    return images - HALF_MEANS


def random_images(seed: int | str, batch: int) -> list[np.ndarray]:
    """Noise as large as the means themselves, so that no shortcut comes near the right result."""
    shades = generator(seed, f"sbc images {batch}").integers(len(SHADES), size=(batch, *IMAGE_SHAPE), dtype=np.uint16)
    return [SHADES[shades]]


class SbcMlu(MluTask):
    name = "sbc-mlu"
    kernel = "sbc"
    launcher = "launch_sbc"
    operator = "SBC"
    input_types = ("float16",)
    output_types = ("float16",)
    operator_nodes = 1
    metric = "H-mean"
    timed_work = "an image"

    def cases(self, seed: int | str) -> list[Case]:
        def case(batch: int, hidden: bool) -> Case:
            make_inputs = functools.partial(random_images, f"hidden {seed}" if hidden else VISIBLE_SEED, batch)
            return Case(f"a batch of {batch}", make_inputs, hidden=hidden, timed=batch == 1)

        largest = int(generator(seed, "sbc largest batch").integers(4, 6))
        return [*(case(batch, False) for batch in (1, 2)), *(case(batch, True) for batch in (1, 3, largest))]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [reference(inputs[0])]

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        return sbc_diagnosis.diagnose(inputs[0], outputs[0], HALF_MEANS)

    def open_workbench(self, edition: str) -> EastWorkbench:
        return EastWorkbench(edition)


TASKS = [SbcMlu()]
