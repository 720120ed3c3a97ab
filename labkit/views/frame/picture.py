"""A picture: one question, the layers that answer it, and the controls that move them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product, starmap
from typing import Literal

from labkit.views.frame.shapes import Drawing, Each
from labkit.views.frame.style import WIDTH
from labkit.views.page import ViewError

MARGIN = 20


@dataclass(frozen=True)
class Control:
    name: str
    values: Sequence[str]
    """What each of its positions is called."""
    kind: Literal["steps", "slider", "menu"] = "slider"
    """Steps have a slider, and buttons to play and step."""
    start: int = 0
    pace: int = 500
    """Milliseconds for each step of playing."""


@dataclass(frozen=True)
class Layer:
    """The part of a picture that depends on some of its controls."""

    draw: Callable[..., Drawing]
    """Takes the position of each of them."""
    controls: tuple[str, ...] = ()


@dataclass(frozen=True)
class Picture:
    tab: str
    question: str
    summary: str
    """The answer, in a sentence or two."""
    height: float
    layers: Sequence[Drawing | Layer]
    """From back to front."""
    controls: Sequence[Control] = ()
    lines: Sequence[str] = ()
    """The same facts for a terminal."""
    note: str = ""
    """How to read it, and what it leaves out."""

    def frames(self) -> Iterator[tuple[tuple[str, ...], Iterator[Drawing]]]:
        """Each layer's controls, and its drawing for every combination of them. The last control varies fastest."""
        counts = {control.name: len(control.values) for control in self.controls}
        for layer in self.layers:
            if isinstance(layer, Layer):
                states = product(*(range(counts[name]) for name in layer.controls))
                yield layer.controls, starmap(layer.draw, states)
            else:
                yield (), iter([layer])

    def drawn(self) -> Drawing:
        """The frame that shows first."""
        state = {control.name: control.start for control in self.controls}
        drawing = Drawing()
        for layer in self.layers:
            drawing += layer.draw(*(state[name] for name in layer.controls)) if isinstance(layer, Layer) else layer
        return Drawing(
            shape._replace(text=shape.text.texts[state[shape.text.control]]) if isinstance(shape.text, Each) else shape
            for shape in drawing
        )

    def poster(self) -> Poster:
        """The picture with its words round it, for a slide."""
        above, below = Drawing(), Drawing()
        top = above.paragraph(0, 0, self.question, size=24, bold=True) + 2
        top = above.paragraph(0, top, self.summary) + 10
        bottom = below.paragraph(0, 6, self.note, size=14, fill="soft")
        parts = ((MARGIN, above), (MARGIN + top, self.drawn()), (MARGIN + top + self.height, below))
        return Poster(WIDTH + 2 * MARGIN, round(top + self.height + bottom + 1.5 * MARGIN), parts)

    def starting_at(self, at: Mapping[str, int]) -> Picture:
        """The picture with some controls moved. A negative position counts from the end."""
        counts = {control.name: len(control.values) for control in self.controls}
        for name, position in at.items():
            if name not in counts:
                raise ViewError(f"This picture has no control {name!r}. It has: {', '.join(counts) or 'none'}.")
            if not isinstance(position, int) or not -counts[name] <= position < counts[name]:
                raise ViewError(f"{name} is {position!r}, but its positions run from 0 to {counts[name] - 1}.")
        moved = [replace(each, start=at.get(each.name, each.start) % len(each.values)) for each in self.controls]
        return replace(self, controls=moved)


@dataclass(frozen=True)
class Poster:
    width: int
    height: int
    parts: Sequence[tuple[float, Drawing]]
    """Each with the y of its top. All start at the left margin."""


def blank(tab: str, question: str, summary: str) -> Picture:
    """For when there is nothing to draw, and the summary says why."""
    return Picture(tab, question, summary, 1, [])
