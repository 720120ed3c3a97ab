"""What quantised batch norm computes, in float64, and the algebra that both machines share."""

# mypy: allow-untyped-defs

from __future__ import annotations

import math
from typing import Any

import numpy as np

EPSILON = 1e-5


def unrounded(
    input: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    input_scale: float,
    input_zero_point: int,
    output_scale: float,
    output_zero_point: int,
    weight: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    epsilon: float = EPSILON,
) -> np.ndarray:
    """The three steps as they are defined, before the rounding."""

    def by_channel(vector: Any, default: float = 0) -> np.ndarray:
        return np.asarray(default if vector is None else vector, np.float64).reshape(-1, 1, 1)

    real = (input.astype(np.float64) - input_zero_point) * input_scale
    normalised = (real - by_channel(mean)) / np.sqrt(by_channel(var) + epsilon) * by_channel(weight, 1)
    return (normalised + by_channel(bias)) / output_scale + output_zero_point


def requantised(values: np.ndarray, dtype: Any) -> np.ndarray:
    """To the nearest whole number, with halves to even, and saturated to the type."""
    limits = np.iinfo(dtype)
    return np.clip(np.rint(values), limits.min, limits.max).astype(dtype)


def reference(input: np.ndarray, *arguments: Any, **keywords: Any) -> np.ndarray:
    """The operator in NumPy. It takes what `unrounded` takes."""
    return requantised(unrounded(input, *arguments, **keywords), input.dtype)


def normalising(mean, var, weight, bias, epsilon):
    """Batch norm of real numbers, as a slope and an intercept. Each machine compiles this and the next, for doubles."""
    slope = weight / math.sqrt(var + epsilon)
    assert abs(slope) + abs(mean) + abs(bias) < math.inf, "Each statistic must be finite, and var + epsilon above 0."
    return slope, bias - slope * mean


def chained(first, second, third):
    """The slope and the intercept of three straight-line maps, one after another."""
    slope, intercept = second[0] * first[0], second[0] * first[1] + second[1]
    return third[0] * slope, third[0] * intercept + third[1]
