"""The right answers to the formulas. Students' copies of labkit leave this file out."""

from __future__ import annotations

import numpy as np


def fold(*channel: float) -> tuple[float, float]:
    """From the three steps at x = 0 and x = 1."""
    mean, var, weight, bias, in_scale, in_zero, out_scale, out_zero, epsilon = channel
    at_0, at_1 = (
        (((x - in_zero) * in_scale - mean) / np.sqrt(var + epsilon) * weight + bias) / out_scale + out_zero
        for x in (0, 1)
    )
    return at_1 - at_0, at_0


def requantise(value: float, lowest: int, highest: int) -> float:
    return float(np.clip(np.rint(value), lowest, highest)) + 0.0
