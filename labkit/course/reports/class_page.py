"""How the class is doing, fit to be shown to the class: it names nobody."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labkit.course.course import REPORTS, Course
from labkit.course.records import digest, signature
from labkit.course.reports.aliases import alias
from labkit.course.reports.pages import render
from labkit.course.reports.status import LabStatus, lab_status
from labkit.course.settings import SETTINGS_FILE, read_seed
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
class _Panel:
    name: str
    terms: str
    marked: int
    held: int
    median: float
    spread: list[Bar]
    faults: list[Bar]
    parts: list[Bar]
    """How many have each part, in a lab of parts."""
    leaders: list[tuple[int, str, Report, float]]


def class_page(course_dir: str | Path, assignment: str | None = None, *, projector: bool = True) -> str:
    """A whole page. For a projector, the type is large, the leaderboard is short, and the busiest lab comes first."""
    course = Course(course_dir)
    labs = course.labs(assignment)
    if projector:
        labs.sort(key=lambda lab: max((stamp[1:] for stamp in _stamps(course, lab.name)), default=[]), reverse=True)
    return page_of(course, [lab_status(course, lab) for lab in labs], projector=projector)


def page_of(course: Course, labs: Sequence[LabStatus], *, projector: bool) -> str:
    panels = [_panel(course, each, LEADERS_ON_A_PROJECTOR if projector else None) for each in labs]
    shown = [each for each in panels if each.marked] or panels[:1]
    return render("class", labs=shown, students=len(labs[0].standings) if labs else 0, projector=projector)


def revision(course_dir: str | Path) -> str:
    """Changes whenever a mark does. It opens no notebook and no database, so it can be polled."""
    course = Course(course_dir)
    files = ("gradebook.db", SETTINGS_FILE, f"{REPORTS}/class.html")
    return digest(*(signature(course.root / name) for name in files), _stamps(course, "*"))[:16]


def _stamps(course: Course, assignment: str) -> list[list[int]]:
    return [signature(path) for path in course.files_in("autograded", assignment)]


def _panel(course: Course, status: LabStatus, most_leaders: int | None) -> _Panel:
    lab, everyone = status.lab, status.standings
    marks = {student: 100 * each.mark / lab.points for student, each in everyone.items() if each.mark is not None}
    reports = {name: each.given.report for name in marks if (each := everyone[name]).given and each.is_marked}
    faults = Counter(filter(None, map(_fault, reports.values())))
    terms = {f"Rubric {each.rubric}; edition {each.edition}; simulated {each.device}." for each in reports.values()}
    parts: Counter[str] = Counter()
    for report in reports.values():
        parts.update({tier.title: int(tier.passed) for tier in report.tiers if tier.title})
    steps = PART_STEPS if parts else sorted({tier.points for each in reports.values() for tier in each.tiers})
    return _Panel(
        name=lab.name,
        terms=" ".join(sorted(terms)),
        marked=len(marks),
        held=sum(bool(each.holds) for each in everyone.values()),
        median=statistics.median(marks.values() or [0]),
        spread=_spread(list(marks.values()), steps, ranges=bool(parts)),
        faults=[Bar(*pair) for pair in faults.most_common(MOST_FAULTS)],
        parts=[Bar(*pair) for pair in parts.items()],
        leaders=_leaders(read_seed(course.root), reports, marks)[:most_leaders],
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


def _competes(report: Report, mark: float) -> bool:
    """The time of a lab of parts is that of all its kernels, so only whole answers can be compared."""
    first = report.tiers[0]
    is_right = min(report.score, mark) >= 100 if first.title else first.passed and mark >= first.points
    return is_right and report.kernel_ms is not None


def _leaders(seed: str, reports: dict[str, Report], marks: dict[str, float]) -> list[tuple[int, str, Report, float]]:
    """The mark comes first, or giving up accuracy would be the way to the top. Equals share a place."""
    ranks = {
        student: (-marks[student], report.latency_ms or float("inf"), report.kernel_ms or float("inf"))
        for student, report in reports.items()
        if _competes(report, marks[student])
    }
    places: dict[tuple[float, ...], int] = {}
    ordered = sorted(ranks, key=lambda student: (ranks[student], alias(seed, student)))
    return [
        (places.setdefault(ranks[student], place), alias(seed, student), reports[student], marks[student])
        for place, student in enumerate(ordered, 1)
    ]
