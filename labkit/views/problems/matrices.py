"""Matrices: the tiles and padding of a product, and values as colours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import numpy.typing as npt

from labkit.text import counted
from labkit.views.frame.picture import Control, Layer, Picture
from labkit.views.frame.shapes import Box, Drawing
from labkit.views.frame.style import HATCH
from labkit.views.frame.view import View
from labkit.views.page import ViewError, percent, whole
from labkit.views.problems.boxes import data_url

MOST_STEPS = 128
LARGEST_SIDE = 1024
_TOP, _LONGEST, _SHORTEST = 50, 250, 48
_RAMP = np.array([(0, 34, 78), (53, 69, 108), (102, 105, 112), (148, 142, 119), (200, 184, 102), (254, 232, 56)])
"""From dark blue to yellow, in even steps of lightness."""


@dataclass(frozen=True)
class _Side:
    name: str
    size: int
    padded: int
    tile: int
    scale: float

    @property
    def starts(self) -> range:
        return range(0, self.padded, self.tile)

    def span(self, start: int) -> tuple[float, float]:
        return start * self.scale, min(self.tile, self.padded - start) * self.scale

    def __str__(self) -> str:
        return f"{self.name} = {self.size:,}" + f" → {self.padded:,}" * (self.padded > self.size)


def matmul(
    m: int,
    n: int,
    k: int,
    *,
    tile_m: int | None = None,
    tile_n: int | None = None,
    tile_k: int | None = None,
    pad: int = 64,
    tasks: int = 1,
) -> View:
    """[m, k] times [n, k], tile by tile. n and k are padded to multiples of `pad`. A tile left out is a whole side."""
    sizes = {"m": whole("m", m, 1, 2**20), "n": whole("n", n, 1, 2**20), "k": whole("k", k, 1, 2**20)}
    pad, tasks = whole("pad", pad, 1, 2**20), whole("tasks", tasks)
    padded = {name: size if name == "m" else -(-size // pad) * pad for name, size in sizes.items()}
    rows, columns, depth = (
        _Side(
            name,
            size,
            padded[name],
            padded[name] if tile is None else whole(f"tile_{name}", tile),
            max(_LONGEST / max(padded.values()), _SHORTEST / padded[name]),
        )
        for (name, size), tile in zip(sizes.items(), (tile_m, tile_n, tile_k), strict=True)
    )
    matrices = {"left": (36.0, rows, depth), "right": (366.0, columns, depth), "result": (696.0, rows, columns)}
    base = Drawing()
    for name, matrix in matrices.items():
        _matrix(base, name, *matrix)
    bottom = _TOP + max(side.padded * side.scale for side in (rows, columns))
    names = {"data": "faint", "padding: zeros": HATCH, "read now": "sky", "written now": "orange", "finished": "green"}
    top = base.legend(bottom + 10, names)
    firsts = (side.starts[:MOST_STEPS] for side in (rows, columns, depth))
    steps = list(islice(product(*firsts), MOST_STEPS))
    count = len(rows.starts) * len(columns.starts) * len(depth.starts)

    def tile(name: str, row: int, column: int) -> Box:
        x, down, across = matrices[name]
        (y, height), (left, width) = down.span(row), across.span(column)
        return x + left, _TOP + y, max(width, 1), max(height, 1)

    def data(name: str, row: int, column: int) -> Box:
        """The part of a tile that is not padding."""
        (_, down, across), (x, y, width, height) = matrices[name], tile(name, row, column)
        real_width, real_height = (across.size - column) * across.scale, (down.size - row) * down.scale
        return x, y, min(width, max(real_width, 0)), min(height, max(real_height, 0))

    def draw(step: int) -> Drawing:
        (row, column, inner), drawing = steps[step], Drawing()
        finished = list(dict.fromkeys(each[:2] for each in steps[: step + 1]))[:-1]
        for each in finished:
            drawing.box(*tile("result", *each), "green", opacity=0.5)
        for name, at, fill in (
            ("left", (row, inner), "sky"),
            ("right", (column, inner), "sky"),
            ("result", (row, column), "orange"),
        ):
            drawing.box(*tile(name, *at), fill, opacity=0.2, tile=f"{name} {at[0]} {at[1]}")
            drawing.box(*data(name, *at), fill, opacity=0.7)
            drawing.box(*tile(name, *at), "", "ink", weight=2)
        ranges = (
            f"{at:,} to {min(at + side.tile, side.padded) - 1:,}"
            for side, at in zip((rows, columns, depth), steps[step], strict=True)
        )
        who = f"Task {len(finished) % tasks} multiplies" if tasks > 1 else "Multiply"
        drawing.caption(top + 4, "{} rows {} of left by rows {} of right, over k from {}.".format(who, *ranges))
        return drawing

    wasted = 1 - n * k / (padded["n"] * padded["k"])
    plan = f"A plan, and not a kernel's run: {counted(count, 'product')} of tiles."
    summary = f"{plan} Padding takes {percent(wasted)} of the multiply-adds."
    note = "A row of the result needs a row of left; a column needs a row of right, which is stored as [n, k]."
    note += f" The first {len(steps)} products are shown." * (count > len(steps))
    control = Control("step", [f"{number + 1} of {count:,}" for number in range(len(steps))], "steps", 0, 700)
    lines = [f"{side}, in tiles of {side.tile:,}" for side in (rows, columns, depth)]
    question = "Which tiles meet, and how much is padding?"
    return View(Picture("Tiles", question, summary, top + 52, [base, Layer(draw, ("step",))], [control], lines, note))


def _matrix(drawing: Drawing, name: str, x: float, down: _Side, across: _Side) -> None:
    width, height = across.padded * across.scale, down.padded * down.scale
    drawing.text(x, 12, f"{name} [{down.name}, {across.name}]", 18, bold=True)
    drawing.text(x, 37, str(across), 16)
    drawing.text(x - 16, _TOP + max(height / 2, 30), str(down), 16, anchor="middle", turned=True)
    drawing.box(x, _TOP, width, height, HATCH)
    for fill in ("paper", "faint"):
        drawing.box(x, _TOP, across.size * across.scale, down.size * down.scale, fill)
    if across.tile * across.scale >= 3:
        drawing.boxes(((x + start * across.scale, _TOP, 1, height) for start in across.starts), "soft")
    if down.tile * down.scale >= 3:
        drawing.boxes(((x, _TOP + start * down.scale, width, 1) for start in down.starts), "soft")
    drawing.box(x, _TOP, width, height, "", "ink")


def heatmap(
    matrix: npt.ArrayLike,
    question: str,
    *,
    rows: Sequence[object] | str = "row",
    columns: Sequence[object] | str = "column",
) -> View:
    """Values as colours. `rows` and `columns` are each a title for the axis, or a label for every row or column."""
    values = np.asarray(matrix)
    if (
        values.ndim != 2
        or values.dtype.kind not in "biuf"
        or not 0 < min(values.shape) <= max(values.shape) <= LARGEST_SIDE
    ):
        raise ViewError(f"heatmap needs a 2-D array of numbers, with sides of 1 to {LARGEST_SIDE:,}.")
    if not np.isfinite(values := values.astype(np.float64)).all():
        raise ViewError("The matrix holds NaN or infinity, which have no colour.")
    low, high, drawing = float(values.min()), float(values.max()), Drawing()
    left, width, height = 130, min(max(380 * values.shape[1] / values.shape[0], 120), 700), 380
    size = tuple(side * max(512 // side, 1) for side in values.shape)
    drawing.image(
        left, 4, width, height, data_url(_colours((values - low) / (high - low or 1)), "png", (size[1], size[0]))
    )
    drawing.image(left + width + 24, 4, 20, height, data_url(_colours(np.linspace(1, 0, 64)[:, None]), "png", (1, 64)))
    for share in (0, 0.5, 1):
        drawing.text(left + width + 50, 12 + (height - 16) * share, f"{high - share * (high - low):.3g}", 15)
    for place, label in _labels("rows", rows, values.shape[0], height):
        drawing.text(left - 6, 4 + place, label, 14, anchor="end", room=left - 30)
    for place, label in _labels("columns", columns, values.shape[1], width):
        turned = not isinstance(columns, str)
        drawing.text(
            left + place,
            height + 16 - 6 * turned,
            label,
            14,
            "ink",
            "end" if turned else "middle",
            turned=turned,
            room=90,
        )
    if isinstance(rows, str):
        drawing.text(left - 60, height / 2, rows, 16, "soft", "middle", turned=True, room=height)
    if isinstance(columns, str):
        drawing.text(left + width / 2, height + 38, columns, 16, "soft", "middle", room=500)
    summary = f"{values.shape[0]:,} rows of {values.shape[1]:,} values, from {low:.3g} (dark) to {high:.3g} (bright)."
    return View(
        Picture("Values", str(question), summary, height + (52 if isinstance(columns, str) else 104), [drawing])
    )


def _colours(shares: np.ndarray) -> np.ndarray:
    stops = np.linspace(0, 1, len(_RAMP))
    return np.stack([np.interp(shares, stops, channel) for channel in _RAMP.T], axis=-1).astype(np.uint8)


def _labels(name: str, given: Sequence[object] | str, count: int, length: float) -> list[tuple[float, str]]:
    if not isinstance(given, str) and len(given) != count:
        raise ViewError(f"The matrix has {count} {name}, but {len(given)} labels are given for them.")
    labels, room = (range(count), 44) if isinstance(given, str) else (given, 15)
    every = int(np.ceil(room * count / length))
    return [((index + 0.5) * length / count, str(labels[index])) for index in range(0, count, every)]
