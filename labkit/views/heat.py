"""The profile: a kernel's source, with each line heated by its share of the cycles."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from labkit.errors import Location
from labkit.runtime.launch import Launch
from labkit.simt.record import GpuLaunch
from labkit.views import parts
from labkit.views.findings import findings, lane_use, sentences
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import WIDTH
from labkit.views.page import percent
from labkit.views.parts import CODE_PITCH, UNITS
from labkit.views.records import described, longest

MOST_LINES = 36
"""A longer source is folded down to its hottest lines, each with the line before."""
_CODE_WIDTH, _RUNS, _SHARE, _BAR, _BAR_WIDTH, _LAST = 616, 712, 764, 774, 114, 896


@dataclass
class Cost:
    """One line's part in all the launches."""

    runs: int = 0
    units: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    waiting: float = 0.0
    counters: Counter[str] = field(default_factory=Counter)

    @property
    def work(self) -> float:
        return sum(self.units.values())

    @property
    def parts(self) -> dict[str, float]:
        return {name: cycles for name, cycles in {**self.units, "waiting": self.waiting}.items() if cycles}

    @property
    def remark(self) -> str:
        """On the GPU, its active lanes; on the MLU, where its cycles mostly go."""
        if "warp_instructions" in self.counters:
            return f"{32 * lane_use(self.counters):.3g}"
        return max(self.parts, key=self.parts.__getitem__, default="")


def costs_of(launches: Sequence[Launch]) -> dict[Location, Cost]:
    costs: dict[Location, Cost] = defaultdict(Cost)
    for launch in launches:
        for place in launch.source:
            if place.text.strip():
                costs.setdefault(place, Cost())
        for line in launch.lines:
            cost = costs[line.location]
            cost.runs += line.executions
            cost.counters.update(line.counters)
            # A warp's waiting is hidden by other warps, so it is no cost of the line. The picture of stalls has it.
            cost.waiting += 0 if isinstance(launch, GpuLaunch) else line.waiting
            for name, cycles in line.units.items():
                cost.units[name] += cycles
    return costs


def heated(drawing: Drawing, x: float, top: float, width: float, place: Location, share: float, most: int = 2) -> float:
    """One line of source on its heat. Gives its height."""
    rows = parts.code_rows(place, width, most)
    if share >= 0.01:
        heat = 0.08 + 0.52 * share
        drawing.box(x, top, width, len(rows) * CODE_PITCH, "red", opacity=heat, line=place.line, share=f"{share:.4f}")
    parts.code(drawing, x, top, width, place, rows)
    return len(rows) * CODE_PITCH


def profile(launches: Sequence[Launch], under_headline: bool = False) -> Picture:
    costs, on_gpu = costs_of(launches), isinstance(launches[0], GpuLaunch)
    work = sum(cost.work for cost in costs.values()) or 1
    widest = max((cost.work + cost.waiting for cost in costs.values()), default=0)
    advice, shown = sentences(findings(longest(launches))), _shown(costs)
    if len({launch.kernel for launch in launches}) > 1:
        advice = [f"{longest(launches).kernel}: {sentence}" for sentence in advice]

    drawing, top = Drawing(), 2.0
    for sentence in advice:
        below = drawing.paragraph(14, top, sentence, WIDTH - 14, 16, role="advice")
        drawing.box(0, top + 1, 5, below - top - 2, "sky")
        top = below + 4
    last = "lanes" if on_gpu else "mostly"
    for x, name in ((42, "source"), (_BAR, "cycles, by unit"), (_LAST, last)):
        drawing.text(x, top + 13, name, 14, "soft")
    for x, name in ((32, "line"), (_RUNS, "runs"), (_SHARE, "share")):
        drawing.text(x, top + 13, name, 14, "soft", "end")
    drawing.line([(0, top + 24), (WIDTH, top + 24)])
    top += 27

    lines = [f"{'line':>5} {'runs':>12} {'share':>6} {'work':>14} {'waiting':>14}  {last:<8} source"]
    several, function, folded = len({(place.source, place.function) for place in shown}) > 1, "", False
    for place, cost in costs.items():
        if place not in shown:
            folded = True
            continue
        if several and function != (function := f"{place.function} ({place.source})"):
            drawing.text(0, top + 15, function, 15, bold=True)
            lines.append(function)
            top += 27
        elif folded:
            drawing.line([(0, top + 4), (_CODE_WIDTH, top + 4)], dashed=True)
            top += 8
        folded, share = False, percent(cost.work / work) if cost.work else ""
        _figures(drawing, top, cost, share, widest)
        top += heated(drawing, 0, top, _CODE_WIDTH, place, cost.work / work)
        figures = f"{cost.runs:>12,} {share:>6} {cost.work:>14,.0f} {cost.waiting:>14,.0f}"
        lines.append(f"{place.line:>5} {figures if cost.runs else ' ' * len(figures)}  {cost.remark:<8} {place.text}")
    height = parts.unit_legend(drawing, top + 8, [name for cost in costs.values() for name in cost.parts])

    note = f"The deeper the red, the larger the line's share of the work of all {'SMs' if on_gpu else 'cores'}."
    note += (
        " Lanes are those active, out of 32." if on_gpu else " Units overlap, so lines add up to more than the launch."
    )
    if len(shown) < len(costs):
        note += f" {len(costs) - len(shown):,} cooler lines are folded away."
    question = "Which lines take the cycles?"
    summary = "" if under_headline else described(launches)
    return Picture("Profile", question, summary, height, [drawing], lines=[*lines, *advice], note=note)


def _shown(costs: dict[Location, Cost]) -> set[Location]:
    places = list(costs)
    if len(places) <= MOST_LINES:
        return set(places)
    shown: set[Location] = set()
    weights = [cost.work + cost.waiting for cost in costs.values()]
    for index in sorted(range(len(places)), key=lambda index: -weights[index]):
        if len(shown) > MOST_LINES - 12 or weights[index] <= 0.02 * max(weights):
            break
        shown.update(each for each in places[max(index - 1, 0) : index + 1] if each.function == places[index].function)
    return shown


def _figures(drawing: Drawing, top: float, cost: Cost, share: str, widest: float) -> None:
    if not cost.runs:
        return
    y, x = top + CODE_PITCH / 2, float(_BAR)
    drawing.text(_RUNS, y, f"{cost.runs:,}", 15, "soft", "end")
    drawing.text(_SHARE, y, share, 15, anchor="end", bold=len(share) > 2 and share != "<1%")
    for name, cycles in cost.parts.items():
        if (width := _BAR_WIDTH * cycles / widest) >= 0.3:
            tip = f"{name}: {cycles:,.0f} cycles"
            drawing.box(x, top + 3, max(width, 1), CODE_PITCH - 6, UNITS[name].fill, tip=tip, unit=name)
        x += width
    if x > _BAR + 1 or cost.remark[:1].isdigit():
        drawing.text(_LAST, y, cost.remark, 15)
