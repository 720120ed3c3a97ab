"""From YOLO's heads to its detections, in NumPy: the reference for the operator Yolov3DetectionOutput."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from labkit.models.darknet import Head
from labkit.models.yolo.architectures import ANCHORS, CLASSES, SIDE

CONFIDENCE_THRESHOLD = 0.005
NMS_THRESHOLD = 0.45
MOST_BOXES = 1024
HEADER = 64  # values before an image's rows; the first is the number of rows
ROW = 7  # batch, class, score, x1, y1, x2, y2


@dataclass(frozen=True)
class Layout:
    """All that decoding needs to know about a network."""

    height: int
    width: int
    heads: tuple[Head, ...]

    @property
    def classes(self) -> int:
        return self.heads[0].classes

    def shapes(self, batch: int = 1) -> list[tuple[int, int, int, int]]:
        return [(batch, head.rows, head.columns, len(head.anchors) * (5 + head.classes)) for head in self.heads]

    def priors(self) -> np.ndarray:
        """For each box, in the heads' own order: its cell's column and row, the cell's size, and its anchor's size."""
        tables = []
        for head in self.heads:
            row, column, anchor = np.indices((head.rows, head.columns, len(head.anchors))).reshape(3, -1)
            cell = np.tile([1 / head.columns, 1 / head.rows], (len(row), 1))
            tables.append(
                np.column_stack([column, row, cell, np.array(head.anchors)[anchor] / (self.width, self.height)])
            )
        return np.concatenate(tables).astype(np.float32)

    def attributes(self, batch: int = 1) -> dict[str, int | float | list[int] | list[float]]:
        """Those of Yolov3DetectionOutput, with the course's thresholds."""
        sides = [side for head in self.heads for anchor in head.anchors for side in anchor]
        return {
            "batchNum": batch,
            "inputNum": len(self.heads),
            "classNum": self.classes,
            "maskGroupNum": len(self.heads[0].anchors),
            "maxBoxNum": MOST_BOXES,
            "netw": self.width,
            "neth": self.height,
            "confidence_thresh": CONFIDENCE_THRESHOLD,
            "nms_thresh": NMS_THRESHOLD,
            "inputWs": [head.columns for head in self.heads],
            "inputHs": [head.rows for head in self.heads],
            "biases": [int(side) if side == int(side) else side for side in sides],
        }


TEXTBOOK_LAYOUT = Layout(
    SIDE, SIDE, tuple(Head(f"head_{n}", 13 << n, 13 << n, ANCHORS[6 - 3 * n : 9 - 3 * n], CLASSES) for n in range(3))
)


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects found in one picture, best first."""

    boxes: np.ndarray  # n x (x1, y1, x2, y2), in the picture's pixels
    scores: np.ndarray
    classes: np.ndarray
    class_names: Sequence[str] = field(default=(), repr=False)

    @classmethod
    def unpack(cls, output: np.ndarray, image_shape: Sequence[int], class_names: Sequence[str] = ()) -> Detections:
        """From one image's part of the operator's output. Rows that hold no finite numbers are dropped."""
        rows = rows_of(output).astype(np.float64)
        rows = rows[np.isfinite(rows).all(axis=1)]
        rows = rows[np.argsort(-rows[:, 2], kind="stable")]
        height, width = image_shape[:2]
        classes = rows[:, 1].clip(-1, 2**31).astype(np.int64)
        return cls(rows[:, 3:] * (width, height, width, height), rows[:, 2], classes, class_names)

    def above(self, score: float) -> Detections:
        chosen = self.scores > score
        return Detections(self.boxes[chosen], self.scores[chosen], self.classes[chosen], self.class_names)

    @property
    def labels(self) -> list[str]:
        """Such as "dog 0.93"."""
        names = dict(enumerate(self.class_names))
        return [f"{names.get(kind, kind)} {score:.2f}" for kind, score in zip(self.classes, self.scores, strict=True)]

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"{len(self)} detections: {', '.join(self.labels[:5])}{', ...' if len(self) > 5 else ''}"


def decode(heads: Sequence[np.ndarray], layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """One image's boxes, as 4 planes of x1, y1, x2, y2 from 0 to 1, and their scores, as a plane for each class."""
    raw = np.concatenate([head.reshape(-1, 5 + layout.classes) for head in heads[: len(layout.heads)]]).T
    priors = layout.priors().T
    with np.errstate(over="ignore"):
        squashed = 1 / (1 + np.exp(-raw))
        reach = np.exp(raw[2:4]) * priors[4:] / 2
    centre = (squashed[:2] + priors[:2]) * priors[2:4]
    boxes = np.concatenate([centre - reach, centre + reach]).clip(0, 1)
    return np.ascontiguousarray(boxes), np.ascontiguousarray(squashed[5:] * squashed[4])


def overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Intersection over union of one box with 4 planes of them. It is 0 where both have no area."""
    boxes, box = boxes.astype(np.float64), box.astype(np.float64)[:, None]
    shared = (np.minimum(boxes[2:], box[2:]) - np.maximum(boxes[:2], box[:2])).clip(0).prod(axis=0)
    union = (boxes[2:] - boxes[:2]).prod(axis=0) + (box[2:] - box[:2]).prod() - shared
    return shared / np.where(union > 0, union, 1)


def suppress(
    boxes: np.ndarray, scores: np.ndarray, keep_num: int, thresh_iou: float, thresh_score: float
) -> np.ndarray:
    """The indices of the boxes that are kept, best first. Of equal scores the lowest index wins."""
    kept: list[int] = []
    alive = np.flatnonzero(scores > thresh_score)
    alive = alive[np.argsort(-scores[alive], kind="stable")]
    while alive.size and len(kept) < keep_num:
        kept.append(alive[0])
        alive = alive[1:][overlaps(boxes[:, alive[1:]], boxes[:, alive[0]]) <= thresh_iou]
    return np.array(kept, np.int64)


def pack(
    boxes: np.ndarray, scores: np.ndarray, kept: Sequence[np.ndarray], most: int = MOST_BOXES, image: int = 0
) -> np.ndarray:
    """One image's output, from the indices kept for each class. Of more than `most`, the best stay."""
    classes = np.repeat(np.arange(len(kept)), [len(indices) for indices in kept])
    indices = np.concatenate(kept).astype(np.int64)
    rows = np.column_stack([np.full(len(indices), image), classes, scores[classes, indices], boxes[:, indices].T])
    rows = rows[np.argsort(-rows[:, 2], kind="stable")[:most]]
    output = np.zeros(HEADER + ROW * most, np.float32)
    output[0], output[HEADER : HEADER + rows.size] = len(rows), rows.ravel()
    return output


def rows_of(output: np.ndarray) -> np.ndarray:
    """The rows of one image's output that its count covers."""
    values = output.ravel()
    rows = values[HEADER:].reshape(-1, ROW)
    return rows[: int(np.clip(np.nan_to_num(values[0]), 0, len(rows)))]


def detection_output(heads: Sequence[np.ndarray], layout: Layout, most: int = MOST_BOXES) -> np.ndarray:
    """What the operator gives for a batch, at the course's thresholds, with each image's rows best first."""
    outputs = []
    for image in range(len(heads[0])):
        boxes, scores = decode([head[image] for head in heads], layout)
        kept = [suppress(boxes, plane, most, NMS_THRESHOLD, CONFIDENCE_THRESHOLD) for plane in scores]
        outputs.append(pack(boxes, scores, kept, most, image))
    return np.stack(outputs)
