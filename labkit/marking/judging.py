"""Holds an attempt's measurements against a rubric, and puts the outcome into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from labkit.marking.attempt import Attempt
from labkit.marking.measures import NOT_STARTED, AnswerError, CaseResult, Measure
from labkit.marking.report import Tier
from labkit.marking.rubric import Condition, Rubric, TierRule
from labkit.marking.verdict import Verdict

NOTHING_YET = "There is nothing to mark yet, which is where everyone starts. The first line says how to begin."


@dataclass(frozen=True)
class Judgement:
    """The verdicts on a whole rubric."""

    score: int
    summary: str
    tiers: tuple[Tier, ...]
    fault: str | None


def judge(rubric: Rubric, attempt: Attempt) -> Judgement:
    """The mark is the highest tier that holds along with all below it, or the sum of the parts that hold."""
    if rubric.tiers[0].title:
        return _judge_parts(rubric, attempt)
    first = _judge_rule(rubric.tiers[0], attempt)
    if not first:
        return _below_the_first_tier(rubric, attempt, first)

    tiers: list[Tier] = []
    blocking: TierRule | None = None
    fault = None
    for rule in rubric.tiers:
        verdict = _judge_rule(rule, attempt)
        if blocking is not None:
            reason = _needs(rule) if verdict.fault else verdict.reason
            if verdict:
                reason += f"\nThis holds already, and counts once {blocking.points} does."
            tiers.append(Tier(rule.points, False, reason, reached=False))
        elif verdict:
            tiers.append(Tier(rule.points, True, verdict.reason))
        else:
            blocking, fault = rule, verdict.fault
            tiers.append(_failed(rule, verdict))
    score = max(tier.points for tier in tiers if tier.passed)
    if blocking is None:
        return Judgement(score, "Every tier holds. Well done.", tuple(tiers), None)
    return Judgement(score, f"The line for {blocking.points} says what to work on next.", tuple(tiers), fault)


def _judge_parts(rubric: Rubric, attempt: Attempt) -> Judgement:
    verdicts = [_judge_rule(rule, attempt) for rule in rubric.tiers]
    parts = tuple(
        replace(Tier(rule.points, True, verdict.reason) if verdict else _failed(rule, verdict), title=rule.title)
        for rule, verdict in zip(rubric.tiers, verdicts, strict=True)
    )
    score, done = sum(part.points for part in parts if part.passed), sum(part.passed for part in parts)
    if all(verdict.fault == NOT_STARTED for verdict in verdicts):
        return Judgement(0, NOTHING_YET, parts, NOT_STARTED)
    summary = f"The mark is the sum of the parts that hold: here {done} of {len(parts)}. You can do them in any order."
    fault = next((verdict.fault for verdict in verdicts if verdict.fault not in (None, NOT_STARTED)), None)
    return Judgement(score, "Every part holds. Well done." if done == len(parts) else summary, parts, fault)


def judge_step(step: str, rubric: Rubric, attempt: Attempt) -> Verdict:
    """Hold each of a step's measures to what the lowest tier that names it needs. A yes or no must be yes."""
    conditions: list[Condition] = []
    for name in attempt.lab.steps[step]:
        by_tier = ([found for found in rule.conditions if found.measure.name == name] for rule in rubric.tiers)
        measure = attempt.lab.measures[name]
        conditions += next(filter(None, by_tier), [Condition(measure)] if measure.unit == "yes or no" else [])
    return _judge_rule(TierRule(0, tuple(conditions), hint=""), attempt)


def judge_kernel(rubric: Rubric, attempt: Attempt) -> Verdict | None:
    """The first tier's test cases and their time, if it has any. This measures only what `judge` begins with."""
    conditions = tuple(condition for condition in rubric.tiers[0].conditions if condition.measure.per_case)
    if not conditions:
        return None
    if not (verdict := _judge_rule(TierRule(0, conditions, hint=""), attempt)):
        return verdict
    words = [verdict.reason.partition("\n")[0].lower()]
    for exercise in attempt.lab.exercises:
        if (runs := attempt.done(exercise, "runs")) and runs.timings:
            words.append(f"It takes {exercise.overall(runs).cycles:,} simulated cycles for {exercise.timed_work}.")
    return Verdict("passed", " ".join(["The kernel:", *words]))


def failing_cases(rubric: Rubric, attempt: Attempt) -> list[int]:
    """The places of the test cases that miss a condition of the lowest tier that any of them misses."""
    cases = attempt.cases()
    for rule in rubric.tiers:
        if failing := [index for index, case in enumerate(cases) if not _passes(case, rule.conditions)]:
            return failing
    return []


def _below_the_first_tier(rubric: Rubric, attempt: Attempt, verdict: Verdict) -> Judgement:
    first, *later = rubric.tiers
    tiers = (_failed(first, verdict), *(Tier(rule.points, False, _needs(rule), reached=False) for rule in later))
    if verdict.fault == NOT_STARTED:
        return Judgement(0, NOTHING_YET, tiers, verdict.fault)
    if not rubric.partial_credit:
        return Judgement(0, f"There are no points below {first.points}. Its line says why.", tiers, verdict.fault)
    try:
        cases = [case for case in attempt.cases(*_names(first.conditions)) if case.earns_credit]
    except AnswerError:
        return Judgement(0, "The answer could not be run. The first line says why.", tiers, verdict.fault)
    passed = sum(_passes(case, first.conditions) for case in cases)
    summary = (
        f"Below {first.points}, the mark is the share of the test cases passed, out of {rubric.partial_credit}: "
        f"here {passed} of {len(cases)}."
    )
    return Judgement(rubric.partial_credit * passed // max(len(cases), 1), summary, tiers, verdict.fault)


def _failed(rule: TierRule, verdict: Verdict) -> Tier:
    return Tier(rule.points, False, verdict.reason, verdict.detail)


def _names(conditions: Sequence[Condition]) -> list[str]:
    return [condition.measure.name for condition in conditions]


def _judge_rule(rule: TierRule, attempt: Attempt) -> Verdict:
    """All the reasons if all its conditions hold, and otherwise only those of the conditions that fail."""
    per_case = [condition for condition in rule.conditions if condition.measure.per_case]
    verdicts, hint = [], ""
    try:
        if per_case:
            verdicts.append(_judge_cases(per_case, attempt.cases(*_names(per_case))))
        # The speed of a wrong kernel is of no interest.
        for condition in (each for each in rule.conditions if each not in per_case) if all(verdicts) else ():
            reading = attempt.read(condition.measure.name)
            status: Any = "passed" if condition.holds(reading.value) else "not yet"
            verdicts.append(Verdict(status, _statement(condition, reading.value), reading.advice))
            hint = rule.hint if not verdicts[-1] and condition.measure.unit == "cycles" else hint
    except AnswerError as error:
        verdicts.append(Verdict.of(error))
    failed = [verdict for verdict in verdicts if not verdict]
    return Verdict(
        "not yet" if failed else "passed",
        "\n".join(verdict.reason for verdict in failed or verdicts),
        "\n".join(filter(None, dict.fromkeys([*(verdict.detail for verdict in failed), hint]))),
        fault=next((verdict.fault for verdict in failed if verdict.fault), None),
    )


def _judge_cases(conditions: Sequence[Condition], cases: Sequence[CaseResult]) -> Verdict:
    failing = [case for case in cases if not _passes(case, conditions)]
    if not failing:
        lines = [f"All {len(cases)} test cases pass."]
        for condition in conditions:
            worst = max if condition.comparison in ("at_most", "under") else min
            lines.append(_statement(condition, worst(case.readings[condition.measure.name].value for case in cases)))
        return Verdict("passed", "\n".join(lines))

    case = failing[0]
    count = f"{len(cases) - len(failing)} of {len(cases)} test cases pass. The first to fail is {case.title}."
    if case.fault:
        return Verdict("not yet", f"{count}\n{case.fault.headline}".strip(), case.fault.detail, fault=case.fault.kind)
    readings = [(condition, case.readings[condition.measure.name]) for condition in conditions]
    missed = [(condition, reading) for condition, reading in readings if not condition.holds(reading.value)]
    return Verdict(
        "not yet",
        "\n".join([count, *(_statement(condition, reading.value) for condition, reading in missed)]),
        "\n".join(dict.fromkeys(reading.advice for _, reading in missed)),
    )


def _passes(case: CaseResult, conditions: Sequence[Condition]) -> bool:
    own = (each for each in conditions if each.measure.per_case and each.measure.name in case.readings)
    return case.fault is None and all(each.holds(case.readings[each.measure.name].value) for each in own)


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
    return f"Needs that {'; '.join(map(_need, rule.conditions))}."


def _need(condition: Condition) -> str:
    measure = condition.measure
    if "{}" in measure.denial and (condition.comparison, condition.limit) == ("at_least", 0):
        return measure.denial.format("no")  # "no slower", in place of "at least 0 ms faster"
    return measure.sentence.format(_limit(condition))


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
