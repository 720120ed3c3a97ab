"""Where a network's buffers lie in memory, and where its energy goes."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import TYPE_CHECKING

from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing, round_ticks
from labkit.views.frame.style import SERIES, WIDTH
from labkit.views.frame.view import View
from labkit.text import counted
from labkit.views.page import ViewError, byte_size, finite, percent
from labkit.views.records import named

from labkit.labs.energy import Plan

MOST_BARS = 24
_LEFT, _TOP, _TALL = 90, 10, 300


def memory_plan(plan: Plan) -> View:
    """A box for each buffer: as wide as its life, as tall as its size, and as high up as its address."""
    if not hasattr(plan, "keeping_everything") or not plan.buffers:
        raise ViewError("memory_plan takes what energy.plan_memory gives.")
    layers, peak = max(buffer.last for buffer in plan.buffers) + 1, plan.peak
    clashing = {each for pair in combinations(plan.buffers, 2) if pair[0].collides(pair[1]) for each in pair}
    drawing, pitch = Drawing(), (WIDTH - _LEFT) / layers
    drawing.box(_LEFT, _TOP, WIDTH - _LEFT, _TALL, "faint")
    for buffer in plan.buffers:
        top, life = _TOP + _TALL * (1 - (buffer.offset + buffer.size) / peak), buffer.last - buffer.first + 1
        box = (_LEFT + pitch * buffer.first, top, pitch * life, max(_TALL * buffer.size / peak, 1))
        fill = "red" if buffer in clashing else "sky" if life <= 2 else "green"
        tip = f"{buffer.name}: {buffer.size:,} bytes at {buffer.offset:,}, from layer {buffer.first} to {buffer.last}"
        drawing.box(*box, fill, "paper", opacity=0.6 if buffer in clashing else 1, tip=tip)
        drawing.label(box, buffer.name.split()[0], 14)
    for share in (0, 0.5, 1):
        drawing.text(_LEFT - 8, _TOP + _TALL * (1 - share), byte_size(peak * share), 14, "soft", "end")
    drawing.text(8, _TOP + _TALL / 4, "address", 15, "soft", "middle", turned=True)
    ticks = {place + 0.5 / layers: label for place, label in round_ticks(0, layers, 12).items() if place < 1}
    bottom = drawing.axis(_LEFT, WIDTH - _LEFT, _TOP + _TALL + 2, ticks, "the layer that is running")
    meanings = {"dead after the next layer": "sky", "kept for a later layer": "green"}
    height = drawing.legend(bottom, meanings | ({"overwritten while alive": "red"} if clashing else {}))
    summary = f"This plan is not safe: {len(clashing)} buffers collide. " * bool(clashing) + (
        f"{counted(len(plan.buffers), 'buffer')} in {byte_size(peak)}, against {byte_size(plan.keeping_everything)} "
        f"if everything is kept. No safe plan can need less than {byte_size(plan.floor)}."
    )
    note = "Activations only. Point at a box for its layer and size."
    return View(Picture("Memory plan", "Which bytes are in use at each layer?", summary, height, [drawing], note=note))


def energies(designs: Mapping[str, Mapping[str, float]]) -> View:
    """A bar for each design, divided by level, from what `energy.compare` gives."""
    rows = {
        name: {level: max(finite(level, spent), 0) for level, spent in named(row, "Each design", len(SERIES)).items()}
        for name, row in named(designs, "energies", MOST_BARS).items()
    }
    totals = {name: sum(row.values()) for name, row in rows.items()}
    levels = list(dict.fromkeys(level for row in rows.values() for level in row))
    if not min(totals.values()) or len(levels) > len(SERIES):
        raise ViewError(f"Each design must spend some energy, at the same {len(SERIES)} levels or fewer.")
    fills, left, most = dict(zip(levels, SERIES, strict=False)), 250, max(totals.values())
    drawing, span, lines = Drawing(), WIDTH - left - 70, []
    for number, (name, row) in enumerate(rows.items()):
        x, top = float(left), 36 * number + 4
        drawing.text(left - 12, top + 14, name, 16, anchor="end", room=left - 12)
        for level, spent in row.items():
            box = (x, top, span * spent / most, 28)
            drawing.box(*box, fills[level], tip=f"{level}: {spent:.3g}")
            drawing.label(box, f"{spent:.2g}" if spent < 10 else f"{spent:.0f}", 14)
            x += box[2]
        drawing.text(x + 8, top + 14, f"{totals[name]:.3g}", 16, bold=True)
        lines.append(f"{name:<30}{totals[name]:>7.2f}: " + ", ".join(f"{key} {n:.2f}" for key, n in row.items() if n))
    ticks = round_ticks(0, most) if 2 <= most < 1e6 else {share: f"{most * share:.3g}" for share in (0.0, 0.5, 1.0)}
    bottom = drawing.axis(left, span, 36 * len(rows) + 4, ticks, "modelled energy for each multiply-add")
    best = min(totals, key=totals.__getitem__)
    largest = max(rows[best], key=rows[best].__getitem__)
    summary = (
        f"The cheapest is {best}. Its largest part is {largest}, at {percent(rows[best][largest] / totals[best])}."
    )
    used = {level: fill for level, fill in fills.items() if any(row.get(level) for row in rows.values())}
    height = drawing.legend(bottom, used, left)
    return View(Picture("Energy", "Where does the energy go?", summary, height, [drawing], lines=lines))
