"""The packets of OpenCL queues, on the device's own timeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labkit.runtime.launch import duration
from labkit.text import counted
from labkit.views.frame.picture import Picture, blank
from labkit.views.frame.shapes import Drawing, round_ticks
from labkit.views.frame.style import HATCH, WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError, percent

if TYPE_CHECKING:
    from labkit.opencl import CommandQueue, Packet

QUESTION = "When did each packet wait, and when did it run?"
MOST_ROWS = 24

_LEFT, _PITCH = 250, 26
_SPAN = WIDTH - _LEFT - 20
_FILLS = {"cores": "green", "link": "sky", None: "faint"}
_LEGEND = {"in the queue": HATCH, "running on the SMs": "green", "crossing the host link": "sky"}


def dispatches(*queues: CommandQueue) -> View:
    """A row for each of the latest packets of some queues of one context."""
    if not queues or not all(hasattr(each, "packets") and each.context is queues[0].context for each in queues):
        raise ViewError("dispatches takes one or more OpenCL command queues of the same context.")
    named = [
        (f"{chr(ord('A') + number % 26) * (len(queues) > 1)}{packet.index}  {packet.name}", packet)
        for number, queue in enumerate(queues)
        for packet in queue.packets
    ]
    rows = sorted(named, key=lambda row: (row[1].times.start, row[1].times.end))[-MOST_ROWS:]
    if not rows:
        return View(blank("Queue", QUESTION, "Nothing has been enqueued yet."))
    packets = [packet for _, packet in rows]
    first = min(packet.times.queued for packet in packets)
    length = max(max(packet.times.end for packet in packets) - first, 1)

    drawing = Drawing()
    for number, (label, packet) in enumerate(rows):
        top = number * _PITCH
        queued, _, start, end = (_LEFT + _SPAN * (at - first) / length for at in packet.times)
        drawing.text(0, top + 11, label, 15, room=_LEFT - 12, mono=True)
        drawing.box(_LEFT, top, _SPAN, 22, "faint")
        drawing.box(queued, top, start - queued, 22, HATCH, tip=f"waited {_time(packet, 'queued', 'start')}")
        drawing.box(
            start,
            top,
            max(end - start, 1.5),
            22,
            _FILLS[packet.resource],
            tip=_time(packet, "start", "end"),
            packet=label,
        )
        drawing.label((start, top, end - start, 22), _time(packet, "start", "end"), 14)
        drawing.dot(end, top + 11, 4, "orange", tip="its completion signal goes from 1 to 0")
    title = "simulated µs since the first of these packets was written"
    bottom = drawing.axis(_LEFT, _SPAN, len(rows) * _PITCH + 2, round_ticks(0, length / 1e3), title)
    height = drawing.legend(bottom, _LEGEND | {"dot: the signal reaches 0": "orange"})

    busy = {
        name: sum(each.times.end - each.times.start for each in packets if each.resource == name) for name in _FILLS
    }
    summary = (
        f"{counted(len(rows), 'packet')} in {duration(length / 1e9)} of simulated time. "
        f"The SMs work for {percent(busy['cores'] / length)} of it, "
        f"and the host link for {percent(busy['link'] / length)}."
    )
    lines = [
        f"{label:<28} waited {_time(each, 'queued', 'start'):>9}, ran {_time(each, 'start', 'end'):>9}"
        for label, each in rows
    ]
    note = "A queue runs its packets in order. The device runs one kernel and one host copy at a time (assumed)."
    if sum(queue.write_index for queue in queues) > len(rows):
        note += f" Only the last {len(rows)} packets are shown."
    return View(Picture("Queue", QUESTION, summary, height, [drawing], (), lines, note))


def _time(packet: Packet, since: str, until: str) -> str:
    return duration((getattr(packet.times, until) - getattr(packet.times, since)) / 1e9)
