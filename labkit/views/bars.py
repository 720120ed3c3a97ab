"""Launches against each other: their times, and two of them in detail."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from labkit.runtime.launch import Launch, duration
from labkit.simt.record import GpuLaunch
from labkit.views import heat, parts
from labkit.views.findings import bytes_used, conflict_factor, lane_use
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError, byte_size, percent
from labkit.views.records import launches_of, named, total

WIDEST_LINEAR_RATIO = 30
"""Past this, the shortest bar would vanish on a linear axis."""
HOTTEST_LINES = 4


def compare(runs: Mapping[str, Any]) -> View:
    """One bar for each named launch, operator run or model latency, with its speed against the first."""
    times = {name: _seconds(name, run) for name, run in named(runs, "compare").items()}
    first, shortest, longest = next(iter(times.values())), min(times.values()), max(times.values())
    logarithmic = longest > WIDEST_LINEAR_RATIO * shortest
    if logarithmic:
        low, high = math.floor(math.log10(shortest / 2)), math.ceil(math.log10(longest))
        lengths = [(math.log10(seconds) - low) / (high - low) for seconds in times.values()]
        ticks = {(power - low) / (high - low): _decade(power) for power in range(low, high + 1)}
    else:
        lengths = [seconds / longest for seconds in times.values()]
        ticks = {0.0: "0", 0.5: duration(longest / 2), 1.0: duration(longest)}
    rows = [
        parts.Bar(name, length, duration(seconds), "sky", against(first, seconds) if number else "")
        for number, ((name, seconds), length) in enumerate(zip(times.items(), lengths, strict=True))
    ]
    drawing = Drawing()
    title = "simulated time" + (", on a log scale: each mark is ten times the last" if logarithmic else "")
    height = parts.bars(drawing, 0, rows, ticks, title)
    lines = [f"{row.label:<{max(map(len, times))}} {row.figure:>10}  {row.remark}" for row in rows]
    summary = "Simulated times. Shorter is better; ratios are to the first."
    return View(Picture("Times", "Which is fastest?", summary, height, [drawing], lines=lines))


def _seconds(name: str, run: Any) -> float:
    seconds = getattr(run, "seconds", None)
    if isinstance(run, list | tuple):
        seconds = sum(launch.seconds for launch in launches_of(run))
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ViewError(f"{name!r} has no simulated time. Give a launch, an operator's run or a model's latency.")
    return seconds


def _decade(power: int) -> str:
    unit, exponent = next((pair for pair in (("s", 0), ("ms", -3)) if power >= pair[1]), ("µs", -6))
    return f"{10.0 ** (power - exponent):g} {unit}"


def against(first: float, seconds: float) -> str:
    ratio = max(first / seconds, seconds / first)
    if ratio < 1.005:
        return "the same"
    return f"{ratio:,.{2 if ratio < 10 else 0}f} times {'faster' if seconds < first else 'slower'}"


def side_by_side(runs: Mapping[str, Any]) -> View:
    """Two named launches or operator runs: their counters, and the hottest lines of each."""
    pair = {name: launches_of(run) for name, run in named(runs, "side_by_side").items()}
    if len(pair) != 2:
        raise ViewError(f"side_by_side takes two launches, not {len(pair)}. views.compare takes more.")
    measures = [_measures(launches) for launches in pair.values()]
    shared = [name for name in measures[0] if name in measures[1] and any(each[name][0] for each in measures)]
    drawing, middle, room = Drawing(), WIDTH / 2, WIDTH / 2 - 135
    lines = [f"{'':<32}" + "".join(f"{name:>16}" for name in pair)]
    for row, name in enumerate(shared):
        y, most = 50 + 30 * row, max(each[name][0] for each in measures)
        drawing.text(middle, y, name, 16, anchor="middle")
        for each, side, fill in zip(measures, (-1, 1), ("orange", "sky"), strict=True):
            length = (room - 105) * each[name][0] / most
            drawing.box(middle + side * 135 - (length if side < 0 else 0), y - 11, max(length, 1), 22, fill)
            drawing.text(
                middle + side * (143 + length), y, each[name][1], 16, "ink", "end" if side < 0 else "start", bold=True
            )
        lines.append(f"{name:<32}" + "".join(f"{each[name][1]:>16}" for each in measures))
    top = height = 44.0 + 30 * len(shared)
    for (name, launches), side in zip(pair.items(), (-1, 1), strict=True):
        drawing.text(middle + side * 135, 16, name, 20, "ink", "end" if side < 0 else "start", bold=True, room=room)
        height = max(height, _hottest(drawing, 0 if side < 0 else middle + 12, top, launches))
    (first, before), (second, after) = (
        (name, each["simulated time"][0]) for name, each in zip(pair, measures, strict=True)
    )
    ratio = against(before, after)
    summary = f"“{second}” is {ratio} {'as' if ratio == 'the same' else 'than'} “{first}”."
    return View(Picture("Side by side", "What changed between the two?", summary, height + 4, [drawing], lines=lines))


def _measures(launches: Sequence[Launch]) -> dict[str, tuple[float, str]]:
    counters: Counter[str] = Counter()
    for launch in launches:
        counters.update(launch.counters)
    seconds = sum(launch.seconds for launch in launches)
    share = sum(launch.roofline.cycles for launch in launches) / sum(launch.cycles for launch in launches)
    measures = {"simulated time": (seconds, duration(seconds)), "share of the roofline": (share, percent(share))}
    if isinstance(launches[0], GpuLaunch):
        counts = {
            "warp instructions": counters["warp_instructions"],
            "global memory sectors": total(counters, "global_load_sectors", "global_store_sectors"),
            "shared memory passes": total(counters, "shared_load_wavefronts", "shared_store_wavefronts"),
        }
        traffic, factor = total(counters, "dram_read_bytes", "dram_write_bytes"), conflict_factor(counters)
        measures["active lanes, of 32"] = lane_use(counters), f"{32 * lane_use(counters):.1f}"
        measures["sector bytes that are used"] = bytes_used(counters), percent(bytes_used(counters))
        measures["extra passes from conflicts"] = factor - 1, percent(factor - 1)
        measures["bytes to and from DRAM"] = traffic, byte_size(traffic)
    else:
        counts = {
            "cores": max(launch.counters["cores"] for launch in launches),
            "scalar instructions": counters["scalar_instructions"],
            "vector instructions": counters["vector_instructions"],
            "separate GDRAM pieces": counters["gdram_pieces"],
        }
        traffic = total(counters, "gdram_read_bytes", "gdram_write_bytes")
        measures["bytes to and from GDRAM"] = traffic, byte_size(traffic)
    return measures | {name: (count, f"{count:,}") for name, count in counts.items()}


def _hottest(drawing: Drawing, x: float, top: float, launches: Sequence[Launch]) -> float:
    costs, width = heat.costs_of(launches), WIDTH / 2 - 12
    work = sum(cost.work for cost in costs.values()) or 1
    drawing.text(x, top + 10, "hottest lines", 14, "soft")
    drawing.line([(x, top + 21), (x + width, top + 21)])
    top += 24
    for place in sorted(costs, key=lambda place: -costs[place].work)[:HOTTEST_LINES]:
        if share := costs[place].work / work:
            drawing.text(x + width, top + parts.CODE_PITCH / 2, percent(share), 15, anchor="end", bold=True)
            top += heat.heated(drawing, x, top, width - 48, replace(place, text=place.text.strip()), share)
    return top
