"""Views for studying the GPU itself: a kernel's graph with its post-dominators, and workloads against options."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from labkit.simt.record import Listing
from labkit.views.frame.picture import Control, Layer, Picture
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.gpu.flow import MOST_RANKS, Flow
from labkit.views.page import ViewError
from labkit.views.records import named, on_gpu

MOST_BLOCKS = 100
MOST_INSTRUCTIONS = 14
"""Shown of one block."""
MOST_ROWS, MOST_COLUMNS = 24, 5
_GRAPH_WIDTH, _TOP, _PITCH = 280, 56, 26


class _NumberedFlow(Flow):
    """Blocks have the names that the listing gives them."""

    def _name(self, drawing: Drawing, number: int, first: int, fill: str) -> None:
        drawing.label(self._box(number, first), f"B{number}", 16, fill)


def control_flow(launch: Any) -> View:
    """A kernel's basic blocks, one at a time, each with its code and its immediate post-dominator."""
    listing = launch if isinstance(launch, Listing) else on_gpu(launch, "Control flow").listing
    height = max(min(len(listing.blocks), MOST_RANKS) * 46, (MOST_INSTRUCTIONS + 1) * _PITCH)
    flow = _NumberedFlow(listing, (0, _TOP, _GRAPH_WIDTH, height))
    shown = sorted(flow.rank)[:MOST_BLOCKS]
    branches = [number for number in shown if len(listing.blocks[number].successors) == 2]

    def frame(position: int) -> Drawing:
        block = listing.blocks[shown[position]]
        drawing = flow.draw(block.number, "sky", [] if block.post_dominator is None else [block.post_dominator])
        drawing.caption(0, _meaning(listing, block.number))
        place = None
        for row, pc in enumerate(block.pcs[:MOST_INSTRUCTIONS]):
            instruction, y = listing.instructions[pc], _TOP + 22 + row * _PITCH
            drawing.text(_GRAPH_WIDTH + 20, y, f"{pc:>3} {instruction.text}", 14, mono=True, room=390)
            if place != (place := instruction.location):
                drawing.text(_GRAPH_WIDTH + 420, y, place.text.strip(), 14, "soft", mono=True, room=260)
        if (more := len(block.pcs) - MOST_INSTRUCTIONS) > 0:
            drawing.text(_GRAPH_WIDTH + 54, _TOP + 22 + MOST_INSTRUCTIONS * _PITCH, f"and {more:,} more", 14, "soft")
        return drawing

    note = "The chosen block is filled, and its immediate post-dominator is dashed."
    return View(
        Picture(
            "Control flow",
            "Where do lanes that part meet again?",
            f"Basic blocks of {listing.kernel}: {len(listing.blocks):,}. Those that end in a branch: "
            f"{sum(len(block.successors) == 2 for block in listing.blocks):,}.",
            _TOP + height + 16,
            [Layer(frame, ("block",))],
            [Control("block", [f"B{number}" for number in shown], "steps", pace=1500)],
            lines=[_meaning(listing, number) for number in branches],
            note=note + f" Sampled: the first {MOST_BLOCKS} blocks." * (len(flow.rank) > MOST_BLOCKS),
        )
    )


def _meaning(listing: Listing, number: int) -> str:
    block = listing.blocks[number]
    if len(block.successors) < 2:
        onward = f"All its lanes go on to B{block.successors[0]}." if block.successors else "It ends the kernel."
        return f"B{number} has no branch. {onward}"
    meeting = "never meet again" if block.post_dominator is None else f"meet again at B{block.post_dominator}"
    return "B{} branches to B{} or B{}. Lanes that part here {}.".format(number, *block.successors, meeting)


def ratios(table: Mapping[str, Mapping[str, float]], question: str) -> View:
    """A row for each workload. Its first figure is shown as it is, and each other as a bar for its ratio to that."""
    rows = {name: named(row, "Each row", MOST_COLUMNS) for name, row in named(table, "ratios", MOST_ROWS).items()}
    base, *others = columns = list(next(iter(rows.values())))
    for name, row in rows.items():
        if not others or list(row) != columns or not all(map(_is_figure, row.values())):
            raise ViewError(f"Each row needs the same two or more keys, with numbers above 0, and {name!r} has not.")
    logs = {
        column: {name: math.log(row[column]) - math.log(row[base]) for name, row in rows.items()} for column in others
    }
    means = {column: sum(each.values()) / len(rows) for column, each in logs.items()}
    widest = max(math.log(1.1), *(abs(log) for each in logs.values() for log in each.values()))
    drawing, left = Drawing(), 290
    width, bottom = (WIDTH - left) / len(others), 36 + 30 * len(rows)
    lines = [f"{'':<12}" + "".join(f"{column:>20}" for column in columns)]
    drawing.text(left - 24, 14, base, 16, "ink", "end", bold=True, room=200)
    for number, column in enumerate(others):
        middle = left + width * (number + 0.5)
        drawing.text(middle, 14, column, 16, "ink", "middle", bold=True, room=width - 10)
        drawing.line([(middle, 32), (middle, bottom)])
        for index, log in enumerate(logs[column].values()):
            y, length, side = 51 + 30 * index, abs(log) / widest * (width / 2 - 62), -1 if log < 0 else 1
            drawing.box(middle - length * (log < 0), y - 11, length, 22, "sky" if log < 0 else "orange")
            drawing.text(middle + side * (length + 6), y, _change(log), 15, "ink", "end" if log < 0 else "start")
    for index, (name, row) in enumerate(rows.items()):
        figure = f"{row[base]:,.0f}" if row[base] >= 100 else f"{row[base]:.3g}"
        drawing.text(0, 51 + 30 * index, name, 16, room=150)
        drawing.text(left - 24, 51 + 30 * index, figure, 16, "ink", "end", room=110)
        lines.append(f"{name:<12}{figure:>20}" + "".join(f"{_change(logs[column][name]):>20}" for column in others))
    height = drawing.legend(bottom + 10, {f"less than {base}": "sky", "more": "orange"}, left)
    summary = f"Against {base}, on geometric average: " + "; ".join(f"{c} {_change(m)}" for c, m in means.items()) + "."
    note = "Bars are on a log scale, so a half and a double are equally long."
    return View(Picture("Ratios", str(question), summary, height, [drawing], lines=lines, note=note))


def _is_figure(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and bool(0 < value < 10**18)


def _change(log: float) -> str:
    ratio = math.exp(min(log, 700))
    if ratio >= 3:
        return f"{ratio:,.{0 if ratio >= 10 else 1}f} x"
    percent = round(100 * (ratio - 1))
    return f"{percent:+}%".replace("-", "\N{MINUS SIGN}") if percent else "0%"
