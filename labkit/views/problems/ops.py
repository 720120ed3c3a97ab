"""The ops of one run of a graph on the GPU, along simulated time."""

from __future__ import annotations

from collections import defaultdict
from itertools import accumulate
from typing import TYPE_CHECKING

from labkit.runtime.launch import duration
from labkit.text import counted
from labkit.views.frame.picture import Picture, blank
from labkit.views.frame.shapes import Drawing, round_ticks
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError, percent

if TYPE_CHECKING:
    from labkit.graph.gpu import Step, Timeline

QUESTION = "When does each op run, and for how long?"
MOST_ROWS = 24

_LEFT, _RIGHT, _PITCH = 290, 150, 24
_SPAN = WIDTH - _LEFT - _RIGHT
_FILLS = {"gpu": "green", "pcie": "sky", "host": "orange"}
_MEANINGS = {"gpu": "kernels on the GPU", "pcie": "copies over PCIe", "host": "work on the host"}
_OTHERS = "other ops"


def ops(timeline: Timeline) -> View:
    """A row for each kind of op in a `GpuSession`'s timeline, in order of first use."""
    if not hasattr(timeline, "kernel_seconds"):
        raise ViewError("ops takes the timeline of a GpuSession, as in views.ops(session.timeline).")
    steps, whole = timeline.nodes, timeline.seconds
    if not steps:
        return View(blank("Ops", QUESTION, "This session's last run did no work, or it has not run yet."))
    totals: dict[str, float] = defaultdict(float)
    for step in steps:
        totals[step.op] += step.seconds
    ranked = sorted(totals, key=lambda op: -totals[op])
    rows: dict[str, list[tuple[float, Step]]] = defaultdict(list)
    for start, step in zip(accumulate((step.seconds for step in steps), initial=0.0), steps, strict=False):
        rows[step.op if step.op in ranked[:MOST_ROWS] else _OTHERS].append((start, step))

    drawing, lines = Drawing(), []
    for number, (op, runs) in enumerate(rows.items()):
        top, seconds = number * _PITCH, sum(step.seconds for _, step in runs)
        drawing.text(_LEFT - 10, top + 10, op, 15, anchor="end", room=_LEFT - 10)
        drawing.box(_LEFT, top, _SPAN, 20, "faint")
        for start, step in runs:
            x, width = _LEFT + _SPAN * start / whole, max(_SPAN * step.seconds / whole - 0.5, 1.5)
            drawing.box(x, top, width, 20, _FILLS[step.placement], tip=_tip(step), node=step.name)
            drawing.label((x, top, width, 20), step.name.removeprefix("gradients/").split("/")[0], 14)
        drawing.text(WIDTH - 56, top + 10, duration(seconds), 15, anchor="end", bold=op == ranked[0])
        drawing.text(WIDTH, top + 10, percent(seconds / whole), 15, "soft", "end")
        lines.append(f"{op:<38}{len(runs):>4} x {duration(seconds):>10} in all {percent(seconds / whole):>5}")
    ticks = round_ticks(0, whole * 1e6, 6)
    bottom = drawing.axis(_LEFT, _SPAN, len(rows) * _PITCH + 2, ticks, "simulated µs since the run began")
    places = {step.placement for step in steps}
    height = drawing.legend(bottom, {_MEANINGS[place]: fill for place, fill in _FILLS.items() if place in places})

    summary = (
        f"{duration(whole)} simulated, with {counted(len(timeline.launches), 'launch', 'launches')}. "
        f"Kernels take {percent(timeline.kernel_seconds / whole)} of it. "
        f"The costliest op is {ranked[0]}, at {percent(totals[ranked[0]] / whole)}."
    )
    note = "Point at a block for its node and kernels. Steps run one after another, and weights are already in place."
    return View(Picture("Ops", QUESTION, summary, height, [drawing], lines=lines, note=note))


def _tip(step: Step) -> str:
    detail = step.note or ", ".join(f"{launch.kernel}[{launch.configuration}]" for launch in step.launches[:4])
    return f"{step.name}: {duration(step.seconds)}. {detail}"
