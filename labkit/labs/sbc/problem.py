"""What the operator SBC computes, and the pictures that it is tried on."""

from __future__ import annotations

import numpy as np

from labkit.labs import generator
from labkit.models.east import MEANS

HALF_MEANS = np.array(MEANS, np.float16)
SHADES = (np.arange(255 * 8 + 1) / 8).astype(np.float16)
"""From 0 to 255 in eighths, because a resized photograph is not all whole numbers."""


def reference(images: np.ndarray) -> np.ndarray:
    """What the three stock Subs compute: the difference of two halves, rounded to half."""
    return images - HALF_MEANS


def pictures(seed: int | str, purpose: str, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Noise as large as the means themselves, so that no shortcut comes near the right result."""
    return [SHADES[generator(seed, purpose).integers(len(SHADES), size=shape, dtype=np.uint16)]]
