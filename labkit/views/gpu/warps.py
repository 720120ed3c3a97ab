"""Many warps at once: an SM's timeline, how full the SMs are, and why warps stall."""

from __future__ import annotations

from typing import Any

import numpy as np

from labkit.simt.record import STALLS, GpuLaunch
from labkit.text import counted
from labkit.views import parts
from labkit.views.frame.picture import Layer, Picture, blank
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import HATCH, WIDTH
from labkit.views.page import byte_size, percent
from labkit.views.parts import Bar, Window

_WAITS = {
    "global memory": ("sky", ("global memory",)),
    "shared memory": ("pink", ("shared memory",)),
    "a barrier": ("yellow", ("barrier",)),
    "a result, or code": ("orange", ("arithmetic", "branch", "fetch")),
    "its turn": ("grey", ("memory queue", "busy unit", "not selected")),
}
_FILLS = {reason: fill for fill, reasons in _WAITS.values() for reason in reasons}
_LEFT, _TOP, _TALLEST, _BUCKETS = 84, 66, 300, 146


def timeline(launch: GpuLaunch, start: float, stop: float | None) -> Picture:
    question, events = "Does another warp run while one waits?", launch.trace.events
    if not len(events):
        return blank("Timeline", question, "No instruction was traced.")
    began, ended = float((events["start"] - events["waited"]).min()), float(events["start"].max()) + 1
    span = parts.checked_span(start or max(began, 0), ended if stop is None else stop, launch.cycles)
    slots = np.unique(events["core"]).tolist()
    rows = [events[events["core"] == slot] for slot in slots]
    device: Any = launch.device
    exits = {block.pcs.stop - 1 for block in launch.listing.blocks if not block.successors}
    cut_short = [bool(launch.trace.dropped) and row["site"][-1] not in exits for row in rows]
    windows, zoom = parts.zooms(Window(*span, _LEFT, WIDTH - _LEFT - 8), began, len(events) // 8)
    pitch = min(_TALLEST / len(slots), 44)
    bottom = _TOP + pitch * len(slots) + 4

    def draw(level: int) -> Drawing:
        drawing, window = Drawing(), windows[level]
        _issuing(drawing, events["start"], device.issue_cycles, window)
        for number, (slot, row) in enumerate(zip(slots, rows, strict=True)):
            top = _TOP + number * pitch
            if number % int(np.ceil(17 / pitch)) == 0:
                drawing.text(_LEFT - 8, top + pitch / 2, f"warp {slot}", 14, "soft", "end")
            height, last = pitch - (3 if pitch > 15 else 1), window.x(float(row["start"][-1]))
            if cut_short[number]:
                drawing.box(last, top, window.x(ended) - last, height, HATCH)
            _row(drawing, row, window, top, height)
        window.axis(drawing, bottom)
        return drawing

    legend, seen = Drawing(), {list(STALLS)[reason] for reason in np.unique(events["stall"]) if reason >= 0}
    waits = {name: fill for name, (fill, reasons) in _WAITS.items() if seen & set(reasons)}
    legend.legend(bottom + 48, {"issues": "ink"})
    legend.text(100, bottom + 59, "waits for:", 15, bold=True)
    height = legend.legend(bottom + 48, waits | ({"not traced": HATCH} if any(cut_short) else {}), 180)
    busy = windows[0].covered(events["start"], events["start"] + device.issue_cycles)
    summary = f"With {counted(len(slots), 'warp')} at a time, SM 0 is busy for {percent(busy)} of these cycles."
    note = "A row is one of the SM's places for a warp. When a block ends, the next block's warps take its rows."
    if launch.trace.dropped:
        note += f" Sampled: the SM's first {len(events):,} instructions, of {len(events) + launch.trace.dropped:,}."
    return Picture("Timeline", question, summary, height, [Layer(draw, ("zoom",)), legend], [zoom], note=note)


def _issuing(drawing: Drawing, starts: np.ndarray, cycles_each: float, window: Window) -> None:
    """The share of cycles in which some warp issued, as a skyline."""
    buckets = int(min(_BUCKETS, max((window.stop - window.start) // 4, 1)))
    counts, _ = np.histogram(np.unique(np.floor(starts)), buckets, (window.start, window.stop))
    shares, width, tall = (
        np.minimum(counts * cycles_each * buckets / (window.stop - window.start), 1),
        window.width / buckets,
        _TOP - 14,
    )
    drawing.box(window.left, 2, window.width, tall, "faint")
    skyline = (
        (window.left + number * width, 2 + tall * (1 - share), width, tall * share)
        for number, share in enumerate(shares.tolist())
        if share
    )
    drawing.boxes(skyline, "green")
    drawing.text(window.left - 8, 2 + tall / 2, "SM busy", 16, anchor="end", bold=True)


def _row(drawing: Drawing, events: np.ndarray, window: Window, top: float, height: float) -> None:
    events = events[window.holds(events["start"] - events["waited"], events["start"] + 1)]
    for fill, reasons in reversed(_WAITS.values()):
        own = events[np.isin(events["stall"], [list(STALLS).index(reason) for reason in reasons])]
        spans = window.spans(own["start"] - own["waited"], own["start"], 2)
        drawing.boxes(((x, top, width, height) for x, width, _, _ in spans), fill, opacity=0.8)
    columns = np.unique(
        (window.left + (events["start"] - window.start) * window.width / (window.stop - window.start)).astype(int)
    )
    width = max(window.width / (window.stop - window.start), 1)
    # A tick is a pixel wide at least. Where that is many cycles, it is shorter, so as not to hide the waiting.
    tall = height if window.stop - window.start < 2 * window.width else height / 2.5
    drawing.boxes(
        ((x, top + (height - tall) / 2, width, tall) for x in columns.tolist() if window.left <= x < WIDTH - 8), "ink"
    )


def occupancy(launch: GpuLaunch) -> Picture:
    held = launch.occupancy
    device: Any = launch.device
    remarks = {
        "warps": f"{counted(held.warps_per_block, 'warp')} a block",
        "blocks": "whatever their size",
        "registers": f"{launch.listing.registers} a thread",
        "shared memory": f"{byte_size(held.shared_bytes)} a block",
    }
    drawing, resident = Drawing(), held.blocks_per_sm * held.warps_per_block
    pitch = min(WIDTH / held.most_warps, 30)
    drawing.text(0, 10, f"the {held.most_warps} places for warps on one SM", 15, "soft")
    for slot in range(held.most_warps):
        fill = "sky" if slot < round(held.mean_warps) else "faint"
        drawing.box(slot * pitch + 1, 26, pitch - 3, 44, fill, "soft" if slot < resident else "", radius=3, slot=slot)
    names = {
        f"filled on average: {held.mean_warps:.1f}": "sky",
        f"empty; at most {resident} can fill, as outlined": "faint",
    }
    top = drawing.legend(76, names) + 12
    most = 2 * held.most_warps
    rows = [
        Bar(
            f"limit on {name}",
            min(blocks * held.warps_per_block / most, 1),
            f"{blocks * held.warps_per_block}" if blocks * held.warps_per_block <= most else f"over {most}",
            "orange" if name == held.limit else "grey",
            remarks.get(name, ""),
        )
        for name, blocks in held.blocks_allowed.items()
        if held.shared_bytes or name != "shared memory"
    ]
    ticks = {0.0: "0", 0.5: str(held.most_warps), 1.0: str(most)}
    height = parts.bars(drawing, top, rows, ticks, "warps that an SM could hold if this were its only limit")
    summary = (
        f"The limit on {held.limit} lets an SM hold {counted(held.blocks_per_sm, 'block')}, so it can be "
        f"{held.theoretical:.0%} full. "
        f"With {counted(launch.counters['blocks'], 'block')} for {counted(device.sms, 'SM')}, "
        f"it was {percent(held.achieved)} full."
    )
    lines = [f"{row.label:<24} {row.figure:>8} warps  ({row.remark})" for row in rows]
    return Picture("Occupancy", "How full are the SMs, and what limits them?", summary, height, [drawing], lines=lines)


def stalls(launch: GpuLaunch) -> Picture:
    question, whole = "What do the warps wait for?", sum(launch.stalls.values())
    if not whole:
        return blank("Stalls", question, "Nothing: no warp ever waits.")
    rows, has_helpers = [], len({each.location.function for each in launch.lines}) > 1
    for reason in sorted(launch.stalls, key=lambda reason: -launch.stalls[reason]):
        if share := launch.stalls[reason] / whole:
            line = launch.lines[int(np.argmax([each.stalls.get(reason, 0) for each in launch.lines]))]
            where = f"most at line {line.line}" + f" of {line.location.function}" * has_helpers
            rows.append(Bar(reason, share, percent(share), _FILLS.get(reason, "grey"), where))
    drawing, ticks = Drawing(), {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}
    height = parts.bars(drawing, 0, rows, ticks, "share of all the cycles that warps spend waiting")
    summary = f"The commonest reason is “{rows[0].label}”: the warp was {STALLS[rows[0].label]}."
    note = "A wait is charged to the line that needs the result. It costs time only when no other warp can run."
    lines = [f"{row.label:<16} {row.figure:>5}  {row.remark}" for row in rows]
    return Picture("Stalls", question, summary, height, [drawing], lines=lines, note=note)
