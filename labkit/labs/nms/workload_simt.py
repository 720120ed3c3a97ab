"""The scenes that time suppression on the GPU. A seed draws every box and score anew, but the same amount of work."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.labs import generator
from labkit.labs.nms.boxes import too_close
from labkit.labs.nms.workbench_simt import CANDIDATES, KEEP_NUM
from labkit.models.yolo.detection import CONFIDENCE_THRESHOLD, NMS_THRESHOLD, suppress

BOXES_PER_OBJECT = 16
CLEARANCE = 1e-4
"""The least distance of an IoU from the threshold: ample for float32, and too little for half."""


@dataclass(frozen=True)
class Scene:
    classes: int
    count: int
    busy: int
    """The classes that have any box above the threshold. The next three are for each of those."""
    objects: int
    """Each is a cluster of boxes that all score well."""
    strays: int
    """Further boxes that score well by chance."""
    kept: int
    keep_num: int = 64
    thresh_score: float = 1 / 16

    def __str__(self) -> str:
        return f"a scene of {self.count:,} boxes in {self.classes} classes"

    @property
    def attrs(self) -> dict[str, Any]:
        return {"keep_num": self.keep_num, "thresh_iou": NMS_THRESHOLD, "thresh_score": self.thresh_score}

    def drawn(self, seed: int | str) -> tuple[np.ndarray, np.ndarray]:
        """Four planes of corners, and a plane of scores for each class."""
        random, objects = generator(seed, str(self)), self.count // BOXES_PER_OBJECT
        owner = random.permutation(self.count) % objects
        centres, reach = random.uniform(50, 366, (2, objects)), random.uniform(15, 45, (2, objects))
        boxes = np.concatenate([centres - reach, centres + reach])[:, owner] + random.uniform(-6, 6, (4, self.count))
        boxes = boxes.astype(np.float32)
        scores = random.random((self.classes, self.count), np.float32) * np.float32(self.thresh_score / 2)
        for label in random.permutation(self.classes)[: self.busy]:
            scores[label] = np.maximum(scores[label], self._good_scores(random, boxes, owner))
        return boxes, scores

    def _good_scores(self, random: np.random.Generator, boxes: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """Drawn until the right number of boxes is kept. Many are equal, or differ only in their last bits."""
        limits = NMS_THRESHOLD, self.thresh_score
        while True:
            in_cluster = np.isin(owner, random.permutation(owner.max() + 1)[: self.objects])
            good = np.argsort(random.random(self.count) - in_cluster)[: self.objects * BOXES_PER_OBJECT + self.strays]
            scores = np.zeros(self.count, np.float32)
            scores[good] = random.choice(random.uniform(0.1, 0.9, len(good) // 4), len(good))
            scores.view(np.int32)[good] += random.integers(4, size=len(good), dtype=np.int32)
            right_count = len(suppress(boxes, scores, self.keep_num, *limits)) == self.kept
            if right_count and not too_close(boxes, scores, *limits, CLEARANCE).size:
                return scores


SCENES = (
    Scene(classes=8, count=1024, busy=8, objects=7, strays=18, kept=21),
    Scene(classes=6, count=1392, busy=6, objects=10, strays=25, kept=28),
    Scene(80, CANDIDATES, busy=9, objects=1, strays=4, kept=5, keep_num=KEEP_NUM, thresh_score=CONFIDENCE_THRESHOLD),
)
"""Two crowds, and the shape that the model gives the operator, as sparse as a photograph."""
