"""Simulated times side by side."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from labkit.launch import duration
from labkit.views import page
from labkit.views.page import View, ViewError

WIDEST_LINEAR_RATIO = 30
"""Past this, the shortest bar would vanish on a linear axis."""


def compare(runs: Mapping[str, Any]) -> View:
    """One bar for each named launch, operator run or model latency, with its speed against the first."""
    if not isinstance(runs, Mapping) or not runs:
        raise ViewError('compare needs a dict of names and launches, as in {"before": first, "after": second}.')
    times = {str(name): _seconds(name, run) for name, run in runs.items()}
    first, shortest, longest = next(iter(times.values())), min(times.values()), max(times.values())
    logarithmic = longest > WIDEST_LINEAR_RATIO * shortest
    if logarithmic:
        low, high = math.floor(math.log10(shortest / 2)), math.ceil(math.log10(longest))
        widths = [(math.log10(seconds) - low) / (high - low) for seconds in times.values()]
        ticks = {(power - low) / (high - low): _decade(power) for power in range(low, high + 1)}
    else:
        widths = [seconds / longest for seconds in times.values()]
        ticks = {0.0: "0", 0.5: duration(longest / 2), 1.0: duration(longest)}

    cells, lines = [], []
    for (name, seconds), width in zip(times.items(), widths, strict=True):
        ratio = _against(first, seconds) if lines else ""
        cells += [page.escaped(name), page.lane(page.block(0, width, page.SKY)), f"<b>{duration(seconds)}</b>", ratio]
        lines.append(f"{name:<{max(map(len, times))}} {duration(seconds):>10}  {ratio}")
    caption = "simulated time" + (", on a log scale: each mark is ten times the one before" if logarithmic else "")
    body = page.grid("fit-content(30%) 1fr max-content max-content", [*cells, "", page.axis(ticks, caption), "", ""])
    return page.framed("Which is fastest?", "Simulated times. Shorter is better; ratios are to the first.", body, lines)


def _seconds(name: str, run: Any) -> float:
    seconds = getattr(run, "seconds", None)
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ViewError(f"{name!r} has no simulated time. Give a launch, an operator's run or a model's latency.")
    return seconds


def _decade(power: int) -> str:
    unit, exponent = next((pair for pair in (("s", 0), ("ms", -3)) if power >= pair[1]), ("µs", -6))
    return f"{10.0 ** (power - exponent):g} {unit}"


def _against(first: float, seconds: float) -> str:
    ratio = max(first / seconds, seconds / first)
    if ratio < 1.005:
        return "the same"
    return f"{ratio:,.{2 if ratio < 10 else 0}f} times {'faster' if seconds < first else 'slower'}"
