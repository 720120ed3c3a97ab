"""The matrix lab of the textbook's second edition: m x 256 floats times 256 x 128, from scalar loops to a pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.labs import Case, KernelExercise, Lab, Measure, Reading
from labkit.marking.trials import CaseRuns
from labkit.mlu.device import WRAM_LANES
from labkit.runtime.launch import Launch

K, N = 256, 128
LARGE = 32_768


class Small(KernelExercise):
    """Few enough rows for scalar loops."""

    subject, launcher = "gemm", "launch_gemm"
    first_step = "Begin with the kernel gemm: copy to NRAM, and multiply there with three loops."
    visible: Sequence[int] = (1, 7)
    hidden: Sequence[int] = (3, 21)
    timed: Sequence[int] = (16,)
    timed_work = "16 rows"

    def described(self, shape: int) -> str:
        return f"m = {shape:,}"

    def inputs(self, random: np.random.Generator, shape: int) -> list[np.ndarray]:
        return [random.standard_normal(size, np.float32) for size in ((shape, K), (K, N))]

    def reference(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left @ right

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        row, right = inputs[0][0], inputs[1]
        channels = np.arange(N)
        wram_rows = channels % WRAM_LANES * (N // WRAM_LANES) + channels // WRAM_LANES
        slips = {
            "right went to WRAM as it came. Transpose it, and then call __bang_reshape_filter.": right.reshape(N, K)[
                wram_rows
            ],
            "right is transposed, but not in WRAM's order. Call __bang_reshape_filter too.": right.T[wram_rows],
            "right is in WRAM's order, but was not transposed first.": right.reshape(N, K),
        }
        return next(
            (
                f"It looks as if {slip}"
                for slip, used in slips.items()
                if np.allclose(outputs[0][0], used @ row, atol=0.01)
            ),
            "",
        )


class Large(Small):
    name = "large"
    visible, hidden, timed = (129, 1000), (515, 4099), (LARGE,)
    timed_work = f"{LARGE:,} rows"
    further_measures = (Measure("sram_share", "fraction", "the memory cores carry {} of the GDRAM traffic"),)

    def read(self, measure: str, taken: Any, runs: CaseRuns) -> Reading:
        share = min(_sram_share(timing.launches) for timing in runs.timings)
        return Reading(share, "Copy with GDRAM2SRAM and SRAM2GDRAM, in blocks that serve a whole cluster.")


def _sram_share(launches: Sequence[Launch]) -> float:
    carried = total = 0
    for launch in launches:
        events = launch.trace.events
        copies = events[events["unit"] == launch.trace.units.index("io")]
        in_sram = [number for number, buffer in enumerate(launch.buffers) if buffer.space == "SRAM"]
        carried += int(copies["nbytes"][np.isin(copies["source"], in_sram) | np.isin(copies["target"], in_sram)].sum())
        total += launch.counters["gdram_read_bytes"] + launch.counters["gdram_write_bytes"]
    return carried / max(total, 1)


LAB = Lab(
    "a matrix product in BANG C on the MLU370, from scalar loops to a five-stage pipeline",
    [Small(), Large()],
    device="mlu370",
    needs=["intro-mlu"],
    hours=3,
    week=6,
    weight=0.6,
    steps={"kernel": ("kernel", "kernel_ms"), "large": ("large",)},
)
