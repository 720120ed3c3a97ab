"""The work that the strict rubrics time: several shapes of the same difficulty, with BERT's own among them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from labkit.labs import Case, KernelExercise, Reading
from labkit.labs.bmm.products import Multiplication, Product
from labkit.marking.attempt import Attempt
from labkit.marking.cases import errors
from labkit.marking.exercise import Arrays
from labkit.marking.measures import Findings
from labkit.runtime.operator import OperatorRun

if TYPE_CHECKING:
    from labkit.loading import Module


class Workload(KernelExercise):
    """Its time is the slowest product's, so a fast path for only some of them gains nothing."""

    name, subject = "workload", "bmm"
    timed_work = "the slowest timed product"

    def __init__(self, kernel: Multiplication, products: Mapping[str, Product], tolerance: float) -> None:
        """The tolerance is for diff1. It is tight enough that a lower precision cannot buy any speed."""
        self.kernel, self.products, self.tolerance = kernel, products, tolerance

    def cases(self, seed: int | str) -> Sequence[Case]:
        return [self.kernel.timed_case(product, f"workload {seed}") for product in self.products.values()]

    def take(self, answer: Module) -> Any:
        return self.kernel.take(answer)

    def expected(self, case: Case, inputs: Arrays) -> list[Any]:
        return self.kernel.expected(case, inputs)

    def run(self, taken: Any, case: Case, inputs: Arrays, expected: Arrays) -> OperatorRun:
        return self.kernel.run(taken, case, inputs, expected)

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        assert self.tolerance is not None
        if (error := errors(run.outputs[0], expected[0]).diff1) <= self.tolerance:
            return ""
        cause = self.kernel.diagnose(case, inputs, run.outputs)
        return f"The relative L1 error (diff1) is {error:.3%}, and a timed product allows {self.tolerance:.2%}. {cause}"

    def fewest_cycles(self, inputs: Arrays, outputs: Arrays, device: Any) -> float:
        return self.kernel.fewest_cycles(inputs, outputs, device)

    def measure(self, attempt: Attempt, name: str) -> Reading:
        reading = super().measure(attempt, name)
        if name == self.name or attempt.conditions.timed_only:
            return reading
        self.kernel.timing(attempt)  # for the report
        shares = self.shares([timing.cycles for timing in self.runs(attempt).timings])
        return replace(reading, advice=f"{shares}\n{reading.advice}".strip())

    def shares(self, cycles: Sequence[int]) -> str:
        each = (f"{count:,} for {name}" for name, count in zip(self.products, cycles, strict=True))
        return f"The cycles are {'; '.join(each)}."

    def report(self, attempt: Attempt, so_far: Findings) -> Findings:
        """The kernel's own time stays that of the first product."""
        if not (timing := attempt.done(self, "timing")):
            return so_far
        figure = (
            "Workload",
            f"{timing.cycles:,} simulated cycles for the slowest of {len(self.products)} timed products",
        )
        return replace(so_far, figures=(*so_far.figures, figure))
