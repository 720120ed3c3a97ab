"""Rubrics: reading and checking the TOML files that say what each mark needs."""

from __future__ import annotations

import difflib
import hashlib
import json
import math
import operator
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.paths import course_files
from labkit.runtime import devices
from labkit.tasks.common.task import Measure, Task
from labkit.text import read_text

RUBRIC_VERSION = 1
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
"""At most this multiple of the rubric's ``reference_cycles``."""

_SETTINGS = ("version", "assignment", "device", "step_limit", "partial_credit", "reference_cycles", "tiers", "parts")


class RubricError(LabkitError):
    """A rubric is missing or cannot be understood."""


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


def standard_rubrics(task: Task) -> dict[str, Path]:
    """The files of the rubrics that come with a lab, by name, with the default first."""
    folder = course_files("grading") / "rubrics" / task.name
    files = sorted(folder.glob("*.toml"), key=lambda file: (file.stem != DEFAULT_RUBRIC, file.stem))
    if not files:
        raise RubricError(f"There are no rubrics in {folder}. The installation is incomplete: install labkit again.")
    return {file.stem: file for file in files}


def load_rubric(task: Task, choice: str | Path | Rubric) -> Rubric:
    """A rubric that comes with the lab, by name, or any other, by path.

    For a lab that the textbook has no rubric for, the default stands for the lab's own. The report names that one.
    """
    if isinstance(choice, Rubric):
        return choice
    standard = standard_rubrics(task)
    if choice == DEFAULT_RUBRIC and choice not in standard:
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
    rubric = parse_rubric(task, name, read_text(path, LARGEST_RUBRIC_BYTES), str(path))
    if name != path.stem and path.stem in standard and load_rubric(task, path.stem).digest == rubric.digest:
        return replace(rubric, name=path.stem)  # a course's unchanged copy
    return rubric


def parse_rubric(task: Task, name: str, text: str, origin: str = "") -> Rubric:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        return _rubric(task, name, text)
    except (ValueError, RubricError) as error:  # TOMLDecodeError is a ValueError
        raise RubricError(f"The rubric {origin or name} cannot be used: {error}") from None
    except RecursionError:
        raise RubricError(f"The rubric {origin or name} cannot be used: its brackets are nested too deeply.") from None


def _rubric(task: Task, name: str, text: str) -> Rubric:
    table = tomllib.loads(text)
    version = _whole_number(table, "version", 1, 10**9)
    if version > RUBRIC_VERSION:
        raise RubricError(f"it has version {version}, and this labkit reads up to {RUBRIC_VERSION}. Upgrade labkit.")
    _refuse_unknown(table, _SETTINGS, "setting")
    if _text(table, "assignment") != task.name:
        raise RubricError(f"it is for the assignment {table['assignment']!r}, not for {task.name}.")
    try:
        with devices.device(_text(table, "device")) as device:
            device_name = device.name
    except LabkitError as error:
        raise RubricError(str(error)) from None
    reference = _whole_number(table, "reference_cycles", 1, 10**15) if "reference_cycles" in table else None
    has_parts = not any(measure.per_case for measure in task.measures.values())
    tiers = _parts(task, table, reference) if has_parts else _tiers(task, table, reference)
    return Rubric(
        name=name,
        device=device_name,
        step_limit=_whole_number(table, "step_limit", 1, devices.DEFAULT_STEP_LIMIT),
        partial_credit=0 if has_parts else _whole_number(table, "partial_credit", 0, tiers[0].points),
        tiers=tuple(tiers),
        digest=hashlib.sha256(json.dumps(table, sort_keys=True).encode()).hexdigest(),
        text=text,
    )


def _tiers(task: Task, table: Mapping[str, Any], reference: int | None) -> list[TierRule]:
    if "parts" in table:
        raise RubricError(f"{task.name} is marked in tiers, not in parts. Start one with a line such as [tiers.60].")
    if not isinstance(table.get("tiers"), dict) or not table["tiers"]:
        raise RubricError("it has no tiers. Start one with a line such as [tiers.60].")
    tiers = sorted(
        (_tier(task, points, body, reference) for points, body in table["tiers"].items()), key=lambda tier: tier.points
    )
    if not any(condition.measure.per_case for condition in tiers[0].conditions):
        per_case = ", ".join(measure.name for measure in task.measures.values() if measure.per_case)
        raise RubricError(f"the first tier must say when a case passes, with at least one of {per_case}.")
    return tiers


def _parts(task: Task, table: Mapping[str, Any], reference: int | None) -> list[TierRule]:
    if "tiers" in table or "partial_credit" in table or not isinstance(table.get("parts"), dict):
        raise RubricError(
            f"{task.name} is marked in parts, with no tiers and no partial_credit. Start one with [parts.NAME]."
        )
    parts = []
    for name, body in table["parts"].items():
        try:
            if not isinstance(body, dict) or "points" not in body:
                raise RubricError("there are no points. Give them as in points = 20.")
            title = _text(body, "title") if "title" in body else ""
            rule = _rule(task, _whole_number(body, "points", 1, FULL_MARKS), body, reference, ("points", "title"))
            parts.append(replace(rule, title=title or name or "A part"))
        except RubricError as error:
            raise RubricError(f"in [parts.{name}], {error}") from None
    if (total := sum(part.points for part in parts)) != FULL_MARKS:
        raise RubricError(f"the points of its parts add up to {total}, and not to {FULL_MARKS}.")
    return parts


def _tier(task: Task, points: str, body: Any, reference: int | None) -> TierRule:
    if points not in map(str, range(1, FULL_MARKS + 1)) or not isinstance(body, dict):
        raise RubricError(f"tiers.{points} is not a tier. Head one with its points, from 1 to 100, as in [tiers.60].")
    try:
        return _rule(task, int(points), body, reference)
    except RubricError as error:
        raise RubricError(f"in [tiers.{points}], {error}") from None


def _rule(
    task: Task, points: int, body: Mapping[str, Any], reference: int | None, settings: Iterable[str] = ()
) -> TierRule:
    _refuse_unknown(body, [*task.measures, "hint", *settings], "measure")
    conditions = tuple(
        condition
        for name, needs in body.items()
        if name in task.measures
        for condition in _conditions(task.measures[name], needs, reference)
    )
    if not conditions:
        raise RubricError("there is no condition, so the points would be free.")
    return TierRule(points, conditions, _text(body, "hint") if "hint" in body else "")


def _conditions(measure: Measure, needs: Any, reference: int | None) -> Iterable[Condition]:
    if measure.unit == "yes or no":
        if needs is not True:
            raise RubricError(f"write {measure.name} = true, or leave the line out.")
        yield Condition(measure)
        return
    if not isinstance(needs, dict) or not needs:
        raise RubricError(f"{measure.name} needs a comparison, as in {measure.name}.at_most = 1.")
    _refuse_unknown(needs, [*COMPARISONS, *[TIMES_REFERENCE] * (measure.unit == "cycles")], "comparison")
    for comparison, limit in needs.items():
        line = f"{measure.name}.{comparison} is {limit!r}"
        if type(limit) not in (int, float) or not -1e15 < limit < 1e15:
            raise RubricError(f"{line}, but it must be a finite number, with no quotes and no unit.")
        if measure.unit == "fraction" and not 0 <= limit <= 1:
            raise RubricError(f"{line}, but it is a fraction of 1: write 0.05 for 5%.")
        if comparison != TIMES_REFERENCE:
            yield Condition(measure, comparison, limit)
        elif reference is None:
            raise RubricError(f"{line}, but reference_cycles is not set at the top of the file.")
        else:
            yield Condition(measure, "at_most", math.floor(limit * reference), multiple=limit)


def _refuse_unknown(given: Iterable[str], known: Iterable[str], what: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            help_ = f"Did you mean {close[0]}?" if close else f"The choices are {', '.join(known)}."
            raise RubricError(f"there is no {what} {name!r}. {help_}")


def _whole_number(table: Mapping[str, Any], key: str, lowest: int, highest: int) -> int:
    if key not in table:
        raise RubricError(f"{key} is missing. It belongs above the first tier.")
    value = table[key]
    if type(value) not in (int, float) or not lowest <= value <= highest or value != int(value):
        wanted = f"a whole number from {lowest:,} to {highest:,}, with no quotes"
        raise RubricError(f"{key} is {value!r}, but it must be {wanted}.")
    return int(value)


def _text(table: Mapping[str, Any], key: str) -> str:
    if not isinstance(table.get(key), str):
        raise RubricError(f"{key} must be given, as text in quotes.")
    return table[key].strip()
