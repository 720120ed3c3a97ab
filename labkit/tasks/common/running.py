"""Runs a lab's test cases through the student's launcher."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from labkit.errors import KernelError
from labkit.runtime.launch import Launch
from labkit.runtime.operator import OperatorRun
from labkit.tasks.common.answer import compiling
from labkit.tasks.common.cases import Case
from labkit.tasks.common.task import PUBLIC_SEED, AnswerError, CaseResult, Conditions, Reading, Replay

WITHHELD = (
    "The values involved are withheld, because the case is hidden. Try the kernel on other sizes and data of your own."
)


class Trial(Protocol):
    """A way to test one part of an answer. `OperatorTask` is one, and describes each method."""

    def cases(self, seed: int | str) -> Sequence[Case]: ...

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]: ...

    def run(
        self, launcher: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]
    ) -> OperatorRun: ...

    def compare(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> dict[str, Reading]: ...

    def fewest_cycles(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], device: Any) -> float: ...

    def array_names(self, launcher: Any) -> Sequence[str]: ...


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
    shown: tuple[Launch, ...] = ()
    """The launches of the first visible timed case."""
    timings: tuple[Timing, ...] = ()
    """Of each timed case that ran to its end."""


def run_cases(task: Trial, launcher: Any, cases: Sequence[Case], conditions: Conditions) -> CaseRuns:
    results: list[CaseResult] = []
    timings: list[Timing | None] = []
    warnings: list[str] = []
    endless: tuple[float, AnswerError | None] = (math.inf, None)
    shown: tuple[Launch, ...] = ()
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
                fault = blame(error, secret)
                if error.kind == "step-limit":
                    endless = (size, fault)
        title = "a hidden case" if secret else case.description
        results.append(
            CaseResult(title, readings, fault, earns_credit=not case.empty_kernel_passes, hidden=case.hidden)
        )
        if case.timed:
            timings.append(timing)
        if timing and not case.hidden:
            warnings += (f"Warning at {notice}" for launch in timing.launches for notice in launch.warnings)
            shown = shown or (timing.launches if case.timed else ())
    slowest = max(filter(None, timings), key=lambda timing: timing.cycles, default=None) if all(timings) else None
    return CaseRuns(tuple(results), slowest, tuple(dict.fromkeys(warnings)), shown, tuple(filter(None, timings)))


def blame(error: KernelError, secret: bool) -> AnswerError:
    """A kernel can put its input into a fault's message, as an index for one. So a secret case names only the line."""
    if not secret:
        return AnswerError(error.kind, "The run stopped with a fault.", str(error))
    where = f": {error.location}\n{error.location.quoted}" if error.location else ""
    return AnswerError(error.kind, "The run stopped with a fault.", f"{error.kind}{where}\n{WITHHELD}")


def replay(task: Trial, launcher: Any, case: Case) -> Replay:
    inputs = case.make_inputs()
    expected = task.expected(case, inputs)
    names = task.array_names(launcher)

    def named(arrays: Sequence[np.ndarray], first: int) -> dict[str, np.ndarray]:
        return dict(zip(names[first:], arrays, strict=False))

    known = (case.description, named(inputs, 0), named(expected, len(inputs)))
    try:
        with compiling():
            run = task.run(launcher, case, inputs, expected)
    except KernelError as error:
        return Replay(*known, {}, error, ())
    return Replay(*known, named(run.outputs, len(inputs)), None, tuple(run.launches))


def _run(task: Trial, launcher: Any, case: Case, inputs: Sequence[np.ndarray]) -> tuple[dict[str, Reading], Timing]:
    expected = task.expected(case, inputs)
    with compiling():
        run = task.run(launcher, case, inputs, expected)
    share = task.fewest_cycles(inputs, expected, run.launches[0].device) / max(run.cycles, 1) if run.launches else 0.0
    return task.compare(case, inputs, expected, run), Timing(run.cycles, run.seconds, share, tuple(run.launches))
