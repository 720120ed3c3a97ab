"""The self-check of the operator in NumPy, which both lessons have."""

from __future__ import annotations

import numpy as np

from labkit import views
from labkit.labs import PythonExercise, find
from labkit.marking.trials import Trial


def _images() -> list[tuple[np.ndarray]]:
    shapes = ((1, 2, 2, 3), (3, 37, 3, 3), (2, 41, 53, 3))
    return [(np.random.default_rng(shape).integers(0, 256, shape).astype(np.float16),) for shape in shapes]


class InNumpy(PythonExercise):
    keeps_inputs = True

    def __init__(self, lab: str) -> None:
        super().__init__(
            _images, self._objection_to, "It matches the stock nodes bit for bit, so it can judge your kernel."
        )
        self.lab = lab

    def _objection_to(self, result: object, images: np.ndarray) -> str:
        if not isinstance(result, np.ndarray) or result.shape != images.shape:
            return f"The result must be an array of the images' own shape, here {images.shape}."
        if result.dtype != np.float16:
            return f"The result is {result.dtype}. Make the means np.float16, and it will be half too."
        problem = find(self.lab).problem
        if np.array_equal(result, problem.reference(images)):
            return ""
        if problem.op:
            return problem.diagnose(images, result)
        if np.allclose(result, problem.reference(images), rtol=0, atol=0.3):
            return "Very close. Round the means to half before you subtract them, as the stock nodes do."
        return "Check the means, and their order."

    def picture(self, trial: Trial) -> views.View:
        (images,), (result,) = trial.inputs, trial.run.outputs
        missing = np.full(images.shape, not isinstance(result, np.ndarray) or result.shape != images.shape)
        expected = find(self.lab).problem.reference(images)
        return views.elements(images if missing.any() else result, expected, {"images": images}, missing)
