"""Non-maximum suppression, one kept box at a time."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np
import numpy.typing as npt

from labkit.text import counted
from labkit.views.frame.picture import Control, Layer, Picture
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError, finite
from labkit.views.problems.boxes import Backdrop, backdrop, corners_of, numbers, outline, tags

MOST_CANDIDATES = 120
MOST_STEPS = 24
_WIDEST, _TALLEST, _ROWS = 660, 480, 16
_FILLS = {"best": "yellow", "kept": "green", "struck": "red", "waiting": "sky"}


@dataclass(frozen=True)
class Round:
    best: int
    struck: list[int]


def overlaps(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intersection and the union of every pair."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared, areas = sides.clip(0).prod(axis=2), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return shared, areas[:, None] + areas - shared


def rounds_of(too_close: np.ndarray) -> list[Round]:
    """For boxes in order of falling score."""
    alive, rounds = np.ones(len(too_close), bool), []
    while alive.any():
        best = int(alive.argmax())
        alive[best] = False
        rounds.append(Round(best, np.flatnonzero(alive & too_close[best]).tolist()))
        alive[rounds[-1].struck] = False
    return rounds


def nms(
    image: np.ndarray | None,
    boxes: npt.ArrayLike,
    scores: npt.ArrayLike,
    thresh_iou: float = 0.45,
    thresh_score: float = 0.0,
    *,
    slider: bool = True,
) -> View:
    """One class's boxes, n x 4 as x1, y1, x2, y2 in pixels, with a slider for the threshold. `image` may be None."""
    given, marks = numbers("boxes", boxes, (4,), "x1, y1, x2, y2"), numbers("scores", scores, (), "one for each box")
    if len(given) != len(marks):
        raise ViewError(f"There are {len(given)} boxes but {len(marks)} scores.")
    if not 0 <= finite("thresh_iou", thresh_iou) <= 1:
        raise ViewError(f"thresh_iou is {thresh_iou}, but it must be from 0 to 1.")
    candidates = int(np.count_nonzero(marks > finite("thresh_score", thresh_score)))
    order = np.argsort(-marks, kind="stable")[: min(candidates, MOST_CANDIDATES)]
    given, marks, base = given[order], marks[order], Drawing()
    place = _plain(base, given) if image is None else backdrop(base, image, _WIDEST, _TALLEST)
    shared, union = overlaps(given)
    thresholds = sorted({*(twentieth / 20 for twentieth in range(1, 20) if slider), float(thresh_iou)})
    runs = [rounds_of(shared > union * threshold) for threshold in thresholds]
    last = min(max(map(len, runs)), MOST_STEPS) + 1
    bottom, left = max(place.height, 24 * (_ROWS + 1)), max(place.width, 480) + 24
    looks = [
        _looks(place, corners, int(index), score)
        for corners, index, score in zip(corners_of(given), order, marks, strict=True)
    ]

    origins = [place.points(corners)[0] for corners in corners_of(given)]

    def draw(step: int, position: int) -> Drawing:
        rounds, drawing = runs[position], Drawing()
        current = rounds[step - 1] if 0 < step < last and step <= len(rounds) else None
        states = _states(len(given), rounds[: step - 1] if current else rounds if step else [], current)
        for state in ("waiting", "struck", "kept", "best"):
            drawing += (shape for box in reversed(states) if states[box] == state for shape in looks[box][state])
        named = (box for state in ("best", "kept") for box in states if states[box] == state)
        tags(
            drawing,
            ((origins[box], f"box {order[box]}", _FILLS[states[box]]) for box in islice(named, MOST_STEPS)),
            place.width,
        )
        listed = [box for box in states if not current or states[box] != "kept"]
        for row, box in enumerate(sorted(listed, key=lambda box: states[box] not in ("best", "struck"))[:_ROWS]):
            overlap = (
                f"{shared[current.best, box] / (union[current.best, box] or 1):.2f}"
                if current and box != current.best
                else ""
            )
            _row(drawing, left, 24 * (row + 1), states[box], [str(order[box]), f"{marks[box]:.2f}", overlap])
        if len(listed) > _ROWS:
            drawing.text(WIDTH, 24 * (_ROWS + 1) + 10, f"and {len(listed) - _ROWS} more", 14, "soft", "end")
        drawing.caption(bottom + 34, _told(step, current, rounds, order, thresholds[position]), 1)
        return drawing

    for x, name in ((60, "box"), (130, "score"), (250, "IoU with best")):
        base.text(left + x, 11, name, 15, "soft", "end")
    base.legend(
        bottom + 6, dict(zip(("best now", "kept", "suppressed now", "still waiting"), _FILLS.values(), strict=True))
    )
    start = thresholds.index(thresh_iou)
    controls = [
        Control("step", ["start", *map(str, range(1, last)), "end"], "steps", last, 1200),
        Control("threshold", [f"{threshold:.2f}" for threshold in thresholds], start=start),
    ]
    summary = "The reference, not your kernel: keep the best box, suppress those that overlap it too much, and repeat."
    note = "Overlap is IoU: the area that two boxes share, over the area that they cover."
    note += f" Sampled: the best {len(given)} of {candidates:,} candidates." * (candidates > len(given))
    lines = [f"keep box {order[each.best]}, suppress {order[each.struck].tolist()}" for each in runs[start]]
    layers: list[Drawing | Layer] = [base, Layer(draw, ("step", "threshold"))]
    return View(Picture("NMS", "Which boxes survive?", summary, bottom + 60, layers, controls, lines, note))


def _plain(drawing: Drawing, boxes: np.ndarray) -> Backdrop:
    width, height = 1.04 * boxes[:, 2:].max(axis=0, initial=1e-9)
    scale = float(min(_WIDEST / width, _TALLEST / height))
    drawing.box(0, 0, width * scale, height * scale, "faint")
    return Backdrop(width * scale, height * scale, scale)


def _looks(place: Backdrop, corners: np.ndarray, index: int, score: float) -> dict[str, Drawing]:
    """A box in each of its states."""
    points, looks = place.points(corners), {state: Drawing() for state in _FILLS}
    for state, weight in (("best", 5), ("kept", 3.5), ("struck", 2.5), ("waiting", 1.5)):
        outline(
            looks[state],
            points,
            _FILLS[state],
            weight,
            state == "struck",
            tip=f"box {index}: {score:.2f}",
            **{state: index},
        )
    return looks


def _states(count: int, done: list[Round], current: Round | None) -> dict[int, str]:
    states = dict.fromkeys(range(count), "waiting")
    for each in done:
        states[each.best] = "kept"
        for box in each.struck:
            del states[box]
    return states | ({current.best: "best", **dict.fromkeys(current.struck, "struck")} if current else {})


def _row(drawing: Drawing, left: float, top: float, state: str, cells: list[str]) -> None:
    drawing.box(left, top, 14, 22, _FILLS[state])
    if state in ("best", "struck"):
        drawing.box(left + 14, top, 242, 22, _FILLS[state], opacity=0.3)
    for x, text in zip((60, 130, 250), cells, strict=True):
        drawing.text(left + x, top + 11, text, 17, anchor="end", bold=state == "best")


def _told(step: int, current: Round | None, rounds: list[Round], order: np.ndarray, threshold: float) -> str:
    if current:
        struck = counted(len(current.struck), "box", "boxes")
        return (
            f"Box {order[current.best]} has the best score left. It is kept, "
            f"and suppresses {struck} with IoU over {threshold:.2f}."
        )
    if step:
        return f"At a threshold of {threshold:.2f}, {len(rounds)} of {counted(len(order), 'box', 'boxes')} remain."
    return f"The model proposes {counted(len(order), 'box', 'boxes')}."
