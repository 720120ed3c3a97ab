"""From a student's cells to a report. The check at home and the course's grader both come through here."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, Unpack, overload

from labkit import tasks
from labkit.errors import CompileError, LabkitError
from labkit.marking.judging import failing_cases, judge, judge_step
from labkit.marking.reading import read_answer
from labkit.marking.report import Figure, Report, StepReport
from labkit.marking.rubric import DEFAULT_RUBRIC, Rubric, load_rubric, standard_rubrics
from labkit.runtime import devices
from labkit.tasks.common.task import PUBLIC_SEED, AnswerError, Attempt, Conditions, Findings, Task

if TYPE_CHECKING:
    from labkit.compiler.cells import Cell

Progress = Callable[[str], None]


@dataclasses.dataclass(frozen=True)
class Examination:
    """A report, and the attempt behind it, from which any case can be run again."""

    report: Report
    attempt: Attempt
    rubric: Rubric

    def failing_cases(self) -> list[int]:
        return failing_cases(self.rubric, self.attempt)


def mark(assignment: str, cells: Sequence[Cell], **terms: Any) -> Report:
    """Mark the answer in `cells`, on the terms that `examine` takes."""
    return examine(assignment, cells, **terms).report


def examine(
    assignment: str,
    cells: Sequence[Cell],
    *,
    edition: str = "builtin",
    model: str | None = None,
    rubric: str | Path | Rubric = DEFAULT_RUBRIC,
    seed: int | str = PUBLIC_SEED,
    progress: Progress | None = None,
) -> Examination:
    """Mark the answer in `cells`. `progress` is told the name of each stage as it starts.

    Whatever is wrong with the answer ends up in the report. A LabkitError means that the installation, the data
    or the rubric is at fault, and that no mark could be given.
    """
    task = tasks.find(assignment)
    chosen = load_rubric(task, rubric)
    rubrics = {chosen.name: chosen} | {name: load_rubric(task, name) for name in standard_rubrics(task)}
    material = task.material(edition, model)  # first, so that missing data is an error even for an empty answer

    attempts: dict[Conditions, Attempt] = {}

    def attempt_under(rules: Rubric) -> Attempt:
        conditions = Conditions(edition, rules.device, rules.step_limit, seed, progress or _silent, model)
        if conditions not in attempts:
            attempts[conditions] = attempt_at(task, cells, conditions)
        return attempts[conditions]

    judgements = {name: judge(rules, attempt_under(rules)) for name, rules in rubrics.items()}
    judgement, findings = judgements[chosen.name], attempt_under(chosen).findings()
    summary = judgement.summary
    if all(tier.passed for tier in judgement.tiers):
        for name in (name for name, other in judgements.items() if other.score < judgement.score):
            summary += f" The {name} rubric asks for more: check with it to see what."
    report = Report(
        assignment=task.name,
        score=judgement.score,
        rubric=chosen.name,
        marks={name: each.score for name, each in judgements.items()},
        summary=summary,
        tiers=judgement.tiers,
        edition=edition,
        model=material.description,
        sample_size=material.sample_size,
        device=chosen.device,
        labkit_version=metadata.version("labkit"),
        answer_hash=answer_digest(cells),
        rubric_hash=chosen.digest,
        device_hash=_device_digest(chosen.device),
        latency_ms=findings.latency_ms,
        kernel_ms=findings.kernel_ms,
        accuracy=findings.accuracy,
        float_accuracy=findings.float_accuracy,
        figures=tuple(Figure(*figure) for figure in findings.figures),
        notes=findings.notes,
        fault=judgement.fault,
        model_choice=model,
        model_hash=material.content_hash,
    )
    return Examination(report, attempt_under(chosen), chosen)


class _Terms(TypedDict, total=False):
    edition: str
    model: str | None
    rubric: str | Path


@overload
def check(assignment: str, file: str | Path | None = ..., *, step: None = ..., **terms: Unpack[_Terms]) -> Report: ...
@overload
def check(assignment: str, file: str | Path | None = ..., *, step: str, **terms: Unpack[_Terms]) -> StepReport: ...
def check(
    assignment: str,
    file: str | Path | None = None,
    *,
    edition: str = "builtin",
    model: str | None = None,
    rubric: str | Path = DEFAULT_RUBRIC,
    step: str | None = None,
) -> Report | StepReport:
    """Mark a .py or .ipynb file on the public seed, or with no file, the cells run so far in this notebook.

    With `step` (in an MLU lab "kernel", "operator", "quantisation" or "graph") it checks that step alone.
    """
    from labkit.compiler.cells import session_cells
    from labkit.display import running_shell

    task = tasks.find(assignment)
    if step is not None and step not in task.steps:
        raise LabkitError(f"{task.name} has no step {step!r}. Its steps are {', '.join(task.steps)}.")
    if file is None and running_shell() is None:
        raise LabkitError("Outside a notebook there are no cells to check. Name the file that holds the answer.")
    cells = session_cells() if file is None else read_answer(assignment, file)
    with _progress_line(running_shell()) as progress:
        if step is None:
            return mark(assignment, cells, edition=edition, model=model, rubric=rubric, progress=progress)
        rules = load_rubric(task, rubric)
        conditions = Conditions(edition, rules.device, rules.step_limit, PUBLIC_SEED, progress, model)
        return _check_step(task, attempt_at(task, cells, conditions), step, rules)


def _check_step(task: Task, attempt: Attempt, step: str, rules: Rubric) -> StepReport:
    verdict = judge_step(task, step, rules, attempt)
    findings = attempt.findings()
    figures = tuple(Figure(*figure) for figure in findings.figures)
    return StepReport(task.name, step, verdict.held, verdict.reason, verdict.advice, figures, findings.notes)


def attempt_at(task: Task, cells: Sequence[Cell], conditions: Conditions) -> Attempt:
    from labkit.loading import load_cells  # the engine is slow to import, and reading a stored report needs none of it

    try:
        answer = load_cells(list(cells))
    except CompileError as error:
        return _Unreadable(AnswerError("compile", "The answer cannot be read.", str(error)))
    return task.attempt(answer, conditions)


@dataclasses.dataclass(frozen=True)
class _Unreadable(Attempt):
    """An answer past one of the compiler's limits, of which nothing can be measured."""

    error: AnswerError

    def cases(self) -> NoReturn:
        raise self.error

    def read(self, measure: str) -> NoReturn:
        raise self.error

    def findings(self) -> Findings:
        return Findings()


@contextmanager
def _progress_line(shell: object) -> Iterator[Progress]:
    """In a notebook, one line under the cell that names each stage and is gone at the end."""
    if not hasattr(shell, "kernel"):
        yield _silent
        return
    from IPython.display import display

    line = display({"text/plain": "Checking ..."}, raw=True, display_id=True)
    try:
        yield lambda stage: line.update({"text/plain": f"{stage} ..."}, raw=True)
    finally:
        line.update({"text/plain": "", "text/html": ""}, raw=True)


def _silent(stage: str) -> None:
    """The progress callback of a caller who gave none."""


def answer_digest(cells: Sequence[Cell]) -> str:
    return _digest([cell.text for cell in cells])


def _device_digest(name: str) -> str:
    with devices.device(name) as table:
        return _digest({row.name: row.value for row in table.parameters()})


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
