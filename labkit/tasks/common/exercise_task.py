"""A further lab: a list of exercises, which a rubric of parts gives points to one by one."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from labkit.errors import KernelError, LabkitError
from labkit.runtime import devices
from labkit.runtime.launch import duration
from labkit.tasks.common.answer import compiling, skipped_cells
from labkit.tasks.common.exercises import RIGHT, Exercise, TriedExercise
from labkit.tasks.common.running import CaseRuns, blame, replay, run_cases
from labkit.tasks.common.task import (
    NOT_STARTED,
    PUBLIC_SEED,
    AnswerError,
    Attempt,
    CaseResult,
    Conditions,
    Findings,
    Material,
    Measure,
    Reading,
    Replay,
    Task,
)

if TYPE_CHECKING:
    from labkit.loading import Module

EDITIONS = ("builtin", "full")
CYCLES = "_cycles"


class ExerciseTask(Task):
    """A lab makes one of these. It is marked alike in both editions."""

    weight = 0.5

    def __init__(self, name: str, exercises: Sequence[Exercise], description: str = "generated test cases") -> None:
        self.name, self.exercises, self.description = name, tuple(exercises), description
        self.owners = {measure.name: each for each in exercises for measure in _measures(each)}
        """The exercise behind each measure."""
        self.measures = {measure.name: measure for each in exercises for measure in _measures(each)}
        self.steps = {name: tuple(dict.fromkeys([owner.name, name])) for name, owner in self.owners.items()}

    def open_workbench(self, edition: str) -> NoReturn:
        raise LabkitError(f"{self.name} has no workbench: its exercises are not put into a model.")

    def material(self, edition: str, model: str | None = None) -> Material:
        if edition not in EDITIONS:
            raise LabkitError(f"There is no edition {edition!r}. The editions are {' and '.join(EDITIONS)}.")
        if model is not None:
            raise LabkitError(f"There is no model {model!r}: {self.name} has no choice of model, so name none.")
        count = sum(len(each.cases(PUBLIC_SEED)) for each in self.exercises if isinstance(each, TriedExercise))
        digest = hashlib.sha256(f"{self.name}\n{self.description}".encode()).hexdigest()
        return Material(f"{self.description}, the same in every edition", count, digest)

    def attempt(self, answer: Module, conditions: Conditions) -> Attempt:
        return ExerciseAttempt(self, answer, conditions)


def _measures(exercise: Exercise) -> Iterator[Measure]:
    verdict = "passes every test case" if isinstance(exercise, TriedExercise) else "is right"
    yield Measure(exercise.name, "yes or no", f"your {exercise.subject} {verdict}")
    if exercise.timed_work:
        yield Measure(exercise.name + CYCLES, "cycles", f"your {exercise.subject} takes {{}} for {exercise.timed_work}")
    yield from exercise.further_measures


class ExerciseAttempt(Attempt):
    def __init__(self, task: ExerciseTask, answer: Module, conditions: Conditions) -> None:
        self.task, self.answer, self.conditions = task, answer, conditions
        self._tried: dict[Exercise, tuple[Any, CaseRuns] | AnswerError] = {}
        self._readings: dict[str, Reading] = {}

    def cases(self) -> Sequence[CaseResult]:
        return [result for _, _, result in self._all_cases()]

    def read(self, measure: str) -> Reading:
        """Nothing else is measured of an exercise until it is right."""
        exercise = self.task.owners[measure]
        taken, runs = self._try(exercise)
        _require_right(exercise, runs.results)
        if measure not in self._readings:
            with self._running(exercise):
                if measure == exercise.name:
                    self._readings[measure] = Reading(True)
                elif measure == exercise.name + CYCLES and runs.slowest:
                    self._readings[measure] = Reading(runs.slowest.cycles, _speed_advice(runs))
                else:
                    self._readings[measure] = exercise.read(measure, taken, runs)
        return self._readings[measure]

    def replay(self, index: int) -> Replay:
        if not (cases := self._all_cases()):
            raise AnswerError(NOT_STARTED, "No exercise has anything to run yet.")
        exercise, place, _ = cases[index]
        with self._running(exercise):
            return replay(exercise, self._try(exercise)[0], exercise.cases(self.conditions.seed)[place])

    def findings(self) -> Findings:
        tried = {each: found[1] for each, found in self._tried.items() if not isinstance(found, AnswerError)}
        timed = {each: runs.slowest for each, runs in tried.items() if runs.slowest}
        figures = tuple(
            (each.subject, f"{duration(time.seconds)} simulated ({time.cycles:,} cycles) for {each.timed_work}")
            for each, time in timed.items()
        )
        return Findings(
            kernel_ms=sum(time.seconds for time in timed.values()) * 1e3 if timed else None,
            figures=figures,
            notes=(*skipped_cells(self.answer), *(warning for runs in tried.values() for warning in runs.warnings)),
            launches=next((runs.shown for runs in tried.values() if runs.shown), ()),
        )

    def _all_cases(self) -> list[tuple[TriedExercise, int, CaseResult]]:
        found: list[tuple[TriedExercise, int, CaseResult]] = []
        for exercise in self.task.exercises:
            if isinstance(exercise, TriedExercise):
                with suppress(AnswerError):
                    found += ((exercise, *each) for each in enumerate(self._try(exercise)[1].results))
        return sorted(found, key=lambda each: each[2].hidden)

    def _try(self, exercise: Exercise) -> tuple[Any, CaseRuns]:
        if exercise not in self._tried:
            try:
                with self._running(exercise):
                    taken, runs = exercise.take(self.answer), CaseRuns((), None, ())
                    if isinstance(exercise, TriedExercise):
                        runs = run_cases(exercise, taken, exercise.cases(self.conditions.seed), self.conditions)
                self._tried[exercise] = taken, replace(runs, results=tuple(map(_with_mistake_as_fault, runs.results)))
            except AnswerError as error:
                self._tried[exercise] = error
        found = self._tried[exercise]
        if isinstance(found, AnswerError):
            raise found
        return found

    @contextmanager
    def _running(self, exercise: Exercise) -> Iterator[None]:
        try:
            with devices.device(exercise.device or self.conditions.device, self.conditions.step_limit), compiling():
                yield
        except KernelError as error:
            raise blame(error, secret=self.conditions.seed != PUBLIC_SEED) from None


def _with_mistake_as_fault(result: CaseResult) -> CaseResult:
    if result.fault or result.readings[RIGHT].value:
        return result
    return replace(result, fault=AnswerError("wrong results", "", result.readings[RIGHT].advice))


def _require_right(exercise: Exercise, results: Sequence[CaseResult]) -> None:
    failing = [(result.title, result.fault) for result in results if result.fault]
    if failing:
        title, fault = failing[0]
        count = f"Your {exercise.subject} passes {len(results) - len(failing)} of {len(results)} test cases."
        raise AnswerError(fault.kind, f"{count} The first to fail is {title}.\n{fault.headline}".strip(), fault.detail)


def _speed_advice(runs: CaseRuns) -> str:
    from labkit import views  # which is slow to import

    return "\n".join(views.advice(runs.shown)[:2]) if runs.shown else ""
