"""The timeline: what each stream of some cores was doing, moment by moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.runtime.launch import Launch
from labkit.views import parts
from labkit.views.frame.picture import Layer, Picture, blank
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import HATCH, WIDTH
from labkit.views.page import percent
from labkit.views.parts import UNITS, Window

QUESTION = "Which units work at the same time?"
STREAMS = ("io", "move", "compute", "scalar")
LEFT, SPAN = 150, 750
_TALLEST = 400


@dataclass(frozen=True)
class Row:
    """One stream of one core."""

    core: int
    stream: str
    events: np.ndarray
    waits: np.ndarray
    """When the core stood still. That is drawn on the scalar stream, which is the one that waits."""


def traced_cores(launch: Launch) -> list[int]:
    return np.unique(launch.trace.events["core"]).tolist()


def core_name(launch: Launch, core: int) -> str:
    device: Any = launch.device
    return f"core {core}" if core < device.cores else f"memory core {core - device.cores}"


def team(launch: Launch, core: int) -> list[int]:
    """A core, and the memory core of its cluster if that had work."""
    device: Any = launch.device
    helper = device.cores + core // (device.cores // device.clusters)
    return [core, helper] if helper in traced_cores(launch) else [core]


def rows_of(launch: Launch, cores: Sequence[int]) -> list[Row]:
    rows = []
    for core in cores:
        own = launch.trace.events[launch.trace.events["core"] == core]
        chosen = {name: own[own["unit"] == number] for number, name in enumerate(launch.trace.units)}
        rows += [
            Row(core, name, chosen[name], chosen["wait"] if name == "scalar" else own[:0])
            for name in STREAMS
            if len(chosen[name]) or name == "scalar"
        ]
    return rows


def traced_until(launch: Launch, cores: Sequence[int]) -> float:
    """The cycle up to which the trace of these cores is whole."""
    events = launch.trace.events
    counts = np.bincount(events["core"], minlength=max(cores) + 1)
    full = [core for core in cores if launch.trace.dropped and counts[core] == counts.max()]
    return min((float(events["end"][events["core"] == core].max()) for core in full), default=max(launch.cycles, 1))


def timeline(launch: Launch, cores: Sequence[int], start: float, stop: float | None, tab: str = "Timeline") -> Picture:
    if not len(launch.trace):
        return blank(tab, QUESTION, "None: the kernel does no work.")
    until = traced_until(launch, cores)
    whole = Window(*parts.checked_span(start, until if stop is None else stop, launch.cycles), LEFT, SPAN)
    rows = rows_of(launch, cores)
    if len(rows) > _TALLEST / 15:  # Among thin rows, one that has next to nothing in it is not worth its room.
        rows = [row for row in rows if whole.covered(row.events["start"], row.events["end"]) >= 0.02] or rows
    events_in_a_row = max(np.count_nonzero(whole.holds(row.events["start"], row.events["end"])) for row in rows)
    windows, zoom = parts.zooms(whole, float(launch.trace.events["start"][0]), int(events_in_a_row))
    pitch = min(max((_TALLEST - 6 * len(cores)) / len(rows), 4), 52)
    bottom = 20 + pitch * len(rows) + 6 * len(cores)

    def draw(level: int) -> Drawing:
        drawing = Drawing()
        drawing.text(WIDTH, 9, "busy", 14, "soft", "end")
        lanes(drawing, launch, rows, windows[level], 20, pitch)
        windows[level].axis(drawing, bottom)
        return drawing

    legend = Drawing()
    waits = ["waiting"] if any(len(row.waits) for row in rows) else []
    height = parts.unit_legend(legend, bottom + 48, [*(row.stream for row in rows), *waits])
    shares = {(row.core, row.stream): whole.covered(row.events["start"], row.events["end"]) for row in rows}
    lines = [
        f"{core_name(launch, core)} {name:<8} {percent(share):>4} of the time" for (core, name), share in shares.items()
    ]
    busy = ", ".join(f"{name} {percent(share)}" for (core, name), share in shares.items() if core == cores[0])
    summary = f"Blocks above one another overlap. On {core_name(launch, cores[0])}, the streams are busy: {busy}."
    note = "Point at a block to see its line. Faint blocks are crowds of short events."
    if launch.counters["gdram_scalar_accesses"]:
        note += " Reaching GDRAM for single elements counts as scalar time here."
    if until < launch.cycles:
        note += f" Sampled: the trace holds the first {until:,.0f} of {launch.cycles:,} cycles."
    question = QUESTION
    if len(cores) > 3:
        device: Any = launch.device
        question = "Do all the cores have work?"
        summary = (
            f"Each row has one core's streams. The launch uses {launch.counters['cores']} of {device.cores} cores."
        )
    return Picture(tab, question, summary, height, [Layer(draw, ("zoom",)), legend], [zoom], lines, note)


def lanes(drawing: Drawing, launch: Launch, rows: Sequence[Row], window: Window, top: float, pitch: float) -> float:
    """A lane for each row, with its name and how busy it is. Gives the y below them."""
    cores = list(dict.fromkeys(row.core for row in rows))
    for core in cores:
        own = [row for row in rows if row.core == core]
        name, middle = core_name(launch, core), top + pitch * len(own) / 2
        if pitch >= 15:
            name = name.replace("memory core", "mem.")
        if pitch * len(own) >= 8 or core % 2 == 0:
            drawing.text(0, middle, name, 16 if pitch >= 15 else 14, bold=pitch >= 15)
        if pitch < 15:
            events = np.sort(np.concatenate([row.events for row in own]), order="start")
            drawing.text(WIDTH, middle, percent(window.covered(events["start"], events["end"])), 14, anchor="end")
        for row in own:
            height = pitch - (4 if pitch >= 24 else 1)
            drawing.box(window.left, top, window.width, height, "faint")
            if pitch >= 15:
                share = percent(window.covered(row.events["start"], row.events["end"]))
                drawing.text(window.left - 8, top + height / 2, row.stream, 15, anchor="end")
                drawing.text(WIDTH, top + height / 2, share, 15, anchor="end", busy=f"{core} {row.stream}")
            _blocks(drawing, launch, row, row.waits, HATCH, window, top, height)
            _blocks(drawing, launch, row, row.events, UNITS[row.stream].fill, window, top, height)
            top += pitch
        top += 6
    return top


def _blocks(
    drawing: Drawing, launch: Launch, row: Row, events: np.ndarray, fill: str, window: Window, top: float, height: float
) -> None:
    events = events[window.holds(events["start"], events["end"])]
    spans = list(window.spans(events["start"], events["end"], 3 if height >= 14 else 6))
    stream = "waiting" if fill == HATCH else row.stream
    small = []
    for x, width, first, last in spans:
        if last - first > 1 and width > 6:
            time = float((events["end"][first:last] - events["start"][first:last]).sum())
            density = min(time * window.width / (window.stop - window.start) / width, 1)
            tip = f"{last - first:,} short events"
            drawing.box(x, top, width, height, fill, opacity=round(0.15 + 0.85 * density, 1), tip=tip, stream=stream)
        elif width > 6 and height >= 14:
            event = events[first]
            place = launch.trace.sites[event["site"]][0]
            tip = f"line {place.line}: {place.text.strip()} ({event['end'] - event['start']:,.0f} cycles)"
            drawing.box(x, top, width - 1, height, fill, tip=tip, stream=stream, bytes=int(event["nbytes"]))
            drawing.label((x, top, width, height), verb(launch, event))
        else:
            small.append((x, top, max(width - 1, 1), height))
    drawing.boxes(small, fill, stream=stream)


def verb(launch: Launch, event: Any) -> str:
    """One word for what an event does."""
    stream = launch.trace.units[event["unit"]]
    if stream == "io" and event["source"] >= 0:
        return "load" if launch.buffers[event["source"]].space == "GDRAM" else "store"
    instruction = launch.trace.sites[event["site"]][1].removeprefix("bang.").removeprefix("__bang_")
    return {"compute": instruction, "move": "copy"}.get(stream, "")
