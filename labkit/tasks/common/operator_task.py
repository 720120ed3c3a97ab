"""A lab whose answer is a kernel and its launcher, which become an operator in a model. Either machine can run it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.runtime.operator import OperatorError, OperatorRun, run_launcher
from labkit.tasks.common.cases import ERROR_MEASURES, Case, errors
from labkit.tasks.common.task import AnswerError, Measure, Reading, Task


class OperatorTask(Task):
    """A lab fills in the names of its answer's parts, its cases, its reference and its model."""

    machine: str
    """Where all of an answer's kernels must run."""
    kernel: str
    kernel_decorator: str
    launcher: str
    launcher_decorator: str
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
            Measure("relative_accuracy", "fraction", f"the model scores {{}} of the reference's {metric}"),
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

    def run(
        self, launcher: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]
    ) -> OperatorRun:
        """One case on the device in force. `expected` is there for its shapes and types."""
        try:
            run = run_launcher(launcher, inputs, [(array.shape, array.dtype) for array in expected], dict(case.attrs))
        except OperatorError as error:
            raise AnswerError("launcher", f"{self.launcher} cannot be called.", str(error)) from None
        for launch in run.launches:
            if launch.device.machine != self.machine:
                headline = f"{self.launcher} launches {launch.kernel} on the {launch.device.name}."
                raise AnswerError("launcher", headline, "This lab is marked on the other machine only.")
        return run

    @abstractmethod
    def fewest_cycles(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], device: Any) -> float:
        """The roofline."""

    def compare(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> dict[str, Reading]:
        """The per-case measures."""
        found = [errors(actual, wanted) for actual, wanted in zip(run.outputs, expected, strict=True)]
        worst = {name: max(getattr(each, name) for each in found) for name in ("diff1", "diff2", "worst_error")}
        diagnosis = self.diagnose(case, inputs, run.outputs) if worst["worst_error"] else ""
        readings = {name: Reading(value, diagnosis) for name, value in worst.items()}
        readings["inputs_unchanged"] = Reading(
            not run.changed_inputs,
            f"The kernel writes to {' and '.join(run.changed_inputs)}, which other nodes of a graph may still need. "
            "Store to the output only.",
        )
        return readings

    def array_names(self, launcher: Any) -> Sequence[str]:
        """What to call a case's inputs and then its outputs."""
        return list(launcher.parameters)
