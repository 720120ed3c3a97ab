"""Runs an exercise's test cases. A trial is one run of one case."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.errors import KernelError
from labkit.marking.answer import compiling
from labkit.marking.case_data import made_once
from labkit.marking.cases import Case
from labkit.marking.measures import PUBLIC_SEED, WRONG_RESULTS, AnswerError, CaseResult, Conditions, Reading, Replay
from labkit.runtime.launch import Launch
from labkit.runtime.operator import OperatorRun

if TYPE_CHECKING:
    from labkit.marking.exercise import Exercise

WITHHELD = (
    "The values involved are withheld, because the case is hidden. Try the kernel on other sizes and data of your own."
)


@dataclass(frozen=True)
class Timing:
    """The simulated time of one trial."""

    cycles: int
    seconds: float
    roofline_share: float
    launches: tuple[Launch, ...]


def inputs_of(case: Case) -> list[np.ndarray]:
    return case.make_inputs() if case.key is None else made_once((case.key, "inputs"), case.make_inputs)


def expected_of(exercise: Exercise, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    make = functools.partial(exercise.expected, case, inputs)
    return make() if case.key is None else made_once((case.key, "expected"), make)


class Trial:
    """Making one runs the case on the device in force. After a fault, `error` is set and the run has no outputs."""

    def __init__(self, exercise: Exercise, taken: Any, case: Case, inputs: Sequence[Any] | None = None) -> None:
        self.exercise, self.taken, self.case = exercise, taken, case
        self.inputs = case.make_inputs() if inputs is None else inputs
        self.expected = expected_of(exercise, case, self.inputs)
        self.error: KernelError | None = None
        try:
            with compiling():
                self.run = exercise.run(taken, case, self.inputs, self.expected)
        except KernelError as error:
            self.run, self.error = OperatorRun([], (), ()), error

    @functools.cached_property
    def mistake(self) -> str:
        """Why the exercise refuses these results, or "" if it takes them or leaves that to the rubric."""
        if self.exercise.tolerance is None:
            return ""
        mistake = self.exercise.mistake(self.case, self.inputs, self.expected, self.run)
        if self.run.changed_inputs and not mistake:
            return f"It writes to {' and '.join(self.run.changed_inputs)}. Store to the output only."
        return mistake

    @functools.cached_property
    def readings(self) -> dict[str, Reading]:
        return self.exercise.compare(self.case, self.inputs, self.expected, self.run)

    @property
    def launch(self) -> Launch | None:
        return max(self.run.launches, key=lambda launch: launch.cycles, default=None)

    def timing(self) -> Timing:
        fewest = self.exercise.fewest_cycles(self.inputs, self.expected, self.launch.device) if self.launch else 0.0
        run, scale = self.run, self.case.scale
        return Timing(round(run.cycles / scale), run.seconds / scale, fewest / max(run.cycles, 1), run.launches)

    def replay(self) -> Replay:
        names = self.exercise.array_names(self.taken)

        def named(arrays: Sequence[np.ndarray], first: int = len(self.inputs)) -> dict[str, np.ndarray]:
            return dict(zip(names[first:], arrays, strict=False))

        arrays = named(self.inputs, 0), named(self.expected), named(self.run.outputs)
        return Replay(self.case.description, *arrays, self.error, self.run.launches)


@dataclass(frozen=True)
class CaseRuns:
    results: tuple[CaseResult, ...]
    timings: tuple[Timing, ...] = ()
    """Of each timed case that ran to its end."""
    warnings: tuple[str, ...] = ()
    """From visible cases only."""
    shown: tuple[Launch, ...] = ()
    """The launches of the first visible timed case, or if every timed one is hidden, of the slowest visible case."""


def run_cases(exercise: Exercise, taken: Any, cases: Sequence[Case], conditions: Conditions) -> CaseRuns:
    results: list[CaseResult] = []
    timings: list[Timing] = []
    warnings: list[str] = []
    endless: tuple[float, AnswerError | None] = (math.inf, None)
    slowest = OperatorRun([], (), ())
    shown: tuple[Launch, ...] = ()
    for number, case in enumerate(cases, start=1):
        conditions.progress(f"Test case {number} of {len(cases)}")
        secret = case.hidden and conditions.seed != PUBLIC_SEED
        inputs = inputs_of(case)
        run = functools.partial(Trial, exercise, taken, case, inputs)
        size = sum(np.size(array) for array in inputs)
        readings: dict[str, Reading] = {}
        if size >= endless[0]:
            fault = endless[1]  # A case that is no smaller would only take seconds more to run out of steps too.
        elif (trial := conditions.for_any_seed(None if case.hidden else case.key, run)).error:
            fault = blame(trial.error, secret)
            endless = (size, fault) if fault.kind == "step-limit" else endless
        else:
            readings = trial.readings
            fault = AnswerError(WRONG_RESULTS, "", trial.mistake) if trial.mistake else None
            timings += [trial.timing()] if case.timed else []
            if not case.hidden:
                warnings += (f"Warning at {notice}" for launch in trial.run.launches for notice in launch.warnings)
                shown = shown or (trial.run.launches if case.timed else ())
                slowest = max(slowest, trial.run, key=lambda each: each.cycles)
        title = "a hidden case" if secret else case.description
        results.append(CaseResult(title, readings, fault, not case.empty_kernel_passes, case.hidden))
    if {case.hidden for case in cases if case.timed} == {True}:
        shown = slowest.launches
    return CaseRuns(tuple(results), tuple(timings), tuple(dict.fromkeys(warnings)), shown)


def blame(error: KernelError, secret: bool) -> AnswerError:
    """A kernel can put its input into a fault's message, as an index for one. So a secret case names only the line."""
    if not secret:
        return AnswerError(error.kind, "The run stopped with a fault.", str(error))
    where = f": {error.location}\n{error.location.quoted}" if error.location else ""
    return AnswerError(error.kind, "The run stopped with a fault.", f"{error.kind}{where}\n{WITHHELD}")


def require_no_fault(subject: str, results: Sequence[CaseResult]) -> None:
    failing = [(result.title, result.fault) for result in results if result.fault]
    if failing:
        title, fault = failing[0]
        count = f"Your {subject} passes {len(results) - len(failing)} of {len(results)} test cases."
        raise AnswerError(fault.kind, f"{count} The first to fail is {title}.\n{fault.headline}".strip(), fault.detail)
