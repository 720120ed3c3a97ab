"""The self-check of the operator in NumPy, which both lessons have."""

from __future__ import annotations

import numpy as np

from labkit.labs import PythonExercise, find
from labkit.labs.bmm.products import Product

ATTRS = {"adj_x": False, "adj_y": True}


def in_numpy(lab: str) -> PythonExercise:
    def operands() -> list[list[np.ndarray]]:
        products = Product.plain(1, 1, 2, 3, 4), Product.plain(2, 3, 63, 63, 63)
        return [find(lab).problem.posed(product.case("lesson")).make_inputs() for product in products]

    def objection(result: object, left: np.ndarray, right: np.ndarray) -> str:
        problem = find(lab).problem
        expected = problem.reference([left, right], ATTRS)
        if not isinstance(result, np.ndarray) or result.shape != expected.shape:
            return (
                f"For left {left.shape} and right {right.shape}, the result must be an array of shape {expected.shape}."
            )
        if result.dtype != np.float16:
            return f"The result is {result.dtype}. Sum in float32, and round the result to half at the end."
        if not np.allclose(result, expected, rtol=0.01, atol=0.002):
            plain = "Element [i, j] is the sum over row i of left times row j of right."
            return f"The values differ. {problem.diagnose([left, right], ATTRS, result) or plain}"
        return ""

    return PythonExercise(operands, objection, "It agrees with TensorFlow's own nodes, with adj_y = True.")
