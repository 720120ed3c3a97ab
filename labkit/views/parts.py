"""Parts that several pictures have: source code, bars, and stretches of time."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from labkit.errors import Location
from labkit.views.frame import style
from labkit.views.frame.picture import Control
from labkit.views.frame.shapes import Drawing, round_ticks
from labkit.views.frame.style import HATCH, WIDTH
from labkit.views.page import ViewError, finite, visible

CODE_SIZE = 15
CODE_PITCH = 21
_NUMBER_WIDTH = 42


class Unit(NamedTuple):
    fill: str
    meaning: str


UNITS = {
    "io": Unit("sky", "GDRAM copies"),
    "move": Unit("pink", "on-chip copies"),
    "compute": Unit("green", "vector, matrix"),
    "scalar": Unit("orange", "single values"),
    "waiting": Unit(HATCH, "idle"),
    "issue": Unit("orange", "starting instructions"),
    "shared": Unit("pink", "shared memory"),
    "global": Unit("sky", "global memory"),
}


def unit_legend(drawing: Drawing, top: float, names: Sequence[str]) -> float:
    return drawing.legend(top, {f"{name}: {unit.meaning}": unit.fill for name, unit in UNITS.items() if name in names})


@functools.lru_cache(maxsize=256)
def code_rows(place: Location, width: float, most: int = 2) -> Sequence[str]:
    """A line of source as it is drawn in this width: with half its indent, and folded if it is long."""
    text = visible(place.text.rstrip()[:1000])
    indent = " " * min((len(text) - len(text.lstrip())) // 2, 12)
    room = width - _NUMBER_WIDTH - len(indent) * style.MONO_ADVANCE * CODE_SIZE
    first, *others = style.wrapped(text.lstrip(), room, CODE_SIZE, mono=True) or [""]
    if most == 1 or not others:
        return [indent + text.lstrip()]
    return [indent + first, f"{indent}  {' '.join(others)}"]


def code(drawing: Drawing, x: float, top: float, width: float, place: Location, rows: Sequence[str]) -> None:
    drawing.text(x + _NUMBER_WIDTH - 10, top + CODE_PITCH / 2, str(place.line), 14, "soft", "end")
    for number, row in enumerate(rows):
        fill, y = "soft" if rows[0].lstrip().startswith(("#", "//")) else "ink", top + (number + 0.5) * CODE_PITCH
        drawing.text(x + _NUMBER_WIDTH, y, row, CODE_SIZE, fill, mono=True, room=width - _NUMBER_WIDTH)


def around(source: Sequence[Location], place: Location, count: int) -> Sequence[Location]:
    """At most `count` lines of the function that holds a line, with that line among them."""
    lines = [each for each in source if (each.source, each.function) == (place.source, place.function)]
    lines = [each for each in lines if each.text.strip() or each == place]
    if place not in lines:
        return [place]
    first = max(0, min(lines.index(place) - count // 2, len(lines) - count))
    return lines[first : first + count]


@dataclass(frozen=True)
class Bar:
    label: str
    length: float
    """A fraction of the longest that there is room for."""
    figure: str
    fill: str = "sky"
    remark: str = ""


def bars(drawing: Drawing, top: float, rows: Sequence[Bar], ticks: Mapping[float, str], title: str) -> float:
    """Labelled bars over an axis. Gives the y below them."""
    left = min(max(style.measure(row.label, 17) for row in rows), 330) + 14
    figures = max(style.measure(row.figure, 17, bold=True) for row in rows) + 14
    remarks = min(max(style.measure(row.remark, 16) for row in rows), 330) + 14
    width, pitch = WIDTH - left - figures - remarks, 42 if len(rows) <= 7 else 30
    for row in rows:
        y = top + pitch / 2
        drawing.text(left - 12, y, row.label, 17, anchor="end", room=left - 12)
        length = max(row.length * width, 1.5 if row.length else 0)
        drawing.box(left, top + 4, length, pitch - 8, row.fill, bar=row.label)
        drawing.text(left + length + 8, y, row.figure, 17, bold=True, figure=row.label)
        drawing.text(WIDTH, y, row.remark, 16, "soft", "end", room=remarks)
        top += pitch
    return drawing.axis(left, width, top + 2, ticks, title)


@dataclass(frozen=True)
class Window:
    """A stretch of cycles, laid along part of a picture's width."""

    start: float
    stop: float
    left: float
    width: float

    def x(self, cycle: float) -> float:
        return self.left + self.width * (min(max(cycle, self.start), self.stop) - self.start) / (self.stop - self.start)

    def holds(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (ends >= self.start) & (starts < self.stop)

    def covered(self, starts: np.ndarray, ends: np.ndarray) -> float:
        """The share of it in which at least one of these events, which are in order, was under way."""
        if not len(starts):
            return 0.0
        starts, ends = np.clip(starts, self.start, self.stop), np.clip(ends, self.start, self.stop)
        reached = np.concatenate([[self.start], np.maximum.accumulate(ends)[:-1]])
        return float(np.maximum(ends - np.maximum(starts, reached), 0).sum()) / (self.stop - self.start)

    def spans(self, starts: np.ndarray, ends: np.ndarray, finest: float) -> Iterator[tuple[float, float, int, int]]:
        """The x, width, first event and one past the last of each block. Crowds of narrow events make one block."""
        if not len(starts):
            return
        scale = self.width / (self.stop - self.start)
        lefts, rights = (self.left + scale * (np.clip(at, self.start, self.stop) - self.start) for at in (starts, ends))
        wide, reached = rights - lefts >= finest, np.maximum.accumulate(rights)
        apart = wide[1:] | wide[:-1] | (lefts[1:] - reached[:-1] >= finest)
        edges = [0, *(np.flatnonzero(apart) + 1).tolist(), len(starts)]
        for first, last in pairwise(edges):
            yield float(lefts[first]), max(float(reached[last - 1] - lefts[first]), 1.0), first, last

    def axis(self, drawing: Drawing, y: float) -> float:
        ticks = round_ticks(self.start, self.stop, 7 if self.stop < 1e8 else 5)
        return drawing.axis(self.left, self.width, y, ticks, "simulated cycles since the launch began")


def checked_span(start: object, stop: object, cycles: float) -> tuple[float, float]:
    first, last = finite("start", start), finite("stop", stop)
    if not 0 <= first < last:
        raise ViewError(f"start is {start} and stop is {stop}, but the launch runs from cycle 0 to {cycles:,.0f}.")
    return first, last


def zooms(whole: Window, first_event: float, events_in_a_row: int) -> tuple[list[Window], Control]:
    """The window, and closer looks at its beginning until a row has few events."""
    windows, start = [whole], max(whole.start, first_event)
    while events_in_a_row / 4 ** (len(windows) - 1) > 16 and len(windows) < 5 and start < whole.stop:
        windows.append(Window(start, start + (whole.stop - start) / 4 ** len(windows), whole.left, whole.width))
    return windows, Control("zoom", [f"{4**level}\N{MULTIPLICATION SIGN}" for level in range(len(windows))])
