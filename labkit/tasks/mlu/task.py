"""What all MLU labs share: a kernel, its launcher, an operator, a quantisation, a graph edit and a session."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from labkit.mlu.device import MluDevice
from labkit.tasks.common.cases import ERROR_MEASURES
from labkit.tasks.common.operator_task import OperatorTask
from labkit.tasks.common.task import Attempt, Conditions

if TYPE_CHECKING:
    from labkit.loading import Module


class MluTask(OperatorTask):
    machine = MluDevice.machine
    kernel_decorator = "bang.kernel"
    launcher_decorator = "bang.host"
    most_cores: int | None = None
    """What ``SESSION`` may ask for, if that is less than the whole card."""

    steps: Mapping[str, tuple[str, ...]] = MappingProxyType(
        {
            "kernel": (*(measure.name for measure in ERROR_MEASURES), "kernel_ms"),
            "operator": ("operator_declared",),
            "quantisation": ("quantised_accuracy",),
            "graph": ("in_graph", "saving_ms"),
        }
    )

    def fewest_cycles(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], device: MluDevice) -> float:
        """By default, the time to read each input and write each output once."""
        return sum(array.nbytes for array in (*inputs, *outputs)) / device.gdram_rate

    def attempt(self, answer: Module, conditions: Conditions) -> Attempt:
        from labkit.tasks.mlu.attempt import MluAttempt  # it imports the graph layer, which is slow

        return MluAttempt(self, answer, conditions)
