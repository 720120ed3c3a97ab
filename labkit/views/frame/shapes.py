"""The few shapes that all pictures are drawn with."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from labkit.views.frame import style
from labkit.views.frame.style import WIDTH

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, width and height."""
Anchor = Literal["start", "middle", "end"]


class Each(NamedTuple):
    """A text with one wording for each value of a control. It spares a layer from depending on that control."""

    control: str
    texts: tuple[str, ...]


class Shape(NamedTuple):
    """Equal shapes are stored once, however many frames show them."""

    kind: Literal["boxes", "line", "polygon", "dot", "text", "image"]
    at: tuple[float, ...]
    """Boxes in fours, points in pairs, or a dot's centre and radius."""
    fill: str = ""
    stroke: str = ""
    weight: float = 1
    opacity: float = 1
    dashed: bool = False
    radius: float = 0
    text: str | Each = ""
    """For an image, its data URL."""
    size: float = 0
    anchor: Anchor = "start"
    bold: bool = False
    mono: bool = False
    turned: bool = False
    tip: str = ""
    marks: tuple[tuple[str, object], ...] = ()
    """What the shape stands for, as ``data-`` attributes. A click on one marked ``go="step=3"`` moves that control."""


class Drawing(list[Shape]):
    """Shapes from back to front. y grows downwards, and a text's y is the middle of its line."""

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: str = "",
        stroke: str = "",
        *,
        weight: float = 1,
        opacity: float = 1,
        dashed: bool = False,
        radius: float = 0,
        tip: str = "",
        **marks: object,
    ) -> None:
        at, marked = (x, y, max(width, 0), max(height, 0)), tuple(marks.items())
        self.append(Shape("boxes", at, fill, stroke, weight, opacity, dashed, radius, tip=tip, marks=marked))

    def boxes(self, boxes: Iterable[Box], fill: str, *, opacity: float = 1, tip: str = "", **marks: object) -> None:
        """Many boxes of one colour, as one shape."""
        if at := tuple(chain.from_iterable(boxes)):
            self.append(Shape("boxes", at, fill, opacity=opacity, tip=tip, marks=tuple(marks.items())))

    def line(
        self,
        points: Iterable[Point],
        stroke: str = "rule",
        weight: float = 1,
        *,
        dashed: bool = False,
        opacity: float = 1,
        tip: str = "",
        **marks: object,
    ) -> None:
        at = tuple(chain.from_iterable(points))
        self.append(Shape("line", at, "", stroke, weight, opacity, dashed, tip=tip, marks=tuple(marks.items())))

    def polygon(self, points: Iterable[Point], fill: str, *, opacity: float = 1) -> None:
        self.append(Shape("polygon", tuple(chain.from_iterable(points)), fill, opacity=opacity))

    def arrow(self, points: Sequence[Point], stroke: str = "soft", weight: float = 1.5, **marks: object) -> None:
        """A line with a head at its last point."""
        (from_x, from_y), (x, y) = points[-2:]
        head = 5 + 2 * weight
        along = complex(x - from_x, y - from_y) * head / (math.hypot(x - from_x, y - from_y) or 1)
        neck = complex(x, y) - along
        self.line([*points[:-1], (neck.real, neck.imag)], stroke, weight, dashed=False, opacity=1, tip="", **marks)
        self.polygon([(x, y), *((end.real, end.imag) for end in (neck + along * 0.5j, neck - along * 0.5j))], stroke)

    def dot(self, x: float, y: float, radius: float, fill: str, *, tip: str = "", **marks: object) -> None:
        self.append(Shape("dot", (x, y, radius), fill, "ink", 1.5, tip=tip, marks=tuple(marks.items())))

    def image(self, x: float, y: float, width: float, height: float, data_url: str) -> None:
        self.append(Shape("image", (x, y, width, height), text=data_url))

    def text(
        self,
        x: float,
        y: float,
        text: str | Each,
        size: float = 16,
        fill: str = "ink",
        anchor: Anchor = "start",
        *,
        bold: bool = False,
        mono: bool = False,
        turned: bool = False,
        room: float = WIDTH,
        **marks: object,
    ) -> None:
        """A text that is wider than `room` is cut short, and shows in full when pointed at."""
        tip = ""
        if isinstance(text, str):
            whole, text = text, style.fitted(text, room, size, mono=mono, bold=bold)
            tip = whole if text != whole else ""
        if text:
            marked = tuple(marks.items())
            self.append(
                Shape("text", (x, y), fill, "", 1, 1, False, 0, text, size, anchor, bold, mono, turned, tip, marked)
            )

    def paragraph(
        self,
        x: float,
        top: float,
        text: str,
        room: float = WIDTH,
        size: float = 17,
        fill: str = "ink",
        *,
        bold: bool = False,
        mono: bool = False,
        most_lines: int = 12,
        role: str = "text",
    ) -> float:
        """Wrapped text. Gives the y below it. The role "caption" is read out by a screen reader when it changes."""
        lines = style.wrapped(text, room, size, mono=mono, bold=bold)
        for line in [*lines[: most_lines - 1], " ".join(lines[most_lines - 1 :])][: len(lines)]:
            self.text(x, top + 0.65 * size, line, size, fill, bold=bold, mono=mono, room=room, role=role)
            top += 1.3 * size
        return top

    def caption(self, top: float, text: str, most_lines: int = 2) -> None:
        """What happens in this frame."""
        self.paragraph(0, top, text, size=18, most_lines=most_lines, role="caption")

    def label(self, box: Box, text: str, size: float = 15, fill: str = "black", *, bold: bool = False) -> None:
        """Text in the middle of a box, if it fits."""
        x, y, width, height = box
        if style.measure(text, size, bold=bold) <= width - 3 and size <= height + 1:
            self.text(x + width / 2, y + height / 2, text, size, fill, "middle", bold=bold)

    def legend(self, top: float, fills: Mapping[str, str], left: float = 0, right: float = WIDTH) -> float:
        """A swatch for each label, on as many rows as they take. Gives the y below them."""
        x = left
        for label, fill in fills.items():
            width = 28 + style.measure(label, 15)
            if x > left and x + width > right:
                x, top = left, top + 22
            self.box(x + 1, top + 4, 21, 14, fill, "rule" if fill in (style.HATCH, "faint") else "")
            self.text(x + 28, top + 11, label, 15, room=right - left - 28)
            x += width + 20
        return top + 24

    def axis(self, left: float, width: float, y: float, ticks: Mapping[float, str], title: str) -> float:
        """A horizontal axis, with each tick at its fraction of the width. Gives the y below its title."""
        self.line([(left, y), (left + width, y)])
        for place, label in ticks.items():
            x, half = left + place * width, style.measure(label, 14) / 2
            self.line([(x, y), (x, y + 5)])
            self.text(min(max(x, half), WIDTH - half), y + 15, label, 14, "soft", "middle")
        if title:
            self.text(left + width / 2, y + 34, title, 15, "soft", "middle")
        return y + (46 if title else 26)


def round_ticks(start: float, stop: float, most: int = 7) -> dict[float, str]:
    """A few round whole numbers, each under its fraction of the way from `start` to `stop`."""
    rough = max((stop - start) / most, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    values = range(math.ceil(start / step) * step, math.floor(stop) + 1, step)
    return {(value - start) / (stop - start): f"{value:,}" for value in values}
