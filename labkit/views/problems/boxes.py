"""What a model found, on its picture."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from labkit.views.frame import style
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Box, Drawing, Point
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError

MOST_BOXES = 1000
TALLEST = 600
_TAG = 17


@dataclass(frozen=True)
class Backdrop:
    """Where a picture is drawn, at the top left."""

    width: float
    height: float
    scale: float

    def points(self, corners: np.ndarray) -> list[Point]:
        """A closed outline, kept inside the picture."""
        inside = np.clip(corners * self.scale, 0, (self.width, self.height)).tolist()
        return [(x, y) for x, y in (*inside, inside[0])]


def data_url(pixels: np.ndarray, kind: str, size: tuple[int, int]) -> str:
    from PIL import Image

    encoded, picture = io.BytesIO(), Image.fromarray(pixels)
    picture.resize(size, Image.Resampling.NEAREST if kind == "png" else Image.Resampling.LANCZOS).save(
        encoded, kind, quality=82
    )
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def backdrop(drawing: Drawing, image: object, widest: float = WIDTH, tallest: float = TALLEST) -> Backdrop:
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        raise ViewError("The picture must be a uint8 array of height x width x 3, such as sample.image.")
    height, width, _ = image.shape
    scale = min(widest / width, tallest / height)
    stored = min(scale, 1)
    size = max(round(width * stored), 1), max(round(height * stored), 1)
    drawing.image(0, 0, width * scale, height * scale, data_url(image, "jpeg", size))
    return Backdrop(width * scale, height * scale, scale)


def numbers(name: str, given: Any, shape: tuple[int, ...], meaning: str) -> np.ndarray:
    """`given` as an array of n x `shape` finite numbers."""
    try:
        array = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.size and (array.ndim == 0 or array.shape[1:] != shape or not np.isfinite(array).all()):
        raise ViewError(f"{name} must be {' x '.join(map(str, ('n', *shape)))} finite numbers: {meaning}.")
    return array.reshape(-1, *shape)


def corners_of(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def outline(
    drawing: Drawing, points: Sequence[Point], stroke: str, weight: float, dashed: bool = False, **marks: Any
) -> None:
    """With a dark casing, so that it shows on any background."""
    drawing.line(points, "black", weight + 1.5, dashed=dashed, opacity=0.6)
    drawing.line(points, stroke, weight, dashed=dashed, **marks)


def tags(drawing: Drawing, labels: Iterable[tuple[Point, str, str]], right: float) -> None:
    """Each is a corner, a text and a fill. One that would cover an earlier one is left out."""
    taken: list[Box] = []
    for (x, y), text, fill in labels:
        text = style.fitted(text, 220, 14)
        width = style.measure(text, 14) + 6
        x, y = max(min(x - 2, right - width), 0), max(y - _TAG, 0)
        if not any(left - width < x < left + across and abs(y - top) < _TAG for left, top, across, _ in taken):
            taken.append((x, y, width, _TAG))
            drawing.box(*taken[-1], fill)
            drawing.label(taken[-1], text, 14)


def detections(image: np.ndarray, found: Any, truth: Sequence[Any] = ()) -> View:
    """Text. `found` has ``.boxes``, or is n x 4 x 2 corners in pixels. A word of `truth` has corners and ignored."""
    meaning = "four corners each, as x and y"
    if not all(hasattr(word, "corners") and hasattr(word, "ignored") for word in truth):
        raise ViewError("truth must be a sample's words, such as sample.words.")
    readable, unreadable = (
        numbers("truth", [word.corners for word in truth if word.ignored == ignored], (4, 2), meaning)
        for ignored in (False, True)
    )
    boxes = numbers("The boxes", getattr(found, "boxes", found), (4, 2), meaning)
    return _boxed("Where is the text?", image, boxes, (), readable, unreadable)


def objects(image: np.ndarray, boxes: npt.ArrayLike, labels: Sequence[object] = (), truth: npt.ArrayLike = ()) -> View:
    """Objects. `boxes` and `truth` are n x 4: x1, y1, x2 and y2 in pixels."""
    found, real = (
        corners_of(numbers(name, given, (4,), "x1, y1, x2, y2")) for name, given in (("boxes", boxes), ("truth", truth))
    )
    if len(labels) not in (0, len(found)):
        raise ViewError(f"There are {len(found)} boxes but {len(labels)} labels.")
    return _boxed("What is in the picture, and where?", image, found, labels, real, real[:0])


def _boxed(
    question: str,
    image: np.ndarray,
    found: np.ndarray,
    labels: Sequence[object],
    truth: np.ndarray,
    ignored: np.ndarray,
) -> View:
    drawing = Drawing()
    place = backdrop(drawing, image)
    for number, corners in enumerate(found[:MOST_BOXES]):
        outline(
            drawing, place.points(corners), "orange", 3, tip=str(labels[number]) if len(labels) else "", found=number
        )
    for boxes, stroke in ((ignored, "grey"), (truth, "sky")):
        for corners in boxes[:MOST_BOXES]:
            outline(drawing, place.points(corners), stroke, 2, True)
    tags(
        drawing,
        (
            (place.points(corners)[0], str(label), "orange")
            for corners, label in zip(found[:MOST_BOXES], labels, strict=False)
        ),
        place.width,
    )
    names = {"solid: found by the model": "orange"}
    names |= {"dashed: ground truth": "sky"} if len(truth) else {}
    names |= {"dashed: unreadable, so not scored": "grey"} if len(ignored) else {}
    height = drawing.legend(place.height + 6, names)
    summary = f"Boxes found: {len(found):,}." + f" In the ground truth: {len(truth):,}." * bool(len(truth))
    note = f"Only the first {MOST_BOXES:,} are drawn." * (len(found) > MOST_BOXES)
    lines = ["  ".join(f"({x:.0f}, {y:.0f})" for x, y in corners) for corners in found[:MOST_BOXES]]
    lines = [f"{line}  {label}" for line, label in zip(lines, labels, strict=False)] or lines
    return View(Picture("Boxes", question, summary, height, [drawing], lines=lines, note=note))
