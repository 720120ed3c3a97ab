"""How the class is doing, fit to be shown to the class: it names nobody."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labkit.course.course import Course, Lab
from labkit.course.grading.results import problem_of, report_of, results
from labkit.course.intake.roster import class_list
from labkit.course.records import digest, signature
from labkit.course.reports.aliases import alias
from labkit.course.reports.pages import render
from labkit.course.settings import read_seed
from labkit.marking import Report

LEADERS_ON_A_PROJECTOR = 12
MOST_FAULTS = 6
PART_STEPS = range(20, 101, 20)
"""Parts add up in any order, so their marks are shown in even ranges."""

_FAULTS = {
    "not-started": "a part is not written yet",
    "compile": "does not compile",
    "out-of-bounds": "reaches out of bounds",
    "uninitialised": "unwritten memory",
    "race": "a race",
    "alignment": "a misaligned size or address",
    "capacity": "too much on-chip memory",
    "address-space": "the wrong kind of memory",
    "barrier": "a barrier that some never reach",
    "arithmetic": "an arithmetic fault",
    "launch": "a launch that cannot run",
    "step-limit": "never ends",
    "launcher": "the launcher",
    "operator": "OPERATOR",
    "quantisation": "QUANTISATION",
    "graph": "GRAPH_EDIT",
    "session": "SESSION",
}


@dataclass(frozen=True)
class Bar:
    label: str
    count: int


@dataclass(frozen=True)
class _Standing:
    name: str
    terms: str
    marked: int
    median: float
    spread: list[Bar]
    faults: list[Bar]
    parts: list[Bar]
    """How many have each part, in a lab of parts."""
    leaders: list[tuple[int, str, Report]]


def class_page(course_dir: str | Path, assignment: str | None = None, *, projector: bool = True) -> str:
    """A whole page. For a projector, the type is large, the leaderboard is short, and the busiest lab comes first."""
    course = Course(course_dir)
    labs = course.labs(assignment)
    if projector:
        labs.sort(key=lambda lab: max((stamp[1:] for stamp in _stamps(course, lab.name)), default=[]), reverse=True)
    standings = [_standing(course, lab, LEADERS_ON_A_PROJECTOR if projector else None) for lab in labs]
    shown = [each for each in standings if each.marked] or standings[:1]
    return render("class", labs=shown, students=len(class_list(course)), projector=projector)


def revision(course_dir: str | Path) -> str:
    """Changes whenever a mark does. It opens no notebook and no database, so it can be polled."""
    course = Course(course_dir)
    return digest(signature(course.root / "gradebook.db"), _stamps(course, "*"))[:16]


def _stamps(course: Course, assignment: str) -> list[list[int]]:
    return [signature(path) for path in course.files_in("autograded", assignment)]


def _standing(course: Course, lab: Lab, most_leaders: int | None) -> _Standing:
    marks, reports = [], {}
    for student, result in results(course, lab.name).items():
        current = not problem_of(course, lab, student)
        if result.mark is not None and (current or result.by_hand):
            marks.append(100 * result.mark / lab.points)
        if current and (report := report_of(course, lab, student)):
            reports[student] = report
    faults = Counter(filter(None, map(_fault, reports.values())))
    terms = {f"Rubric {each.rubric}; edition {each.edition}; simulated {each.device}." for each in reports.values()}
    parts: Counter[str] = Counter()
    for report in reports.values():
        parts.update({tier.title: int(tier.passed) for tier in report.tiers if tier.title})
    steps = PART_STEPS if parts else sorted({tier.points for each in reports.values() for tier in each.tiers})
    return _Standing(
        name=lab.name,
        terms=" ".join(sorted(terms)),
        marked=len(marks),
        median=statistics.median(marks or [0]),
        spread=_spread(marks, steps, ranges=bool(parts)),
        faults=[Bar(*pair) for pair in faults.most_common(MOST_FAULTS)],
        parts=[Bar(*pair) for pair in parts.items()],
        leaders=_leaders(read_seed(course.root), reports)[:most_leaders],
    )


def _spread(marks: Sequence[float], tiers: Sequence[int], *, ranges: bool) -> list[Bar]:
    """A bar for each tier, best first. A mark set by hand counts with the tier below it."""
    lowest = min(tiers, default=100)
    bars = [
        Bar(
            f"{tier} to {above - 1}" if ranges and tier < 100 else str(tier),
            sum(tier <= mark < above for mark in marks),
        )
        for tier, above in zip(tiers, [*tiers[1:], float("inf")], strict=False)
    ]
    below = [Bar(f"under {lowest}", sum(0 < mark < lowest for mark in marks)), Bar("0", marks.count(0))]
    return [*reversed(bars), *below]


def _fault(report: Report) -> str:
    if report.fault:
        return _FAULTS.get(report.fault, report.fault)
    if report.tiers[0].passed or report.tiers[0].title:
        return ""
    return "wrong results" if "first to fail" in report.tiers[0].reason else "too slow for the first tier"


def _competes(report: Report) -> bool:
    """The time of a lab of parts is that of all its kernels, so only whole answers can be compared."""
    return report.kernel_ms is not None and (report.score == 100 if report.tiers[0].title else report.tiers[0].passed)


def _leaders(seed: str, reports: dict[str, Report]) -> list[tuple[int, str, Report]]:
    """The mark comes first, or giving up accuracy would be the way to the top. Equals share a place."""

    def rank(report: Report) -> tuple[float, ...]:
        return -report.score, report.latency_ms or float("inf"), report.kernel_ms or float("inf")

    right = [(alias(seed, student), report) for student, report in reports.items() if _competes(report)]
    places: dict[tuple[float, ...], int] = {}
    ordered = sorted(right, key=lambda pair: (rank(pair[1]), pair[0]))
    return [(places.setdefault(rank(report), place), name, report) for place, (name, report) in enumerate(ordered, 1)]
