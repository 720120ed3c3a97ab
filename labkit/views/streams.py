"""The timeline: what each unit of a few cores was doing, moment by moment."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.launch import Launch
from labkit.views import page
from labkit.views.heat import launches_of
from labkit.views.page import View, ViewError

MOST_CORES = 8
RESOLUTION = 400
"""Events shorter than this part of the width are drawn together, which bounds the size of the picture."""


@dataclass(frozen=True)
class _Span:
    """One event, or several short ones in a row."""

    start: float
    end: float
    label: str
    tip: str


def timeline(launch: Any, cores: Sequence[int] = (0,), start: float = 0, stop: float | None = None) -> View:
    """The streams of some cores from cycle `start` to cycle `stop`. Of an operator's run, its longest launch."""
    question = "Which units work at the same time?"
    launch = max(launches_of(launch), key=lambda each: each.cycles, default=None)
    if launch is None:
        return page.framed(question, "No kernel was launched.", "", [])
    stop = launch.cycles if stop is None else stop
    if not 0 <= start < stop < math.inf:
        raise ViewError(f"start is {start} and stop is {stop}, but the launch runs from cycle 0 to {launch.cycles:,}.")
    if not isinstance(cores, Sequence) or not 1 <= len(cores) <= MOST_CORES:
        raise ViewError(f"cores must be a list of 1 to {MOST_CORES} core numbers, such as [0, 1].")

    events, cells, lines = launch.trace.events, [], []
    units = {}
    for core in cores:
        own = events[(events["core"] == core) & (events["end"] > start) & (events["start"] < stop)]
        if not len(own):
            cells += [f"core {page.escaped(str(core))}", "nothing recorded", ""]
            lines.append(f"core {core}: nothing recorded")
        for number in np.unique(own["unit"]):
            name = launch.trace.units[number].replace("wait", "waiting")
            units[name] = None
            chosen = own[own["unit"] == number]
            busy = _covered(chosen, start, stop) / (stop - start)
            blocks = "".join(_block(span, name, start, stop) for span in _spans(launch, chosen, start, stop))
            cells += [f"core {core} <b>{page.escaped(name)}</b>", page.lane(blocks), f"{busy:.0%}"]
            lines.append(f"core {core} {name:<8} {busy:>4.0%} of the time")

    cells += ["", page.axis(_ticks(start, stop), "simulated cycles since the launch began"), ""]
    body = page.grid("max-content 1fr max-content", cells) + page.unit_legend(list(units))
    note = "The figure on the right is the share of the time shown. Point at a block to see its line."
    if launch.trace.dropped:
        note += f" The trace is full: it lacks the last {launch.trace.dropped:,} events, so it may end early."
    return page.framed(question, f"{launch!r}.", body, lines, note)


def _covered(events: np.ndarray, start: float, stop: float) -> float:
    """Cycles in the window during which at least one of the events, which are in order, was under way."""
    starts, ends = np.clip(events["start"], start, stop), np.clip(events["end"], start, stop)
    reached = np.concatenate([[start], np.maximum.accumulate(ends)[:-1]])
    return float(np.maximum(ends - np.maximum(starts, reached), 0).sum())


def _spans(launch: Launch, events: np.ndarray, start: float, stop: float) -> Iterator[_Span]:
    shortest = (stop - start) / RESOLUTION
    span = None
    for event in events:
        begin, end = max(float(event["start"]), start), min(float(event["end"]), stop)
        if span and end - span.start < shortest:
            span = replace(span, end=max(end, span.end), tip="several short events")
            continue
        if span:
            yield span
        place, instruction = launch.trace.sites[event["site"]]
        tip = f"line {place.line}: {place.text.strip()} ({event['end'] - event['start']:,.0f} cycles)"
        span = _Span(begin, end, _label(launch, event, instruction), tip)
    if span:
        yield span


def _label(launch: Launch, event: Any, instruction: str) -> str:
    name = launch.trace.units[event["unit"]]
    if name == "io" and event["source"] >= 0:
        return "load" if launch.buffers[event["source"]].space == "GDRAM" else "store"
    return {"compute": instruction.removeprefix("bang."), "move": "copy"}.get(name, "")


def _block(span: _Span, name: str, start: float, stop: float) -> str:
    width = (span.end - span.start) / (stop - start)
    label = span.label if width > 0.01 * len(span.label) else ""
    place = (span.start - start) / (stop - start)
    return page.block(place, width, page.unit(name).paint, label, title=span.tip, data_unit=name)


def _ticks(start: float, stop: float) -> dict[float, str]:
    """Three to seven round numbers."""
    rough = max((stop - start) / 7, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    values = range(math.ceil(start / step) * step, math.floor(stop) + 1, step)
    return {(value - start) / (stop - start): f"{value:,}" for value in values}
