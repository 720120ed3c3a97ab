"""What all MLU labs share: a kernel, its launcher, an operator, a quantisation, a graph edit and a session."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from labkit.mlu.device import MluDevice
from labkit.tasks.common.cases import ERROR_MEASURES, Case
from labkit.tasks.common.task import Attempt, Conditions, Measure, Task

if TYPE_CHECKING:
    from labkit.loading import Module


class MluTask(Task):
    """A lab fills in the names of its answer's parts, its cases, its reference and its model."""

    kernel: str
    launcher: str
    operator: str
    """The op type that ``OPERATOR`` must declare."""
    input_types: tuple[str, ...]
    output_types: tuple[str, ...]
    attributes: tuple[str, ...] = ()
    """Exactly those that the cases exercise, so that no attribute can switch on a path that is never tested."""
    operator_nodes: int
    """How many nodes the graph edit must add."""
    metric: str
    """The name of the model's accuracy measure."""
    timed_work: str
    """What one timed case does, such as "an image"."""

    steps = MappingProxyType(
        {
            "kernel": (*(measure.name for measure in ERROR_MEASURES), "kernel_ms"),
            "operator": ("operator_declared",),
            "quantisation": ("quantised_accuracy",),
            "graph": ("in_graph", "saving_ms"),
        }
    )

    def __init__(self) -> None:
        operator, metric = self.operator, self.metric
        measures = (
            *ERROR_MEASURES,
            Measure("kernel_ms", "ms", f"the kernel takes {{}} for {self.timed_work}"),
            Measure("kernel_cycles", "cycles", f"the kernel takes {{}} for {self.timed_work}"),
            Measure("roofline_share", "fraction", "the kernel reaches {} of the device's roofline"),
            Measure("operator_declared", "yes or no", f"{operator} is declared, with the right types and shapes"),
            Measure("in_graph", "yes or no", f"{operator} has taken the stock nodes' place in the graph"),
            Measure("accuracy", "fraction", f"{metric} is {{}}"),
            Measure("quantised_accuracy", "fraction", f"the quantisation scores {{}} of the reference's {metric}"),
            Measure("accuracy_change", "fraction", f"{metric} differs from the unedited model's by {{}}"),
            Measure(
                "identical_outputs",
                "yes or no",
                "the outputs are identical to the unedited model's",
                "the outputs are not identical to the unedited model's",
            ),
            Measure("latency_ms", "ms", "the model takes {}"),
            Measure(
                "saving_ms",
                "ms",
                "the model is {} faster than the unedited one",
                "the model is {} slower than the unedited one",
            ),
        )
        self.measures = {measure.name: measure for measure in measures}

    @abstractmethod
    def cases(self, seed: int | str) -> list[Case]:
        """Visible cases first. At least one hidden case is timed, so that speed cannot be had by skipping work."""

    @abstractmethod
    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]: ...

    @abstractmethod
    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        """The likely cause of wrong outputs, in words that give nothing of the inputs away."""

    def fewest_cycles(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], device: MluDevice) -> float:
        """The roofline: by default, the time to read each input and write each output once."""
        return sum(array.nbytes for array in (*inputs, *outputs)) / device.gdram_rate

    def attempt(self, answer: Module, conditions: Conditions) -> Attempt:
        from labkit.tasks.mlu.attempt import MluAttempt  # it imports the engine, which is slow

        return MluAttempt(self, answer, conditions)
