"""What a classifier reads in its digits, and how its loss falls."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

from labkit.text import counted
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing, round_ticks
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError
from labkit.views.problems.boxes import data_url, numbers
from labkit.views.records import named

COLUMNS, MOST_DIGITS = 10, 30
MOST_POINTS, MOST_DOTS = 1000, 40

_CELL = WIDTH / COLUMNS
_SIDE = 84
_LEFT, _TALL = 64, 280
_CURVE_FILLS = ("sky", "orange", "green", "pink")


def digits(images: npt.ArrayLike, probabilities: npt.ArrayLike, labels: npt.ArrayLike) -> View:
    """Grey uint8 images, each over the digit that it was read as. Those that were misread come first."""
    pictures, truth = np.asarray(images), np.ravel(labels)
    chances = numbers("probabilities", probabilities, (10,), "a row for each image")
    if pictures.dtype != np.uint8 or pictures.ndim != 3 or not pictures.size:
        raise ViewError("images must be a uint8 array of n x height x width, such as edition.test.images[:10].")
    if not len(pictures) == len(chances) == len(truth):
        counts = f"{len(pictures)} images, {len(chances)} rows of probabilities and {len(truth)} labels"
        raise ViewError(f"There are {counts}, but there must be as many of each.")
    read = chances.argmax(axis=1)
    shown = np.argsort(read == truth, kind="stable")[:MOST_DIGITS]
    drawing, lines = Drawing(), []
    for place, index in enumerate(shown):
        x, top, is_right = place % COLUMNS * _CELL + 6, place // COLUMNS * (_SIDE + 52) + 3, read[index] == truth[index]
        drawing.image(x, top, _SIDE, _SIDE, data_url(pictures[index], "png", (_SIDE, _SIDE)))
        drawing.box(x, top, _SIDE, _SIDE, stroke="rule" if is_right else "red", weight=1 if is_right else 5)
        said, chance = f"{read[index]}" + ("" if is_right else f", not {truth[index]}"), f"{chances[index].max():.1%}"
        drawing.text(x + _SIDE / 2, top + _SIDE + 15, said, 19, "ink" if is_right else "alert", "middle", bold=True)
        drawing.text(x + _SIDE / 2, top + _SIDE + 35, chance, 14, "soft", "middle")
        lines.append(f"image {index}: {said} ({chance})")
    summary = f"It reads {np.sum(read == truth):,} of {counted(len(truth), 'image')} correctly."
    note = "Under each: the likeliest digit, and the probability that the network gives it. Mistakes come first."
    if len(shown) < len(truth):
        note += f" Sampled: {len(shown)} are shown."
    height = math.ceil(len(shown) / COLUMNS) * (_SIDE + 52)
    return View(Picture("Digits", "What does the network read?", summary, height, [drawing], lines=lines, note=note))


def losses(runs: Mapping[str, npt.ArrayLike]) -> View:
    """The loss at each step of up to four named runs. A short run has a dot for each step."""
    curves = {
        name: numbers(f"The losses of {name!r}", run, (), "one for each step. If they blow up, lower the rate")
        for name, run in named(runs, "losses", len(_CURVE_FILLS)).items()
    }
    if not all(curve.size and curve.min() >= 0 for curve in curves.values()):
        raise ViewError("Each run needs at least one loss, and none below 0.")
    steps, highest = max(2, *map(len, curves.values())), max(curve.max() for curve in curves.values()) or 1.0
    drawing, span, lines = Drawing(), WIDTH - _LEFT - 16, []
    scale = 10.0 ** (1 - math.floor(math.log10(highest)))  # Ticks are whole numbers, so count in small units.
    for share, label in round_ticks(0, highest * scale, 6).items():
        y = 10 + _TALL * (1 - share)
        drawing.line([(_LEFT, y), (_LEFT + span, y)], "faint")
        drawing.text(_LEFT - 10, y, f"{int(label.replace(',', '')) / scale:g}", 14, "soft", "end")
    drawing.text(10, 10 + _TALL / 2, "loss", 15, "soft", "middle", turned=True)
    for (name, curve), fill in zip(curves.items(), _CURVE_FILLS, strict=False):
        kept = range(0, len(curve), -(-len(curve) // MOST_POINTS))
        points = [(_LEFT + span * at / (steps - 1), 10 + _TALL * (1 - float(curve[at] / highest))) for at in kept]
        drawing.line(points, fill, 2.5, tip=name)
        for at, (x, y) in enumerate(points if len(points) <= MOST_DOTS else []):
            drawing.dot(x, y, 5, fill, tip=f"{name}, step {at}: {curve[at]:.6g}")
        lines.append(f"“{name}” goes from {curve[0]:.3g} to {curve[-1]:.3g} in {counted(len(curve), 'step')}.")
    bottom = drawing.axis(_LEFT, span, 10 + _TALL, round_ticks(0, steps - 1), "training step")
    height = drawing.legend(bottom, dict(zip(curves, _CURVE_FILLS, strict=False)))
    note = f"Sampled: at most {MOST_POINTS:,} steps of each run are drawn." if steps > MOST_POINTS else ""
    return View(Picture("Losses", "Is the network learning?", " ".join(lines), height, [drawing], note=note))
