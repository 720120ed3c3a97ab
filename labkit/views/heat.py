"""The profile: a kernel's source, with each line heated by its share of the cycles."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from labkit.errors import Location
from labkit.launch import Launch, duration
from labkit.views import page
from labkit.views.page import View, ViewError, escaped

QUESTION = "Which lines take the cycles?"
NOTE = (
    "Cycles are simulated, and summed over all cores. Units overlap, so the lines can add up to more than the launch."
)
_COLUMNS = ("line", "source", "runs", "share of work", "cycles, by unit", "mostly")


@dataclass
class _Cost:
    """One line's part in all the launches."""

    runs: int = 0
    units: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    waiting: float = 0.0

    @property
    def work(self) -> float:
        return sum(self.units.values())

    @property
    def parts(self) -> dict[str, float]:
        return {name: cycles for name, cycles in {**self.units, "waiting": self.waiting}.items() if cycles}

    @property
    def mostly(self) -> str:
        return max(self.parts, key=self.parts.__getitem__, default="")


def profile(launch: Any) -> View:
    """Where a launch spent its cycles, line by line. It also takes an operator's run, and adds up its launches."""
    launches = launches_of(launch)
    if not launches:
        return page.framed(QUESTION, "No kernel was launched.", "", [])
    costs = _costs(launches)
    work = sum(cost.work for cost in costs.values())
    longest = max((cost.work + cost.waiting for cost in costs.values()), default=0)

    rows, lines = [], [f"{'line':>5} {'runs':>12} {'share':>6} {'work':>14} {'waiting':>14}  {'mostly':<8} source"]
    several_functions = len({(place.source, place.function) for place in costs}) > 1
    function = None
    for place, cost in costs.items():
        if several_functions and function != (function := f"{place.function} ({place.source})"):
            rows.append(f'<tr style="background:none">{_cell(f"<b>{escaped(function)}</b>", span=len(_COLUMNS))}</tr>')
            lines.append(function)
        share = cost.work / work if work else 0.0
        rows.append(_row(place, cost, share, longest))
        figures = f"{cost.runs:>12,} {_percent(share):>6} {cost.work:>14,.0f} {cost.waiting:>14,.0f}"
        lines.append(f"{place.line:>5} {figures if cost.runs else ' ' * len(figures)}  {cost.mostly:<8} {place.text}")

    heading = "".join(_cell(name, f"border-bottom:{page.RULE};opacity:.8") for name in _COLUMNS)
    units = dict.fromkeys(name for cost in costs.values() for name in cost.units)
    body = (
        '<table style="border-collapse:collapse;width:100%;table-layout:auto;margin:0;font-size:13px;color:inherit">'
        f'<tr style="background:none">{heading}</tr>{"".join(rows)}</table>{page.unit_legend([*units, "waiting"])}'
    )
    return page.framed(QUESTION, _summary(launches), body, lines, NOTE)


def launches_of(thing: Any) -> Sequence[Launch]:
    """The launches in a `Launch`, a tuple of them, or anything that has such a tuple as ``.launches``."""
    launches = (thing,) if isinstance(thing, Launch) else getattr(thing, "launches", thing)
    if not isinstance(launches, tuple | list) or not all(isinstance(each, Launch) for each in launches):
        raise ViewError(
            f"This view needs what a launch returns, but it was given a {type(thing).__name__}. "
            "Keep that, as in launch = kernel[bang.UNION4, 16](...), and pass it in."
        )
    return launches


def _costs(launches: Sequence[Launch]) -> dict[Location, _Cost]:
    costs: dict[Location, _Cost] = defaultdict(_Cost)
    for launch in launches:
        for place in launch.source:
            costs.setdefault(place, _Cost())
        for line in launch.lines:
            cost = costs[line.location]
            cost.runs += line.executions
            cost.waiting += line.waiting
            for name, cycles in line.units.items():
                cost.units[name] += cycles
    return costs


def _summary(launches: Sequence[Launch]) -> str:
    counts = Counter(f"{launch.kernel}[{launch.configuration}]" for launch in launches)
    names = ", ".join(name if count == 1 else f"{count:,} launches of {name}" for name, count in counts.items())
    cycles = sum(launch.cycles for launch in launches)
    seconds = sum(launch.seconds for launch in launches)
    return f"{names} on {launches[0].device.name}: {duration(seconds)} simulated ({cycles:,} cycles)."


def _row(place: Location, cost: _Cost, share: float, longest: float) -> str:
    blocks, start = "", 0.0
    for name, cycles in cost.parts.items():
        if cycles / longest >= 0.001:
            tip = f"{name}: {cycles:,.0f} cycles"
            blocks += page.block(start, cycles / longest, page.unit(name).paint, title=tip, data_unit=name)
        start += cycles / longest
    heat = f"background:rgba(213,94,0,{0.55 * share:.3f})"
    figure = "text-align:right;font-variant-numeric:tabular-nums;"
    cells = (
        _cell(str(place.line), f"{figure}opacity:.7"),
        _cell(escaped(place.text), f"{page.MONOSPACE}white-space:pre-wrap;overflow-wrap:anywhere;width:60%;{heat}"),
        _cell(f"{cost.runs:,}" if cost.runs else "", f"{figure}opacity:.8"),
        _cell(escaped(_percent(share)), figure + ("font-weight:700" if share >= 0.1 else "")),
        _cell(page.lane(blocks, 14, "none"), "width:20%;min-width:100px"),
        _cell(cost.mostly if blocks else ""),
    )
    return f'<tr data-line="{place.line}" style="background:none">{"".join(cells)}</tr>'


def _cell(content: str, style: str = "", span: int = 1) -> str:
    plain = "padding:1px 6px;text-align:left;vertical-align:middle;white-space:nowrap;max-width:none;border:0"
    return f'<td colspan="{span}" style="{plain};{style}">{content}</td>'


def _percent(share: float) -> str:
    return "" if not share else "<1%" if share < 0.005 else f"{share:.0%}"
