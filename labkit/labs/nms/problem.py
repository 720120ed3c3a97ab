"""What a variant of suppression changes: the four numbers that give a box, and which of equal scores wins."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.models.yolo import detection

FORMS = {"corners": "x1, y1, x2, y2", "sizes": "x1, y1, width, height", "centres": "x, y, width, height"}
"""In the last, x and y are the middle of the box."""


@dataclass(frozen=True)
class Problem:
    form: str = "corners"
    last_wins: bool = False
    """Whether the highest index wins among equal scores, and not the lowest."""

    @classmethod
    def drawn(cls, random: np.random.Generator) -> Problem:
        return cls(str(random.choice(["sizes", "centres"])), bool(random.integers(2)))

    def given(self, corners: Any, join: Any = np.concatenate) -> Any:
        """Four planes of corners, in this form. With ``tf.concat`` to join them, they may be tensors."""
        if self.form == "corners":
            return corners
        low, high = corners[:2], corners[2:]
        return join([low if self.form == "sizes" else (low + high) * 0.5, high - low], 0)

    def corners(self, given: Any, join: Any = np.concatenate) -> Any:
        if self.form == "corners":
            return given
        place, size = given[:2], given[2:]
        return join([place, place + size] if self.form == "sizes" else [place - size * 0.5, place + size * 0.5], 0)

    def ordered(self, array: np.ndarray) -> np.ndarray:
        """Turns boxes or scores round where the last wins, so that the first does. It is its own inverse."""
        return np.ascontiguousarray(array[..., ::-1]) if self.last_wins else array

    def posed(self, corners: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
        """Inputs of the published problem as inputs of this one, in which the same boxes win."""
        return [self.ordered(self.given(corners)), self.ordered(scores)]

    def published(self, boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `posed`."""
        return self.ordered(self.corners(boxes)), self.ordered(scores)

    def indices(self, indices: np.ndarray, count: int) -> np.ndarray:
        """Where `ordered` puts these boxes. A number that is no index stays as it is."""
        return np.where(self.last_wins & (indices >= 0) & (indices < count), count - 1 - indices, indices)

    def suppress(self, boxes: np.ndarray, scores: np.ndarray, *limits: Any) -> np.ndarray:
        """The indices of the boxes that are kept, best first."""
        return self.indices(detection.suppress(*self.published(boxes, scores), *limits), len(scores))

    def reworded(self, advice: str) -> str:
        """Advice on the published problem, for this one."""
        if "lowest index" in advice and self.last_wins:
            advice = advice.replace("lowest index", "highest index")
            return advice.replace("only with a score that is strictly larger", "with an equal score too")
        if "lowest index" in advice or self.form == "corners":
            return advice
        reminder = f"In your course a box is given as {FORMS[self.form]}, so work out its corners first."
        return f"{advice.replace(' and unchanged', '')} {reminder}"


PUBLISHED = Problem()
