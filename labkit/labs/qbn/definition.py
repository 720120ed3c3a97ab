"""What quantised batch norm computes, in float64, and the folding that both machines share."""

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


def fold(mean, var, weight, bias, input_scale, input_zero_point, output_scale, output_zero_point, epsilon):
    """One channel's multiplier and offset. Each machine compiles this, and passes it doubles."""
    gain = weight / math.sqrt(var + epsilon) / output_scale
    multiplier = gain * input_scale
    offset = bias / output_scale - gain * mean - multiplier * input_zero_point + output_zero_point
    assert abs(multiplier) + abs(offset) < math.inf, "Each statistic must be finite, and var + epsilon above 0."
    return multiplier, offset
