"""The MLU's memories with a kernel's buffers in them, and its copies under way."""

from __future__ import annotations

from typing import Any

import numpy as np

from labkit.runtime.launch import Launch
from labkit.text import counted
from labkit.views.frame.picture import Control, Layer, Picture
from labkit.views.frame.shapes import Box, Drawing, Point
from labkit.views.mlu import streams
from labkit.views.page import ViewError, byte_size
from labkit.views.parts import UNITS, Window

QUESTION = "Where is the data, and what is moving?"
MOST_EVENTS = 40
_MOMENTS = (0.15, 0.5, 0.85)
"""The parts of each event at which a frame is drawn."""
_PANELS: dict[str, Box] = {
    "GDRAM": (1, 1, 230, 290),
    "SRAM": (355, 176, 230, 115),
    "NRAM": (709, 1, 250, 180),
    "WRAM": (709, 191, 250, 100),
}
_OWNERS = {"GDRAM": "the card's", "SRAM": "a cluster's", "NRAM": "a core's", "WRAM": "a core's"}
_HEADING, _CAPTION, _LANES, _PITCH = 52, 300, 372, 17


def memory(launch: Launch, core: int = 0, line: int | None = None) -> Picture:
    cores, trace = streams.team(launch, core), launch.trace
    events = trace.events[np.isin(trace.events["core"], cores)]
    events = events[np.isin(events["unit"], [trace.units.index(name) for name in ("io", "move", "compute")])]
    events = events[(events["end"] > events["start"]) & (events["target"] >= 0)]
    first = 0 if line is None else _first_of(launch, events, line)
    chosen = events[first : first + MOST_EVENTS]
    base, places = _memories(launch, chosen)
    declared = [f"{each.space:<5} {each.name}: {byte_size(each.nbytes)} of {each.dtype}" for each in launch.buffers]
    if not len(chosen):
        singles = launch.counters["gdram_scalar_accesses"]
        summary = f"{streams.core_name(launch, core).capitalize()} makes no copies."
        summary += f" The kernel reaches into GDRAM for single elements {counted(singles, 'time')}." if singles else ""
        return Picture("Memory", QUESTION, summary, _CAPTION, [base], lines=declared)

    lengths = chosen["end"] - chosen["start"]
    times = sorted({float(time) for part in _MOMENTS for time in chosen["start"] + part * lengths})
    window = Window(float(chosen["start"][0]), float(chosen["end"].max()), streams.LEFT, streams.SPAN)
    rows = [row for row in streams.rows_of(launch, cores) if row.stream != "scalar"]
    bottom = streams.lanes(base, launch, rows, window, _LANES, _PITCH)
    height = window.axis(base, bottom - 4)

    def draw(step: int) -> Drawing:
        drawing, packets, now = Drawing(), Drawing(), times[step]
        active = events[(events["start"] <= now) & (now <= events["end"])]
        for row, event in enumerate(active):
            done = float((now - event["start"]) / (event["end"] - event["start"]))
            _under_way(drawing, packets, launch, event, places, done)
            if row < 3:
                y = _CAPTION + 12 + 22 * row
                drawing.box(0, y - 8, 16, 16, UNITS[trace.units[event["unit"]]].fill)
                drawing.text(24, y, _told(launch, event), 17, room=930, role="caption")
        drawing += packets
        drawing.line([(window.x(now), _LANES - 5), (window.x(now), bottom - 2)], "ink", 3)
        return drawing

    reads, writes = (byte_size(launch.counters[f"gdram_{way}_bytes"]) for way in ("read", "write"))
    summary = f"The launch loads {reads} and stores {writes}. Play it to follow {streams.core_name(launch, core)}."
    note = f"Sampled: {len(chosen)} of its {len(events):,} traced copies and computations." * (
        len(chosen) < len(events)
    )
    step = Control("step", [f"cycle {time:,.0f}" for time in times], "steps", min(1, len(times) - 1), 260)
    return Picture("Memory", QUESTION, summary, height, [base, Layer(draw, ("step",))], [step], declared, note)


def _first_of(launch: Launch, events: np.ndarray, line: int) -> int:
    lines = [launch.trace.sites[site][0].line for site in events["site"]]
    if line not in lines:
        known = ", ".join(map(str, sorted(set(lines)))) or "none"
        raise ViewError(f"Line {line} neither copies nor computes in the trace. The lines that do: {known}.")
    return lines.index(line)


def _memories(launch: Launch, events: np.ndarray) -> tuple[Drawing, dict[int, Box]]:
    """The four memories, and where each buffer is drawn. Those that do not fit share their memory's last place."""
    drawing, places = Drawing(), {}
    used = {*events["source"].tolist(), *events["target"].tolist()}
    for space, (x, y, width, height) in _PANELS.items():
        numbers = [number for number, buffer in enumerate(launch.buffers) if buffer.space == space]
        taken = sum(launch.buffers[number].nbytes for number in numbers)
        capacity = getattr(launch.device, f"{space.lower()}_bytes")
        drawing.box(x, y, width, height, "faint" if numbers else "", "rule", radius=8, dashed=not numbers)
        drawing.text(x + 10, y + 16, space, 18, "ink" if numbers else "soft", bold=True)
        drawing.text(x + width - 10, y + 16, f"{_OWNERS[space]} {byte_size(capacity)}", 14, "soft", "end")
        if not numbers:
            drawing.text(x + width / 2, y + height / 2 + 12, "not used", 15, "soft", "middle")
            continue
        drawing.box(x + 10, y + 34, width - 120, 8, "", "rule")
        drawing.box(x + 10, y + 34, max((width - 120) * taken / capacity, 1), 8, "soft")
        drawing.text(x + width - 10, y + 38, f"{byte_size(taken)} used", 14, "soft", "end", used=space)
        room = int((height - _HEADING - 4) // 20)
        if len(numbers) > room:
            numbers.sort(key=lambda number: number not in used)
        pitch = min((height - _HEADING - 4) / min(len(numbers), room), 46)
        for row, number in enumerate(numbers):
            places[number] = (
                x + 10,
                y + _HEADING + pitch * min(row, room - 1),
                width - 20,
                pitch - (6 if pitch > 30 else 2),
            )
        for row, number in enumerate(numbers[:room]):
            buffer, others = launch.buffers[number], len(numbers) - room if row == room - 1 else 0
            left, top, across, down = places[number]
            drawing.box(left, top, across, down, "paper", "soft", radius=3, buffer=buffer.name, bytes=buffer.nbytes)
            name, size = (f"{others + 1} others", "") if others > 0 else (buffer.name, byte_size(buffer.nbytes))
            drawing.text(left + 8, top + down / 2, name, 16, mono=True, room=across - 80)
            drawing.text(left + across - 8, top + down / 2, size, 15, anchor="end")
    return drawing, places


def _under_way(
    drawing: Drawing, packets: Drawing, launch: Launch, event: Any, places: dict[int, Box], done: float
) -> None:
    stream = launch.trace.units[event["unit"]]
    fill, target = UNITS[stream].fill, places[event["target"]]
    drawing.box(*target[:2], target[2] * done, target[3], fill, opacity=0.35)
    drawing.box(*target, "", fill, weight=3.5, radius=3)
    if event["source"] < 0:
        return
    source = places[event["source"]]
    drawing.box(*source, "", fill, weight=3.5, radius=3, dashed=source != target)
    if stream == "compute":
        return
    route = _route(source, target)
    drawing.arrow(route, fill, 5)
    (start_x, start_y), (end_x, end_y) = route if len(route) == 2 else route[1:3]
    along = 0.25 + 0.5 * done
    packet = start_x + along * (end_x - start_x) - 37, start_y + along * (end_y - start_y) - 13, 74, 26
    names = "→".join(launch.buffers[event[end]].name for end in ("source", "target"))
    packets.box(*packet, fill, "paper", radius=6, copy=names, bytes=int(event["nbytes"]))
    packets.label(packet, byte_size(event["nbytes"]), 15, bold=True)


def _route(source: Box, target: Box) -> list[Point]:
    start, end = source[1] + source[3] / 2, target[1] + target[3] / 2
    if source[0] < target[0]:
        return [(source[0] + source[2], start), (target[0], end)]
    if source[0] > target[0]:
        return [(source[0], start), (target[0] + target[2], end)]
    edge, out = (source[0], -60) if source[0] > 100 else (source[0] + source[2], 60)
    return [(edge, start - 5), (edge + out, start - 5), (edge + out, end + 5), (edge, end + 5)]


def _told(launch: Launch, event: Any) -> str:
    place, target = launch.trace.sites[event["site"]][0], launch.buffers[event["target"]]
    if launch.trace.units[event["unit"]] == "compute":
        return f"Line {place.line} runs {streams.verb(launch, event)}, which writes {target.name}."
    source = launch.buffers[event["source"]]
    return (
        f"Line {place.line} copies {counted(int(event['nbytes']), 'byte')} from {source.name} in {source.space} "
        f"to {target.name} in {target.space}."
    )
