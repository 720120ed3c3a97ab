"""Guesses from a wrong result of the SBC kernel what the mistake was.

The words name the kind of mistake and never quote a value or a place, so they suit hidden cases too.
"""

from __future__ import annotations

import itertools

import numpy as np

NEAR = 0.3
"""Half has steps of 0.25 from 256 up, so two ways of computing one value may differ by that much."""


def diagnose(images: np.ndarray, actual: np.ndarray, means: np.ndarray) -> str:
    """`images` and `actual` are batch x height x width x 3."""
    if not np.isfinite(actual).all():
        return "Some results are infinite or NaN. Look for a division by zero, or a half that grew past 65,504."
    batch = len(images)
    source, result = images.reshape(-1, 3).astype(np.float32), actual.reshape(-1, 3).astype(np.float32)
    means = means.astype(np.float32)
    wrong = np.abs(result - (source - means)) > NEAR
    if not wrong.any():
        return "The results are close, but the means are not quite 123.68, 116.78 and 103.94, rounded to half."

    wrong_images = wrong.reshape(batch, -1).mean(axis=1)
    if batch > 1 and wrong_images[0] == 0 and (wrong_images[1:] > 0.9).all():
        return "Only the first image is right. Loop over batch_num, and move both pointers on by one image each time."

    # The tests below need only a sample of the pixels that have something wrong in them.
    pixels = np.flatnonzero(wrong.any(axis=1))
    pixels = pixels[:: max(1, len(pixels) // 20_000)]
    everywhere = wrong.any(axis=1).mean() > 0.95
    return _pattern(source[pixels], result[pixels], wrong[pixels], means, everywhere)


def _pattern(source: np.ndarray, result: np.ndarray, wrong: np.ndarray, means: np.ndarray, everywhere: bool) -> str:
    def explained_by(*guesses: np.ndarray | float) -> bool:
        matches = np.logical_or.reduce([np.abs(result - guess) <= NEAR for guess in guesses])
        return bool(matches[wrong].mean() > 0.98)

    if explained_by(0.0):
        if everywhere:
            return "The output is all zeros. Copy the input into the tile before you subtract, and store that tile."
        return "Part of the output is zero. Check that every tile, the last one too, is loaded, computed and stored."
    if explained_by(source):
        if everywhere and wrong.mean() > 0.95:
            return "The output is a copy of the input. Subtract the means, and store the buffer that holds the result."
        return (
            "Part of the input came through with no mean subtracted, as when the tail of a tile is lost. "
            "Copies count bytes and vector operations count elements: check that both cover the whole tile, "
            "and that the mask is filled to its end."
        )
    if explained_by(source + means):
        return "The means were added. Subtract them."
    if explained_by(means - source):
        return "Every sign is the wrong way round. Compute pixel - mean: the mask comes after the source."
    if explained_by(source - 2 * means):
        return "Some elements had their mean subtracted twice. Check whether tiles, or cores' shares, overlap."
    if explained_by(source - means[::-1]):
        return "The means are in blue, green, red order. The image is RGB, so 123.68 comes first."
    if explained_by(*(source - mean for mean in means)):
        return (
            "Means are subtracted from the wrong channels. The mask must be whole pixels as well as whole vectors "
            "(192 elements are both), and every tile must start on a red value, at a multiple of 3."
        )
    subtracted = source - result
    if all(np.ptp(subtracted[:, channel]) <= 2 * NEAR for channel in range(3)):
        channels = itertools.compress(("red", "green", "blue"), wrong.mean(axis=0) > 0.5)
        return (
            f"The wrong amount is subtracted from {' and '.join(channels) or 'some channels'}. "
            "The means are 123.68, 116.78 and 103.94."
        )
    return (
        "The wrong results do not follow from the inputs at the same places. Check that each tile is stored at the "
        "offset it was loaded from, and that offsets count elements while copies count bytes."
    )
