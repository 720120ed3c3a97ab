"""Arrays drawn as strips: their elements, their tiles, and a mask repeated along them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from labkit.mlu.device import VECTOR_BYTES
from labkit.views.frame import style
from labkit.views.frame.picture import Control, Layer, Picture
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import HATCH, SERIES, WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError, whole

SHOWN_ELEMENTS = 12
MOST_TILES = 256
REPEATS = 4
_LEFT, _PITCH = 110, 28
_CHANNELS = {"R": "red", "G": "green", "B": "sky"}
_VECTOR = VECTOR_BYTES // 2

Table = Mapping[str, Sequence[tuple[str, str]]]
"""Named rows of text and fill."""


def elements(
    actual: npt.ArrayLike,
    expected: npt.ArrayLike,
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    unwritten: np.ndarray | None = None,
) -> View:
    """Where a result differs from the expected one. `unwritten` is true for each element that nothing stored."""
    got, wanted = np.asarray(actual), np.asarray(expected)
    if got.shape != wanted.shape or not wanted.size or {got.dtype.kind, wanted.dtype.kind} - set("biuf"):
        raise ViewError(
            f"Two arrays of numbers with one shape are needed, but these are {got.dtype}{list(got.shape)} and "
            f"{wanted.dtype}{list(wanted.shape)}."
        )
    got, wanted = got.ravel(), wanted.ravel()
    missing = np.zeros(got.size, bool) if unwritten is None else unwritten.ravel()
    wrong = (got != wanted) & ~((got != got) & (wanted != wanted)) & ~missing
    bad = wrong | missing
    count = SHOWN_ELEMENTS if got.dtype.kind != "f" or (wanted[:64] == wanted[:64].round()).all() else 9
    first = max(0, min(int(bad.argmax()) - 3, got.size - count))
    shown = range(first, min(first + count, got.size))

    given = {str(name): np.ravel(array) for name, array in (inputs or {}).items()}
    rows = {"index": [(f"{index:,}", "") for index in shown]}
    for name, array in {**given, "expected": wanted}.items():
        rows[name] = [(f"{array[index]:.6g}" if index < array.size else "", "faint") for index in shown]
    rows["yours"] = [
        ("?", HATCH) if missing[index] else (f"{got[index]:.6g}", "red" if wrong[index] else "faint") for index in shown
    ]
    drawing = Drawing()
    height = _table(drawing, 0, rows)
    if bad.any():
        _coverage(drawing, height + 10, wrong, missing)
        ends = {0.0: "0", 1.0: f"{got.size - 1:,}"}
        top = drawing.axis(_LEFT, WIDTH - _LEFT, height + 30, ends, "")
        height = drawing.legend(top, {"right": "sky", "wrong": "red", "never written": HATCH}, _LEFT)
    return View(
        Picture("Elements", "Is every element right?", _tally(wrong, missing), height, [drawing], lines=_lines(rows))
    )


def _tally(wrong: np.ndarray, missing: np.ndarray) -> str:
    if not (wrong.any() or missing.any()):
        return f"Yes, all {wrong.size:,} of them."
    faults = (
        f"{np.count_nonzero(marks):,} {what}, from index {marks.argmax():,}"
        for marks, what in ((wrong, "wrong"), (missing, "never written"))
        if marks.any()
    )
    return f"Not yet. Of {wrong.size:,} elements: {'; '.join(faults)}."


def _coverage(drawing: Drawing, top: float, wrong: np.ndarray, missing: np.ndarray, most_pieces: int = 200) -> None:
    """Each piece of the strip shows the worst that is in it, so that one bad element among millions is seen."""
    pieces = min(wrong.size, most_pieces)
    states = np.maximum.reduceat(np.where(wrong, np.int8(2), missing), np.arange(pieces) * wrong.size // pieces)
    edges, pitch = [0, *(np.flatnonzero(np.diff(states)) + 1).tolist(), pieces], (WIDTH - _LEFT) / pieces
    drawing.text(0, top + 9, "all of yours", 16)
    for start, end in pairwise(edges):
        drawing.box(_LEFT + start * pitch, top, (end - start) * pitch, 18, ("sky", HATCH, "red")[states[start]])


def tiles(size: int, tile: int, tasks: int = 1) -> View:
    """An array of `size` elements, cut into tiles of `tile` that are dealt in turn to `tasks` tasks."""
    size, tile, tasks = whole("size", size), whole("tile", tile), whole("tasks", tasks)
    count = -(-size // tile)
    if count > MOST_TILES:
        raise ViewError(f"That makes {count:,} tiles, and at most {MOST_TILES} can be drawn. Try a smaller array.")
    drawing, lines = Drawing(), []
    for number, start in enumerate(range(0, size, tile)):
        task, length = number % tasks, min(tile, size - start)
        lines.append(f"task {task}: elements {start:,} to {start + length - 1:,}")
        box = WIDTH * start / size, 2, max(WIDTH * length / size - 1.5, 1), 44
        drawing.box(*box, SERIES[task % len(SERIES)], tip=lines[-1], task=task)
        drawing.label(box, f"task {task}" if box[2] > 62 else str(task), 16)
    ticks = {start / size: f"{start:,}" for start in range(0, size, tile * math.ceil(count / 8)) if start < 0.88 * size}
    height = drawing.axis(0, WIDTH, 48, {**ticks, 1.0: f"{size:,}"}, "element; each tile shows its task's number")
    summary = f"A plan, and not a kernel's run: {size:,} elements, in tiles of {tile:,}."
    summary += f" The last tile has only {size % tile:,}." * bool(size % tile)
    summary += f" No tile is left for {tasks - count:,} of the {tasks:,} tasks." * (count < tasks)
    return View(Picture("Tiles", "Which task takes which tile?", summary, height, [drawing], lines=lines))


def mask(length: int | Sequence[int] = (3, 64, 96, 128, 192)) -> View:
    """A mask filled red, green, blue, red..., sliding along interleaved pixels. Several lengths give a slider."""
    lengths = [whole("length", each, 1, 2**24) for each in (length if isinstance(length, Sequence) else [length])]
    if not 1 <= len(lengths) <= 16:
        raise ViewError("Give one length, or a list of up to 16.")

    def draw(repeat: int, position: int) -> Drawing:
        drawing, size = Drawing(), lengths[position]
        width, start = (WIDTH - _LEFT) / REPEATS, repeat * size
        x = _LEFT + repeat * width
        drawing.text(0, 44, "picture", 16)
        drawing.text(0, 88, "mask", 16)
        for number in range(REPEATS):
            drawing.text(_LEFT + number * width, 14, f"{number * size:,}", 14, "soft")
            verdict = ("out of step", "alert") if number * size % 3 else ("in step", "ink")
            drawing.text(_LEFT + (number + 0.55) * width, 13, verdict[0], 16, verdict[1], "middle", bold=True)
            _stripes(drawing, _LEFT + number * width, 26, width, number * size, size)
        _stripes(drawing, x, 70, width, 0, size)
        drawing.box(x, 70, width, 36, "", "ink", weight=2.5, mask=start)
        for edge in range(0, size - _VECTOR + 1, _VECTOR) if size <= 16 * _VECTOR else ():
            box = x + width * edge / size + 1, 110, width * _VECTOR / size - 2, 20
            drawing.box(*box, "faint", "rule")
            drawing.label(box, "vector", 14, "ink")
        drawing.text(0, 152, "close up, where this repeat starts", 15, "soft")
        top = _table(drawing, 164, _close_up(size, start))
        drawing.caption(top + 10, _verdict(size, start), 1)
        return drawing

    controls = [
        Control("repeat", [f"repeat {number + 1}" for number in range(REPEATS)], "steps", 1, 1200),
        Control("length", [f"{each:,}" for each in lengths], start=len(lengths) - 1),
    ]
    summary = f"A mask must be whole pixels, of 3 values, and whole vectors, of {_VECTOR} halves."
    lines = [*_lines(_close_up(lengths[-1], lengths[-1])), _verdict(lengths[-1], lengths[-1])]
    layers = [Layer(draw, ("repeat", "length"))]
    return View(Picture("Mask", "Does the mask stay in step with the pixels?", summary, 318, layers, controls, lines))


def _stripes(drawing: Drawing, x: float, top: float, width: float, first: int, size: int) -> None:
    """Past 192 values, there are too many to draw: the stripes then only suggest them."""
    count = min(size, 192 + size % 3)
    for channel, (letter, fill) in enumerate(_CHANNELS.items()):
        boxes = [
            (x + index * width / count, top, width / count, 36) for index in range((channel - first) % 3, count, 3)
        ]
        drawing.boxes(boxes, fill)
        for box in boxes if count < 16 else ():
            drawing.label(box, letter, 16)


def _close_up(size: int, start: int) -> Table:
    shown, letters = range(max(0, start - 3), max(0, start - 3) + SHOWN_ELEMENTS), list(_CHANNELS)
    pairs = [(letters[index % 3], letters[index % size % 3]) for index in shown]
    return {
        "index": [(f"{index:,}", "") for index in shown],
        "picture": [(pixel, _CHANNELS[pixel]) for pixel, _ in pairs],
        "mask": [(value, _CHANNELS[value]) for _, value in pairs],
        "same?": [("yes", "") if pixel == value else ("NO", "yellow") for pixel, value in pairs],
    }


def _verdict(size: int, start: int) -> str:
    channel = ("red", "green", "blue")[start % 3]
    step = (
        f"The mask starts with red at index {start:,}, where the picture has {channel}: "
        f"{'out of' if start % 3 else 'in'} step."
    )
    return f"{step} Its {size:,} values are {'not ' * bool(size % _VECTOR)}whole vectors."


def _table(drawing: Drawing, top: float, rows: Table) -> float:
    pitch = min((WIDTH - _LEFT) / len(rows["index"]), 100)
    for name, row in rows.items():
        drawing.text(0, top + _PITCH / 2 - 1, name, 16, "soft" if name == "index" else "ink", room=_LEFT - 6)
        for column, (text, fill) in enumerate(row):
            x, ink = _LEFT + column * pitch, "black" if fill in style.HUES else "soft" if name == "index" else "ink"
            if fill:
                drawing.box(x, top, pitch - 2, _PITCH - 2, fill)
            size = 16 if style.measure(text, 16) < pitch - 4 else 13
            drawing.text(x + pitch / 2 - 1, top + _PITCH / 2 - 1, text, size, ink, "middle", room=pitch - 2, row=name)
        top += _PITCH
    return top


def _lines(rows: Table) -> list[str]:
    widest, names = max(len(text) for row in rows.values() for text, _ in row), max(map(len, rows))
    return [f"{name:<{names}} " + " ".join(text.rjust(widest) for text, _ in row) for name, row in rows.items()]
