"""Runs an MLU lab's test cases through the student's launcher."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.errors import KernelError
from labkit.launch import Launch
from labkit.mlu import device
from labkit.mlu.operator import OperatorError, run_launcher
from labkit.tasks.common.answer import compiling
from labkit.tasks.common.cases import Case, errors
from labkit.tasks.common.task import PUBLIC_SEED, AnswerError, CaseResult, Conditions, Reading
from labkit.tasks.mlu.task import MluTask

WITHHELD = (
    "The values involved are withheld, because the case is hidden. Try the kernel on other sizes and data of your own."
)


@dataclass(frozen=True)
class Timing:
    """One run of a timed case."""

    cycles: int
    seconds: float
    roofline_share: float
    launches: tuple[Launch, ...]


@dataclass(frozen=True)
class CaseRuns:
    results: tuple[CaseResult, ...]
    slowest: Timing | None
    """Of the timed cases; None if any of them had a fault."""
    warnings: tuple[str, ...]
    """From visible cases only."""


def run_cases(task: MluTask, launcher: Any, conditions: Conditions) -> CaseRuns:
    results: list[CaseResult] = []
    timings: list[Timing | None] = []
    warnings: list[str] = []
    endless: tuple[float, AnswerError | None] = (math.inf, None)
    cases = task.cases(conditions.seed)
    for number, case in enumerate(cases, start=1):
        conditions.progress(f"Test case {number} of {len(cases)}")
        secret = case.hidden and conditions.seed != PUBLIC_SEED
        inputs = case.make_inputs()
        size = sum(array.size for array in inputs)
        readings: dict[str, Reading] = {}
        timing = None
        # Once a case has run out of steps, each that is no smaller would only take seconds more to say the same.
        fault = endless[1] if size >= endless[0] else None
        if fault is None:
            try:
                readings, timing = _run(task, launcher, case, inputs)
            except KernelError as error:
                fault = _fault(error, secret)
                if error.kind == "step-limit":
                    endless = (size, fault)
        title = "a hidden case" if secret else case.description
        results.append(CaseResult(title, readings, fault, earns_credit=not case.empty_kernel_passes))
        if case.timed:
            timings.append(timing)
        if timing and not case.hidden:
            warnings += (f"Warning at {notice}" for launch in timing.launches for notice in launch.warnings)
    slowest = max(filter(None, timings), key=lambda timing: timing.cycles) if all(timings) else None
    return CaseRuns(tuple(results), slowest, tuple(dict.fromkeys(warnings)))


def _fault(error: KernelError, secret: bool) -> AnswerError:
    """A kernel can put its input into a fault's message, as an index for one. So a secret case names only the line."""
    if not secret:
        return AnswerError(error.kind, "The run stopped with a fault.", str(error))
    where = f": {error.location}\n{error.location.quoted}" if error.location else ""
    return AnswerError(error.kind, "The run stopped with a fault.", f"{error.kind}{where}\n{WITHHELD}")


def _run(task: MluTask, launcher: Any, case: Case, inputs: Sequence[np.ndarray]) -> tuple[dict[str, Reading], Timing]:
    expected = task.expected(case, inputs)
    try:
        with compiling():
            run = run_launcher(launcher, inputs, [(array.shape, array.dtype) for array in expected], dict(case.attrs))
    except OperatorError as error:
        raise AnswerError("launcher", f"{task.launcher} cannot be called.", str(error)) from None

    found = [errors(actual, wanted) for actual, wanted in zip(run.outputs, expected, strict=True)]
    worst = {name: max(getattr(each, name) for each in found) for name in ("diff1", "diff2", "worst_error")}
    diagnosis = task.diagnose(case, inputs, run.outputs) if worst["worst_error"] else ""
    readings = {name: Reading(value, diagnosis) for name, value in worst.items()}
    readings["inputs_unchanged"] = Reading(
        not run.changed_inputs,
        f"The kernel writes to {' and '.join(run.changed_inputs)}, which other nodes of a graph may still need. "
        "Store to the output only.",
    )
    share = task.fewest_cycles(inputs, expected, device.current()) / max(run.cycles, 1)
    return readings, Timing(run.cycles, run.seconds, share, tuple(run.launches))
