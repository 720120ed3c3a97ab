"""Arrays drawn as strips: their elements, their tiles, and a pattern repeated along them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from labkit.views import page
from labkit.views.page import View, ViewError

SHOWN_ELEMENTS = 12
MOST_TILES = 256
_WRONG = "rgba(213,94,0,.4)"
_TASK_PAINTS = (page.SKY, page.ORANGE, page.GREEN, page.PINK, page.YELLOW, page.GREY)
_CHANNELS = "RGB"
_CHANNEL_PAINTS = ("rgba(213,94,0,.45)", "rgba(0,158,115,.3)", "rgba(86,180,233,.5)")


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
    first = max(0, min(int(bad.argmax()) - 3, got.size - SHOWN_ELEMENTS))
    shown = range(first, min(first + SHOWN_ELEMENTS, got.size))

    given = {name: np.ravel(array) for name, array in (inputs or {}).items()}
    rows = {"index": [(f"{index:,}", "none") for index in shown]}
    for name, array in {**given, "expected": wanted}.items():
        rows[name] = [(f"{array[index]:.6g}" if index < array.size else "", page.FAINT) for index in shown]
    rows["yours"] = [
        ("?", page.HATCHED) if missing[index] else (f"{got[index]:.6g}", _WRONG if wrong[index] else page.FAINT)
        for index in shown
    ]
    body, lines = _table(rows)
    paints = {"right": page.SKY, "wrong": page.VERMILION} | ({"never written": page.HATCHED} if missing.any() else {})
    if bad.any():
        ends = page.axis({0.0: "0", 1.0: f"{got.size - 1:,}"}, "the whole result, element by element")
        body += f'<div style="margin-top:8px">{_coverage(wrong, missing)}{ends}</div>{page.legend(paints)}'
    return page.framed("Is every element right?", _tally(wrong, missing), body, lines)


def _tally(wrong: np.ndarray, missing: np.ndarray) -> str:
    if not (wrong.any() or missing.any()):
        return f"Yes, all {wrong.size:,} of them."
    faults = (
        f"{np.count_nonzero(marks):,} {what}, from index {marks.argmax():,}"
        for marks, what in ((wrong, "wrong"), (missing, "never written"))
        if marks.any()
    )
    return f"Not yet. Of {wrong.size:,} elements: {'; '.join(faults)}."


def _coverage(wrong: np.ndarray, missing: np.ndarray, most_pieces: int = 200) -> str:
    """Each piece of the strip shows the worst that is in it, so that one bad element among millions is seen."""
    pieces = min(wrong.size, most_pieces)
    states = np.maximum.reduceat(np.where(wrong, np.int8(2), missing), np.arange(pieces) * wrong.size // pieces)
    edges = [0, *(np.flatnonzero(np.diff(states)) + 1), pieces]
    paints = (page.SKY, page.HATCHED, page.VERMILION)
    blocks = (
        page.block(start / pieces, (end - start) / pieces, paints[states[start]]) for start, end in pairwise(edges)
    )
    return page.lane("".join(blocks), 14, "none")


def tiles(size: int, tile: int, tasks: int = 1) -> View:
    """An array of `size` elements, cut into tiles of `tile` that are dealt in turn to `tasks` tasks."""
    _need_counts(size=size, tile=tile, tasks=tasks)
    count = -(-size // tile)
    if count > MOST_TILES:
        raise ViewError(f"That makes {count:,} tiles, and at most {MOST_TILES} can be drawn. Try a smaller array.")
    blocks, lines = "", []
    for number, start in enumerate(range(0, size, tile)):
        task, length = number % tasks, min(tile, size - start)
        lines.append(f"task {task}: elements {start:,} to {start + length - 1:,}")
        label = f"task {task}" if length / size > 0.06 else str(task) if length / size > 0.015 else ""
        paint = _TASK_PAINTS[task % len(_TASK_PAINTS)]
        blocks += page.block(start / size, length / size, paint, label, title=lines[-1])
    ticks = {start / size: f"{start:,}" for start in range(0, size, tile * math.ceil(count / 8)) if start < 0.88 * size}
    body = page.lane(blocks, 30) + page.axis({**ticks, 1.0: f"{size:,}"}, "element; each tile shows its task's number")
    tail = f" The last tile has only {size % tile:,}." if size % tile else ""
    return page.framed("Which task takes which tile?", f"{size:,} elements, in tiles of {tile:,}.{tail}", body, lines)


def repeating(length: int) -> View:
    """A segment of `length` values, filled red, green, blue, red..., at the place where it first starts again."""
    _need_counts(length=length)
    shown = range(max(0, length - SHOWN_ELEMENTS // 2), length + SHOWN_ELEMENTS // 2)
    pairs = [(index % 3, index % length % 3) for index in shown]
    body, lines = _table(
        {
            "index": [(f"{index:,}", "none") for index in shown],
            "picture": [(_CHANNELS[pixel], _CHANNEL_PAINTS[pixel]) for pixel, _ in pairs],
            "segment": [(_CHANNELS[value], _CHANNEL_PAINTS[value]) for _, value in pairs],
            "segment's index": [(f"{index % length:,}", "none") for index in shown],
            "same channel?": [("yes", "none") if pixel == value else ("NO", _WRONG) for pixel, value in pairs],
        }
    )
    channel = ("red", "green", "blue")[length % 3]
    summary = (
        f"A segment of {length:,} values starts again, with red, at index {length:,}. The picture has {channel} there."
    )
    return page.framed("Does the segment stay in step with the pixels?", summary, body, lines)


def _need_counts(**counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or not 1 <= count < 2**48:
            raise ViewError(f"{name} is {count!r}, but it must be a whole number, from 1 up to 2**48.")


def _table(rows: Mapping[str, list[tuple[str, str]]]) -> tuple[str, list[str]]:
    """Named rows of (text, background), as HTML and as lines."""
    cells, lines = [], []
    widest = max(len(text) for row in rows.values() for text, _ in row)
    for name, row in rows.items():
        cells.append(f'<span style="padding-right:8px">{page.escaped(name)}</span>')
        cells += (
            f'<div style="{page.MONOSPACE}text-align:center;padding:2px;background:{paint}">{page.escaped(text)}</div>'
            for text, paint in row
        )
        lines.append(f"{name:<{max(map(len, rows))}} " + " ".join(text.rjust(widest) for text, _ in row))
    columns = f"max-content repeat({len(rows['index'])},minmax({widest + 1}ch,70px))"
    return f'<div style="overflow-x:auto">{page.grid(columns, cells, "2px")}</div>', lines
