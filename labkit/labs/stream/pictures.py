"""A video pipeline along simulated time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing, round_ticks
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError, percent, whole

from labkit.labs.stream import Schedule

_LEFT, _RIGHT, _LANE, _QUEUE = 130, 110, 20, 18
_SPAN = WIDTH - _LEFT - _RIGHT


def pipeline(schedule: Schedule, frames: int = 24) -> View:
    """A row for each worker and each queue, until so many frames have left the sink."""
    if not hasattr(schedule, "handed_on"):
        raise ViewError("pipeline takes the schedule that stream.run or stream.simulate gives.")
    shown = min(whole("frames", frames, 1, 200), schedule.frames)
    end, drawing, top = float(schedule.handed_on[-1, shown - 1]), Drawing(), 20.0

    def box(start: float, stop: float, y: float, height: float) -> tuple[float, float, float, float]:
        return _LEFT + _SPAN * start / end, y, max(_SPAN * (min(stop, end) - start) / end - 0.7, 0.5), height

    drawing.text(WIDTH - 66, 8, "busy", 14, "soft", "end")
    drawing.text(WIDTH, 8, "blocked", 14, "soft", "end")
    for place, station in enumerate(schedule.stations):
        if place:
            drawing.text(_LEFT - 10, top + _QUEUE / 2, f"queue of {station.queue}", 14, "soft", "end")
            times, lengths = schedule.queue_lengths(place)
            steps = zip(
                times[times < end].tolist(), times[1:].tolist(), (lengths / station.queue).tolist(), strict=False
            )
            drawing.boxes((box(a, b, top + _QUEUE * (1 - full), _QUEUE * full) for a, b, full in steps if full), "grey")
            top += _QUEUE + 3
        tall, is_slowest = _LANE * station.workers, station.name == schedule.bottleneck
        drawing.text(_LEFT - 10, top + tall / 2, station.name, 16, anchor="end", bold=is_slowest, room=_LEFT - 10)
        drawing.box(_LEFT, top, _SPAN, tall - 1, "faint")
        for x, share in zip((WIDTH - 66, WIDTH), schedule.shares(place), strict=True):
            drawing.text(x, top + tall / 2, percent(share), 15, anchor="end", bold=is_slowest)
        for number, (first, last) in enumerate(schedule.batches(place)):
            start, done, gone = (
                float(t[place, last]) for t in (schedule.started, schedule.finished, schedule.handed_on)
            )
            if start >= end:
                break
            y, name = top + _LANE * (number % station.workers), f"{first}-{last}" if last > first else str(first)
            tip = f"{name}: {(done - start) * 1e3:.3g} ms at work, {(gone - done) * 1e3:.3g} ms blocked"
            drawing.box(*box(start, done, y, _LANE - 1), "sky", tip=tip)
            drawing.label(box(start, done, y, _LANE - 1), name, 14)
            if done < min(gone, end):
                drawing.box(*box(done, gone, y, _LANE - 1), "orange", tip=tip)
        top += tall + 6
    bottom = drawing.axis(_LEFT, _SPAN, top, round_ticks(0, end * 1e3), "simulated ms")
    meanings = {
        "at work on a frame": "sky",
        "blocked: its result cannot leave": "orange",
        "waiting for frames": "faint",
    }
    height = drawing.legend(bottom, meanings | {"frames in the queue": "grey"}, _LEFT)
    note = f"Sampled: drawn until {shown} frames are out. The figures are for all." * (shown < schedule.frames)
    question = "Which module holds the others up?"
    return View(Picture("Pipeline", question, schedule.summary, height, [drawing], lines=schedule.table(), note=note))
