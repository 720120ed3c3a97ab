"""Fixed-point numbers as the MLU keeps them: q = round(x * scale / 2**position)."""

from dataclasses import dataclass

import numpy as np

CLIPPING_CANDIDATES = 2.0 ** -(np.arange(33) / 8)
"""The thresholds that a search tries, as fractions of the largest magnitude: from 1 down to 1/16."""
CHANNEL_CLIPPING_CANDIDATES = CLIPPING_CANDIDATES[:6]
"""One channel has too few weights for a far outlier, and each try costs a pass over all of them."""

_DROPPED_BITS = 15
_BINS = 1 << (31 - _DROPPED_BITS)


def largest_integer(bits: int) -> int:
    return 2 ** (bits - 1) - 1


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """The format of one tensor. `position` and `scale` hold one value, or one for each channel."""

    bits: int
    position: np.ndarray
    """The power of two that one integer step is worth, before scaling."""
    scale: np.ndarray
    """From 1 up to 2: stretches the values so that the threshold lands on the largest integer."""

    @classmethod
    def covering(cls, threshold: np.ndarray | float, bits: int) -> "FixedPoint":
        """The format whose largest integer stands for `threshold`. All-zero data has position 0 and scale 1."""
        largest = largest_integer(bits)
        magnitude = np.asarray(threshold, np.float64)
        magnitude = np.where(magnitude > 1e-30, magnitude, largest)  # A float32 cannot hold the factor for less.
        position = np.ceil(np.log2(magnitude / largest))
        return cls(bits, position.astype(np.int32), largest * 2.0**position / magnitude)

    @property
    def factor(self) -> np.ndarray:
        """What a real value is multiplied by before it is rounded."""
        return np.asarray(self.scale / 2.0**self.position, np.float32)

    def integers(self, values: np.ndarray) -> np.ndarray:
        """Rounded to nearest and saturated, still as floats."""
        largest = largest_integer(self.bits)
        return np.clip(np.rint(values * self.factor), -largest - 1, largest)

    def squared_errors(self, values: np.ndarray) -> np.ndarray:
        return np.square(self.integers(values) / self.factor - values)


def histogram(values: np.ndarray) -> np.ndarray:
    """Counts of magnitudes by the top bits of their float32 form, so counts add up without agreeing on a range."""
    bits = np.abs(values.astype(np.float32)).ravel().view(np.uint32)
    return np.bincount(bits >> _DROPPED_BITS, minlength=_BINS)


def search_threshold(counts: np.ndarray, largest: float, bits: int) -> float:
    """The threshold with the least squared error: a lower one clips outliers, but rounds the rest more finely."""
    bins = np.flatnonzero(counts).astype(np.uint32)
    magnitudes = (bins << _DROPPED_BITS).view(np.float32).astype(np.float64)
    thresholds = largest * CLIPPING_CANDIDATES[:, None]
    step = thresholds / largest_integer(bits)
    # A bin is wider than an int16 step, so rounding counts with its mean square, a twelfth of a step squared.
    rounding = np.where(magnitudes < step / 2, magnitudes**2, step**2 / 12)
    errors = np.where(magnitudes > thresholds, (magnitudes - thresholds) ** 2 + rounding, rounding)
    return float(thresholds[np.argmin(errors @ counts[bins]), 0])


def weight_thresholds(weights: np.ndarray, bits: int, search: bool, channel_axis: int | None) -> np.ndarray:
    """One threshold, or one for each channel, shaped to broadcast against the weights."""
    if channel_axis is None:
        largest = float(max(weights.max(), -weights.min()))
        return np.asarray(search_threshold(histogram(weights), largest, bits) if search else largest)
    others = tuple(axis for axis in range(weights.ndim) if axis != channel_axis % weights.ndim)
    per_channel = np.abs(weights).max(axis=others, keepdims=True).astype(np.float64)
    if not search:
        return per_channel
    errors = [
        FixedPoint.covering(per_channel * fraction, bits).squared_errors(weights).sum(axis=others, keepdims=True)
        for fraction in CHANNEL_CLIPPING_CANDIDATES
    ]
    return per_channel * CHANNEL_CLIPPING_CANDIDATES[np.argmin(errors, axis=0)]
