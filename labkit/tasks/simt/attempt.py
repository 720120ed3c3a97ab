"""The parts of measuring an answer that belong to the GPU: its model stays in float, and only its kernel is timed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from labkit import views
from labkit.tasks.common.attempt import OperatorAttempt, stage
from labkit.tasks.common.task import Findings, Reading
from labkit.tasks.common.workbench import Model

WORTH_MENTIONING = 0.25
"""The share of an answer's time that must lie outside its longest launch."""


class SimtAttempt(OperatorAttempt):
    def readers(self) -> dict[str, Callable[[], Reading]]:
        return super().readers() | {"relative_accuracy": self._against_the_stock_model}

    def speed_advice(self) -> str:
        timing = self.timing()
        if not timing.launches:
            return ""
        advice = views.advice(timing.launches)[:2]
        longest = max(timing.launches, key=lambda launch: launch.cycles)
        if 1 - longest.cycles / timing.cycles > WORTH_MENTIONING:
            shared = (
                f"The launcher makes {len(timing.launches)} launches, and each sends its data through DRAM again. "
                f"The longest, of {longest.kernel}, takes {longest.cycles / timing.cycles:.0%} of the time."
            )
            advice.insert(0, shared)
        ((line, share),) = longest.hottest(1)
        advice.append(f"The busiest line, with {share:.0%} of the work, is {line.location}:\n{line.location.quoted}")
        return "\n".join(advice)

    def session(self) -> Mapping[str, Any]:
        return {}

    @stage
    def quantised(self) -> Model:
        return self.bench.stock

    def edited_ms(self) -> float:
        return self.timing().seconds * 1e3

    def _against_the_stock_model(self) -> Reading:
        own, stock = self.edited_evaluation().accuracy, self.float_accuracy()
        return Reading(
            own / stock if stock else 1.0,
            f"With your kernel {self.task.metric} is {own:.3f}, and without it {stock:.3f}. If the test cases pass, "
            "check the inputs and the attributes that GRAPH_EDIT gives to the new node.",
        )

    def findings(self) -> Findings:
        findings, metric = super().findings(), self.task.metric
        figures = [figure for figure in findings.figures if figure[0] != metric]
        if findings.accuracy is not None:
            figures.append((metric, f"{findings.accuracy:.3f} with your kernel; {findings.float_accuracy:.3f} without"))
        return replace(findings, latency_ms=findings.kernel_ms, figures=tuple(figures))
