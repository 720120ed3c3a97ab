"""Detected text on its picture, with the ground truth."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.views import page
from labkit.views.page import View, ViewError

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw

LONGEST_SIDE = 1280
"""A larger picture is shrunk, to keep the notebook small."""
_CASING = "#000000"
"""Drawn under each outline, so that it shows on any background."""


def detections(image: np.ndarray, found: Any, truth: Sequence[Any] = ()) -> View:
    """`found` has ``.boxes``, or is n x 4 x 2 corners in pixels. Each of `truth` has ``.corners`` and ``.ignored``."""
    from PIL import Image, ImageDraw

    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        raise ViewError("The picture must be a uint8 array of height x width x 3, such as sample.image.")
    boxes = _corners(getattr(found, "boxes", found))
    readable = _corners([word.corners for word in truth if not word.ignored])
    unreadable = _corners([word.corners for word in truth if word.ignored])

    picture = Image.fromarray(image)
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    scale, pen = picture.width / image.shape[1], ImageDraw.Draw(picture)
    for outlines, colour, dashed in (
        (boxes, page.ORANGE, False),
        (unreadable, page.GREY, True),
        (readable, page.SKY, True),
    ):
        for corners in outlines:
            _outline(pen, np.clip(corners * scale, -LONGEST_SIDE, 2 * LONGEST_SIDE), colour, dashed)
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85, subsampling=0)

    summary, paints = f"Boxes found: {len(boxes)}.", {"solid: found by the model": page.ORANGE}
    if len(truth):
        summary += f" Readable words in the ground truth: {len(readable)}."
        paints["dashed: ground truth"] = _dashes(page.SKY)
    if len(unreadable):
        paints["grey: unreadable, so not scored"] = _dashes(page.GREY)
    body = (
        f'<img alt="{summary}" style="width:100%;max-width:{min(picture.width, 900)}px" '
        f'src="data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}">{page.legend(paints)}'
    )
    lines = ["  ".join(f"({x:.0f}, {y:.0f})" for x, y in corners) for corners in boxes]
    return page.framed("Where is the text?", summary, body, lines)


def _corners(boxes: Any) -> np.ndarray:
    try:
        corners = np.asarray(boxes, np.float64)
    except (TypeError, ValueError):
        corners = np.array(np.nan)
    if corners.size and (corners.shape[1:] != (4, 2) or not np.isfinite(corners).all()):
        raise ViewError("Boxes must be n x 4 x 2 finite numbers: four corners each, as x and y.")
    return corners.reshape(-1, 4, 2)


def _outline(pen: ImageDraw, corners: np.ndarray, colour: str, dashed: bool) -> None:
    strokes = []
    for start, end in pairwise([*corners, corners[0]]):
        # An odd number of pieces puts a dash at both ends of a side.
        pieces = 2 * int(np.linalg.norm(end - start) / 18) + 1 if dashed else 1
        points = np.linspace(start, end, pieces + 1).tolist()
        strokes += [[*points[index], *points[index + 1]] for index in range(0, pieces, 2)]
    thickness = 2 if dashed else 4
    for fill, width in ((_CASING, thickness + 2), (colour, thickness)):
        for stroke in strokes:
            pen.line(stroke, fill=fill, width=width)


def _dashes(colour: str) -> str:
    return f"repeating-linear-gradient(90deg,{colour} 0 6px,transparent 6px 8px)"
