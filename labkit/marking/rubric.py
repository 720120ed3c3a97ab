"""Rubrics: reading and checking the TOML files that say what each mark needs."""

from __future__ import annotations

import hashlib
import json
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, replace
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.marking.exercise import Exercise
from labkit.marking.kernels import KernelExercise
from labkit.marking.lab import Lab
from labkit.marking.measures import Measure
from labkit.marking.reference import reference_cycles
from labkit.runtime import devices
from labkit.settings_file import Format, setting
from labkit.text import read_text

RUBRIC_VERSION = 2
LARGEST_RUBRIC_BYTES = 64 * 1024
FULL_MARKS = 100
DEFAULT_RUBRIC = "textbook"

COMPARISONS: Mapping[str, Callable[[float, float], bool]] = {
    "at_most": operator.le,
    "under": operator.lt,
    "at_least": operator.ge,
    "over": operator.gt,
}
TIMES_REFERENCE = "times_reference"
"""At most this multiple of the best answer's cycles."""


class RubricError(LabkitError):
    """A rubric is missing or cannot be understood."""


_FORMAT = Format(
    RUBRIC_VERSION,
    RubricError,
    not_toml="{cause}",
    no_version="version is missing, or is no whole number. Start the file with: version = {version}",
    newer="it has version {found}, and this labkit reads up to {version}. Upgrade labkit.",
    unknown="there is no {where} {key}.{hint} The choices are {known}.",
    missing="there are no {key}. Give them as in {key} = 20.",
    wrong="{key} is {value}, but it must be {wanted}.",
)


def _whole(default: Any, lowest: int, highest: int) -> Any:
    wanted = f"a whole number from {lowest:,} to {highest:,}, with no quotes"
    return setting(wanted, default, ge=lowest, le=highest, multiple_of=1)


@dataclass(frozen=True, kw_only=True)
class _Settings:
    """The top of a rubric's file."""

    version: float
    assignment: str = ""
    device: str = ""
    step_limit: float = _whole(100_000_000, 1, devices.DEFAULT_STEP_LIMIT)
    partial_credit: float | None = _whole(None, 0, FULL_MARKS)
    reference_cycles: float | None = _whole(None, 1, 10**15)
    """For every measure of cycles, in place of the best answer's."""
    measured: dict[str, int] | None = setting("a table of whole numbers. Delete it, and labkit measures them", None)
    """The best answer's cycles by measure, which labkit adds to the copies that it makes."""
    tiers: dict[str, Any] | None = setting("tables such as [tiers.60]", None)
    parts: dict[str, Any] | None = setting("tables such as [parts.NAME]", None)


@dataclass(frozen=True)
class _Part:
    points: float = _whole(MISSING, 1, FULL_MARKS)
    title: str = ""
    hint: str = ""


@dataclass(frozen=True)
class Condition:
    """One thing that a tier needs. A yes or no must be yes, which is held as "at least 1"."""

    measure: Measure
    comparison: str = "at_least"
    limit: float = 1
    multiple: float | None = None
    """The multiple of the reference answer's cycles that `limit` stands for, if it was given as one."""

    def holds(self, value: float) -> bool:
        return COMPARISONS[self.comparison](value, self.limit)


@dataclass(frozen=True)
class TierRule:
    """What one tier needs, besides all that the tiers below it need."""

    points: int
    conditions: tuple[Condition, ...]
    hint: str
    """Shown when this is the first tier to fail, and its limit on cycles is the cause."""
    title: str = ""
    """Set for a part: it needs nothing of the others, and its points are added to theirs."""


@dataclass(frozen=True)
class Rubric:
    name: str
    device: str
    step_limit: int
    """For one run of the operator."""
    partial_credit: int
    """The most that an answer below the first tier can get, for its share of the cases."""
    tiers: tuple[TierRule, ...]
    """Lowest first; or the parts, in the file's order."""
    digest: str
    """SHA-256 of what the file says, whatever its comments, layout or encoding."""
    text: str = field(default="", compare=False, repr=False)
    """With the reference cycles written in, so that a copy needs no answer and outlasts a change of the best one."""


def standard_rubrics(lab: Lab) -> dict[str, Path]:
    """The files of the rubrics that come with a lab, by name, with the default first."""
    files = sorted(lab.files.rubrics.glob("*.toml"), key=lambda file: (file.stem != DEFAULT_RUBRIC, file.stem))
    if not lab.exercises:
        raise RubricError(f"{lab.name} is not marked. Its checks are in the notebook, one below each exercise.")
    if not files:
        fix = (
            "Write strict.toml there." if lab.files.is_own else "The installation is incomplete: install labkit again."
        )
        raise RubricError(f"There are no rubrics in {lab.files.rubrics}. {fix}")
    return {file.stem: file for file in files}


def load_rubric(lab: Lab, choice: str | Path | Rubric) -> Rubric:
    """A rubric that comes with the lab, by name, or any other, by path.

    For a lab that the textbook has no rubric for, the default stands for the lab's own. The report names that one.
    """
    if isinstance(choice, Rubric):
        return choice
    standard = standard_rubrics(lab)
    if choice in (DEFAULT_RUBRIC, "strict") and choice not in standard:
        choice = next(iter(standard))
    if isinstance(choice, str) and choice in standard:
        name, path = choice, standard[choice]
    else:
        path = Path(choice)
        if not path.exists():
            raise RubricError(
                f"There is no rubric {choice}. Name {' or '.join(standard)}, or give a .toml file's path."
            )
        name = path.name
    rubric = parse_rubric(lab, name, read_text(path, LARGEST_RUBRIC_BYTES), str(path))
    if name != path.stem and path.stem in standard and load_rubric(lab, path.stem).digest == rubric.digest:
        return replace(rubric, name=path.stem)  # a course's unchanged copy
    return rubric


def parse_rubric(lab: Lab, name: str, text: str, origin: str = "") -> Rubric:
    try:
        return _Reader(lab, text).rubric(name)
    except RubricError as error:
        raise RubricError(f"The rubric {origin or name}{_line(text, str(error))} cannot be used: {error}") from None


def _line(text: str, message: str) -> str:
    """The line that a message is about: that of the first name in it, under the heading that it gives."""
    found = re.match(r"(?:in (\[.*?\]), )?(?:there is no \w+ '|write )?([\w.-]+)", message)
    heading, name = found.groups("") if found else ("", "")
    under = max(text.find(heading), 0)
    at = re.compile(rf"(?m)^[^#\n]*?\b{re.escape(name)}\b[\w.]* *[=\]]").search(text, under)
    return f", line {text.count(chr(10), 0, at.end() if at else under) + 1}," if at or heading else ""


class _Reader:
    def __init__(self, lab: Lab, text: str) -> None:
        self.lab, self.text, self.table = lab, text, _FORMAT.loads(text, "")
        self.given = _FORMAT.parse(_Settings, self.table, "setting")
        if self.given.assignment.strip() not in ("", lab.name):
            raise RubricError(f"it is for the assignment {self.given.assignment!r}, not for {lab.name}.")
        try:
            device = lab.table(self.given.device.strip() or lab.device)
        except LabkitError as error:
            raise RubricError(f"device is wrong. {error}") from None
        kernels = [each for each in (*lab.exercises, *lab.model) if isinstance(each, KernelExercise)]
        if any(each.machine != device.machine for each in kernels if each.device is None):
            raise RubricError(f"device is {device.name}, but {lab.name} is a lab for the other machine.")
        self.device, self.step_limit = device.name, int(self.given.step_limit)
        self.measured: dict[str, int] = {}

    def rubric(self, name: str) -> Rubric:
        given = self.given
        if bool(given.tiers) == bool(given.parts):
            raise RubricError("it needs tiers or parts, and not both. Start one with [tiers.60] or [parts.NAME].")
        rules = self._tiers(given.tiers) if given.tiers else self._parts(given.parts or {})
        if given.parts and given.partial_credit is not None:
            raise RubricError("partial_credit is for tiers, and this lab is marked in parts. Delete that line.")
        most = rules[0].points if given.tiers else 0
        if (given.partial_credit or 0) > most:
            raise RubricError(f"partial_credit is {given.partial_credit:g}, but it must be from 0 to {most}.")
        text = self.text
        if self.measured:
            lines = "".join(f"{json.dumps(measure)} = {cycles}\n" for measure, cycles in self.measured.items())
            text = f"{text.rstrip()}\n\n[measured]  # by labkit. Delete this table to measure again.\n{lines}"
        table = self.table | ({"measured": self.measured} if self.measured else {})
        digest = hashlib.sha256(json.dumps(table, sort_keys=True).encode()).hexdigest()
        credit = min(most, FULL_MARKS // 2) if given.partial_credit is None else int(given.partial_credit)
        return Rubric(name, self.device, self.step_limit, credit, tuple(rules), digest, text)

    def _tiers(self, tables: Mapping[str, Any]) -> list[TierRule]:
        for points in tables:
            if points not in map(str, range(1, FULL_MARKS + 1)):
                raise RubricError(f"tiers.{points} is not a tier. Head one with its points, from 1 to 100.")
        lowest = min(tables, key=int)
        tiers = [
            self._rule(f"tiers.{points}", body, points == lowest, points=int(points)) for points, body in tables.items()
        ]
        return sorted(tiers, key=lambda tier: tier.points)

    def _parts(self, tables: Mapping[str, Any]) -> list[TierRule]:
        parts = [self._rule(f"parts.{name}", body, True) for name, body in tables.items()]
        if (total := sum(part.points for part in parts)) != FULL_MARKS:
            raise RubricError(f"the points of its parts add up to {total}, and not to {FULL_MARKS}.")
        return [replace(part, title=part.title or name or "A part") for part, name in zip(parts, tables, strict=True)]

    def _rule(self, heading: str, body: Any, stands_alone: bool, **fixed: int) -> TierRule:
        measures = self.lab.measures
        try:
            _FORMAT.require_known(body, [*measures, "hint", *(() if fixed else ("points", "title"))], "measure")
            part = _FORMAT.parse(_Part, {key: body[key] for key in body if key not in measures} | fixed, "setting")
            conditions = [
                each for key in body if key in measures for each in self._conditions(measures[key], body[key])
            ]
            if not conditions:
                raise RubricError("there is no condition, so the points would be free.")
            unjudged = any(isinstance(each, Exercise) and each.tolerance is None for each in self.lab.exercises)
            if stands_alone and unjudged and not any(each.measure.per_case for each in conditions):
                choices = ", ".join(name for name, measure in measures.items() if measure.per_case)
                raise RubricError(f"a condition must say when a case passes, with at least one of {choices}.")
        except RubricError as error:
            raise RubricError(f"in [{heading}], {error}") from None
        return TierRule(int(part.points), tuple(conditions), part.hint.strip(), part.title.strip())

    def _conditions(self, measure: Measure, needs: Any) -> Iterator[Condition]:
        if measure.unit == "yes or no":
            if needs is not True:
                raise RubricError(f"write {measure.name} = true, or leave the line out.")
            yield Condition(measure)
            return
        if not isinstance(needs, dict) or not needs:
            raise RubricError(f"{measure.name} needs a comparison, as in {measure.name}.at_most = 1.")
        _FORMAT.require_known(needs, [*COMPARISONS, *[TIMES_REFERENCE] * (measure.unit == "cycles")], "comparison")
        for comparison, limit in needs.items():
            line = f"{measure.name}.{comparison} is {limit!r}"
            if type(limit) not in (int, float) or not -1e15 < limit < 1e15:
                raise RubricError(f"{line}, but it must be a finite number, with no quotes and no unit.")
            if measure.unit == "fraction" and not 0 <= limit <= 1:
                raise RubricError(f"{line}, but it is a fraction of 1: write 0.05 for 5%.")
            if comparison == TIMES_REFERENCE:
                yield Condition(measure, "at_most", math.floor(limit * self._reference(measure.name)), limit)
            else:
                yield Condition(measure, comparison, limit)

    def _reference(self, measure: str) -> float:
        known = self.given.reference_cycles or (self.given.measured or self.measured).get(measure)
        if known:
            return known
        if self.given.measured is not None:
            raise RubricError(f"{measure} is not under [measured]. Delete that table, and labkit measures it all anew.")
        self.measured[measure] = reference_cycles(self.lab, measure, self.device, self.step_limit)
        return self.measured[measure]
