"""Holds an attempt's measurements against a rubric, and puts the outcome into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from labkit.marking.report import Tier
from labkit.marking.rubric import Condition, Rubric, TierRule
from labkit.tasks.common.task import NOT_STARTED, AnswerError, Attempt, CaseResult, Measure, Task

NOTHING_YET = "There is nothing to mark yet, which is where everyone starts. The first line says how to begin."


@dataclass(frozen=True)
class Verdict:
    """The outcome of one condition, or of several taken together."""

    held: bool
    reason: str
    advice: str = ""
    fault: str | None = None
    too_many_cycles: bool = False


@dataclass(frozen=True)
class Judgement:
    """The outcome of a whole rubric."""

    score: int
    summary: str
    tiers: tuple[Tier, ...]
    fault: str | None


def judge(rubric: Rubric, attempt: Attempt) -> Judgement:
    """The mark is the highest tier that holds along with all below it, or the sum of the parts that hold."""
    if rubric.tiers[0].title:
        return _judge_parts(rubric, attempt)
    first = _judge_conditions(rubric.tiers[0].conditions, attempt)
    if not first.held:
        return _below_the_first_tier(rubric, attempt, first)

    tiers: list[Tier] = []
    blocking: TierRule | None = None
    fault = None
    for rule in rubric.tiers:
        verdict = _judge_conditions(rule.conditions, attempt)
        if blocking is not None:
            reason = _needs(rule) if verdict.fault else verdict.reason
            if verdict.held:
                reason += f"\nThis holds already, and counts once {blocking.points} does."
            tiers.append(Tier(rule.points, False, reason, reached=False))
        elif verdict.held:
            tiers.append(Tier(rule.points, True, verdict.reason))
        else:
            blocking, fault = rule, verdict.fault
            tiers.append(_failed(rule, verdict))
    score = max(tier.points for tier in tiers if tier.passed)
    if blocking is None:
        return Judgement(score, "Every tier holds. Well done.", tuple(tiers), None)
    return Judgement(score, f"The line for {blocking.points} says what to work on next.", tuple(tiers), fault)


def _judge_parts(rubric: Rubric, attempt: Attempt) -> Judgement:
    verdicts = [_judge_conditions(rule.conditions, attempt) for rule in rubric.tiers]
    parts = tuple(
        replace(Tier(rule.points, True, verdict.reason) if verdict.held else _failed(rule, verdict), title=rule.title)
        for rule, verdict in zip(rubric.tiers, verdicts, strict=True)
    )
    score, done = sum(part.points for part in parts if part.passed), sum(part.passed for part in parts)
    if all(verdict.fault == NOT_STARTED for verdict in verdicts):
        return Judgement(0, NOTHING_YET, parts, NOT_STARTED)
    summary = f"The mark is the sum of the parts that hold: here {done} of {len(parts)}. You can do them in any order."
    fault = next((verdict.fault for verdict in verdicts if verdict.fault not in (None, NOT_STARTED)), None)
    return Judgement(score, "Every part holds. Well done." if done == len(parts) else summary, parts, fault)


def judge_step(task: Task, step: str, rubric: Rubric, attempt: Attempt) -> Verdict:
    """Hold each of a step's measures to what the lowest tier that names it needs. A yes or no must be yes."""
    conditions: list[Condition] = []
    for name in task.steps[step]:
        by_tier = ([found for found in rule.conditions if found.measure.name == name] for rule in rubric.tiers)
        measure = task.measures[name]
        conditions += next(filter(None, by_tier), [Condition(measure)] if measure.unit == "yes or no" else [])
    return _judge_conditions(conditions, attempt)


def failing_cases(rubric: Rubric, attempt: Attempt) -> list[int]:
    """The places of the test cases that miss a condition of the lowest tier that any of them misses."""
    try:
        cases = attempt.cases()
    except AnswerError:
        return []
    for rule in rubric.tiers:
        per_case = [condition for condition in rule.conditions if condition.measure.per_case]
        if failing := [index for index, case in enumerate(cases) if not _passes(case, per_case)]:
            return failing
    return []


def _below_the_first_tier(rubric: Rubric, attempt: Attempt, verdict: Verdict) -> Judgement:
    first, *later = rubric.tiers
    tiers = (_failed(first, verdict), *(Tier(rule.points, False, _needs(rule), reached=False) for rule in later))
    if verdict.fault == NOT_STARTED:
        return Judgement(0, NOTHING_YET, tiers, verdict.fault)
    try:
        cases = [case for case in attempt.cases() if case.earns_credit]
    except AnswerError:
        return Judgement(0, "The answer could not be run. The first line says why.", tiers, verdict.fault)
    per_case = [condition for condition in first.conditions if condition.measure.per_case]
    passed = sum(_passes(case, per_case) for case in cases)
    summary = (
        f"Below {first.points}, the mark is the share of the test cases passed, out of {rubric.partial_credit}: "
        f"here {passed} of {len(cases)}."
    )
    return Judgement(rubric.partial_credit * passed // len(cases), summary, tiers, verdict.fault)


def _failed(rule: TierRule, verdict: Verdict) -> Tier:
    hint = rule.hint if verdict.too_many_cycles else ""
    return Tier(rule.points, False, verdict.reason, f"{verdict.advice}\n{hint}".strip("\n"))


def _judge_conditions(conditions: Sequence[Condition], attempt: Attempt) -> Verdict:
    """All the reasons if all hold, and otherwise only those of the conditions that fail."""
    per_case = [condition for condition in conditions if condition.measure.per_case]
    verdicts = []
    try:
        if per_case:
            verdicts.append(_judge_cases(per_case, attempt.cases()))
        # The speed of a wrong kernel is of no interest.
        if all(verdict.held for verdict in verdicts):
            for condition in conditions:
                if not condition.measure.per_case:
                    verdicts.append(_judge_reading(condition, attempt))
    except AnswerError as error:
        verdicts.append(Verdict(False, error.headline, error.detail, error.kind))
    failed = [verdict for verdict in verdicts if not verdict.held]
    return Verdict(
        held=not failed,
        reason="\n".join(verdict.reason for verdict in failed or verdicts),
        advice="\n".join(dict.fromkeys(verdict.advice for verdict in failed if verdict.advice)),
        fault=next((verdict.fault for verdict in failed if verdict.fault), None),
        too_many_cycles=any(verdict.too_many_cycles for verdict in failed),
    )


def _judge_reading(condition: Condition, attempt: Attempt) -> Verdict:
    reading = attempt.read(condition.measure.name)
    held = condition.holds(reading.value)
    slow = not held and condition.measure.unit == "cycles"
    return Verdict(held, _statement(condition, reading.value), reading.advice, too_many_cycles=slow)


def _judge_cases(conditions: Sequence[Condition], cases: Sequence[CaseResult]) -> Verdict:
    failing = [case for case in cases if not _passes(case, conditions)]
    if not failing:
        lines = [f"All {len(cases)} test cases pass."]
        for condition in conditions:
            worst = max if condition.comparison in ("at_most", "under") else min
            lines.append(_statement(condition, worst(case.readings[condition.measure.name].value for case in cases)))
        return Verdict(True, "\n".join(lines))

    case = failing[0]
    count = f"{len(cases) - len(failing)} of {len(cases)} test cases pass. The first to fail is {case.title}."
    if case.fault:
        return Verdict(False, f"{count}\n{case.fault.headline}", case.fault.detail, case.fault.kind)
    readings = [(condition, case.readings[condition.measure.name]) for condition in conditions]
    missed = [(condition, reading) for condition, reading in readings if not condition.holds(reading.value)]
    return Verdict(
        False,
        "\n".join([count, *(_statement(condition, reading.value) for condition, reading in missed)]),
        "\n".join(dict.fromkeys(reading.advice for _, reading in missed)),
    )


def _passes(case: CaseResult, conditions: Sequence[Condition]) -> bool:
    return case.fault is None and all(
        condition.holds(case.readings[condition.measure.name].value) for condition in conditions
    )


def _statement(condition: Condition, value: float) -> str:
    """The measured value and what was needed, as a sentence."""
    measure = condition.measure
    if measure.unit == "yes or no":
        return _capitalised(f"{measure.sentence if value else measure.denial}.")
    clause = measure.denial if value < 0 and measure.denial else measure.sentence
    amount = _amount(measure, abs(value))
    if value != condition.limit and amount == _amount(measure, condition.limit):
        amount = _amount(measure, abs(value), digits=8)  # or a near miss would read as if it met the limit
    return _capitalised(f"{clause.format(amount)}; {_limit(condition)} needed.")


def _needs(rule: TierRule) -> str:
    clauses = [condition.measure.sentence.format(_limit(condition)) for condition in rule.conditions]
    return f"Needs that {'; '.join(clauses)}."


def _limit(condition: Condition) -> str:
    text = f"{condition.comparison.replace('_', ' ')} {_amount(condition.measure, condition.limit, digits=6)}"
    return text if condition.multiple is None else f"{text} ({condition.multiple:g} x the best reference answer)"


def _amount(measure: Measure, value: float, digits: int = 3) -> str:
    if measure.unit == "cycles":
        return f"{value:,.0f} cycles"
    scaled = value * 100 if measure.unit == "fraction" else value
    number = f"{scaled:,.0f}" if 10**digits <= round(min(scaled, 1e12)) < 1e12 else f"{scaled:.{digits}g}"
    return number + {"fraction": "%", "ms": " ms"}.get(measure.unit, "")


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]
