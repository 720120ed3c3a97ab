"""The workbench for YOLO, whichever machine the lab's kernel is for."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from labkit import graph as graphs
from labkit.models import darknet, yolo
from labkit.models.pictures import Picture
from labkit.models.workbench import GraphDef, Workbench, picture_quantisation
from labkit.models.yolo import detection, editions
from labkit.models.yolo.graphs import OUTPUT, textbook_detector
from labkit.models.yolo.samples import mean_average_precision

CORES = 4
TEXTBOOK_MAP = 0.5709
"""YOLOv3 in int8 on a real card, by a public course repository. The textbook's tiers are read as fractions of it."""

REFERENCE_QUANTISATION = picture_quantisation(std=255.0)


class YoloWorkbench(Workbench):
    """A sample is one of `samples`, or any picture: a file's path or an RGB array."""

    reference_quantisation = REFERENCE_QUANTISATION
    reference_session = MappingProxyType({"core_num": CORES})
    outputs = cut = (OUTPUT,)

    def __init__(self, edition: str, model: str | None = None) -> None:
        self.edition = yolo.edition(edition, model)
        self.description = f"{self.edition.model}; scored on {self.edition.dataset}"
        self.content_hash = self.edition.content_hash
        self.samples = self.edition.samples
        self.textbook_accuracy = TEXTBOOK_MAP if len(self.samples) == editions.WHOLE_COCO else None

    # These need the graph, and so TensorFlow, which is slow to import.

    @functools.cached_property
    def roles(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.edition.detector.roles

    @functools.cached_property
    def replaceable(self) -> Collection[str]:  # type: ignore[override]
        return self.edition.detector.replaceable

    @functools.cached_property
    def input_shapes(self) -> Mapping[str, tuple[int, ...]]:  # type: ignore[override]
        return self.edition.detector.input_shapes

    @functools.cached_property
    def features(self) -> Sequence[str]:  # type: ignore[override]
        return [head.node for head in self.edition.layout.heads]

    def float_graph(self) -> GraphDef:
        return self.edition.graph()

    def pricing_graph(self) -> GraphDef:
        return textbook_detector().graph

    def slots(self, priced: bool = False) -> list[graphs.Slot]:
        detector = textbook_detector() if priced else self.edition.detector
        return [graphs.Slot(detector.replaceable, detector.roles)]

    @property
    def pricing_roles(self) -> Mapping[str, Any]:
        return textbook_detector().roles

    @property
    def pricing_shapes(self) -> Mapping[str, tuple[int, ...]]:
        return textbook_detector().input_shapes

    def calibration(self) -> list[np.ndarray]:
        return [sample.image for sample in self.edition.calibration()]

    def feeds(self, sample: yolo.Sample | Picture) -> dict[str, np.ndarray]:
        return {darknet.INPUT: self.edition.preprocess(_image(sample))}

    def raw_feeds(self, sample: yolo.Sample | Picture) -> dict[str, np.ndarray]:
        return {darknet.INPUT: self.edition.pixels(_image(sample))}

    def decode(self, outputs: Sequence[np.ndarray], sample: yolo.Sample | Picture) -> yolo.Detections:
        shape = sample.shape if isinstance(sample, yolo.Sample) else _image(sample).shape
        return yolo.Detections.unpack(outputs[0], shape, self.edition.class_names)

    def score(self, predictions: Sequence[yolo.Detections]) -> float:
        return mean_average_precision(predictions, self.samples)

    def candidates(self, sample: yolo.Sample | Picture) -> tuple[np.ndarray, np.ndarray]:
        """What suppression starts from: boxes as n x (x1, y1, x2, y2) in pixels, and scores as classes x n."""
        image = _image(sample)
        boxes, scores = detection.decode(self.edition.heads(image), self.edition.layout)
        return boxes.T * np.tile(image.shape[1::-1], 2).astype(np.float32), scores


def _image(sample: yolo.Sample | Picture) -> np.ndarray:
    return sample.image if isinstance(sample, yolo.Sample) else yolo.read_picture(sample)
