"""What all GPU labs ask for: a kernel, its launcher, an operator and a graph edit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.runtime import devices
from labkit.runtime.operator import OperatorRun
from labkit.simt.device import GpuDevice, current
from labkit.tasks.common.cases import Case
from labkit.tasks.common.operator_task import OperatorTask
from labkit.tasks.common.task import Attempt, Conditions

if TYPE_CHECKING:
    from labkit.loading import Module

VISIBLE_SEED = "visible"
SMALL_CASE_DIVISOR = 10
_ONLY_FOR_THE_MLU = ("quantised_accuracy", "latency_ms", "saving_ms")


def steps(*correctness: str, in_the_model: str) -> Mapping[str, tuple[str, ...]]:
    """The three steps of a GPU lab's notebook, from the measures of a right kernel and of an accurate model."""
    return MappingProxyType(
        {
            "kernel": (*correctness, "inputs_unchanged"),
            "operator": ("operator_declared",),
            "graph": ("in_graph", in_the_model),
        }
    )


class SimtTask(OperatorTask):
    machine = GpuDevice.machine
    kernel_decorator = "cuda.jit"
    launcher_decorator = "labkit.host"
    operator_nodes = 1

    def __init__(self) -> None:
        super().__init__()
        self.measures = {name: each for name, each in self.measures.items() if name not in _ONLY_FOR_THE_MLU}

    def run(
        self, launcher: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]
    ) -> OperatorRun:
        """The cases that are not timed are small, so an endless loop in one is reported sooner."""
        limit = devices.step_limit() if case.timed else max(devices.step_limit() // SMALL_CASE_DIVISOR, 1)
        with devices.device(current(), limit):
            return super().run(launcher, case, inputs, expected)

    def fewest_cycles(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], device: GpuDevice) -> float:
        """By default, the time to read each input and write each output once."""
        return sum(array.nbytes for array in (*inputs, *outputs)) / device.dram_rate

    def attempt(self, answer: Module, conditions: Conditions) -> Attempt:
        from labkit.tasks.simt.attempt import SimtAttempt  # it imports the views, which is slow

        return SimtAttempt(self, answer, conditions)
