"""Guesses from a wrong result of the MLU's batched product what the mistake was.

The words name the kind of mistake and never quote a value or a place, so they suit hidden cases too.
"""

from __future__ import annotations

import math

import numpy as np

NEAR = 0.02
"""Of a typical element's size. int16 is far closer than this, and any slip of an index is far further."""
LANES = 64


def diagnose(left: np.ndarray, right: np.ndarray, actual: np.ndarray, scale_0: float, scale_1: float) -> str:
    """`left` is [matrix, m, k], `right` is [matrix, k, n] and `actual` is [matrix, m, n], all in float32."""
    if not np.isfinite(actual).all():
        return (
            "Some results are infinite or NaN. conv multiplies its integer sums by 2**pos, and without pos_0 + pos_1 "
            "there they are far too large for a half."
        )
    if not actual.any():
        return (
            "The result is all zeros. Check that each operand is quantised with its own pos, that conv gets "
            "pos_0 + pos_1, and that you store the buffer that conv wrote."
        )
    expected = left @ right
    wrong = np.abs(actual - expected) > 5 * NEAR * _size(expected)
    if _alike(actual, expected) and not wrong.any():
        return "The results are close, but too coarse. Quantise to int16, with exactly the pos that you are given."
    return (
        _wrong_factor(actual, expected, scale_0, scale_1)
        or _wrong_product(left, right, actual, expected)
        or _wrong_places(actual, expected, wrong)
        or _noise(actual, expected, left.shape[2])
    )


def _size(values: np.ndarray) -> float:
    return math.sqrt(np.square(values).mean())


def _alike(actual: np.ndarray, guess: np.ndarray) -> bool:
    return _size(actual - guess) <= NEAR * _size(guess)


def _wrong_factor(actual: np.ndarray, expected: np.ndarray, scale_0: float, scale_1: float) -> str:
    factor = float(np.vdot(actual, expected) / np.vdot(expected, expected))
    if factor <= 0 or abs(factor - 1) < NEAR or not _alike(actual, factor * expected):
        return ""
    both = scale_0 * scale_1
    causes = (
        (both, "too large by scale_0 * scale_1. Both operands were scaled up, so divide conv's result by both scales"),
        (both**2, "multiplied by both scales a second time. Undo the scales by dividing"),
        (1 / both, "too small by scale_0 * scale_1. Multiply each operand by its scale before you convert it to int16"),
        (scale_0, "too large by scale_0. Divide conv's result by both scales"),
        (scale_1, "too large by scale_1. Divide conv's result by both scales"),
        (1 / scale_0, "too small by scale_0. Multiply the left operand by it before you convert that to int16"),
        (1 / scale_1, "too small by scale_1. Multiply the right operand by it before you convert that to int16"),
        (scale_0 / scale_1, "off by the ratio of the two scales. Each operand has a scale of its own"),
        (scale_1 / scale_0, "off by the ratio of the two scales. Each operand has a scale of its own"),
        (2.0 ** round(math.log2(factor)), "off by a power of two. The pos that conv takes is pos_0 + pos_1"),
    )
    guess, cause = min(causes, key=lambda cause: abs(factor / cause[0] - 1))
    if abs(factor / guess - 1) > NEAR / 4:
        cause = "off by the same factor. Follow both scales and both positions from the operands to the result"
    return f"Every result is {cause}."


def _wrong_product(left: np.ndarray, right: np.ndarray, actual: np.ndarray, expected: np.ndarray) -> str:
    count, k, n = right.shape
    if _alike(actual, left @ right.mT.reshape(count, k, n)):
        return "The right operand was read as [k, n]. It is stored [n, k]: each of its rows is already one filter."
    if _alike(actual, expected.mT.reshape(expected.shape)):
        return "The result is transposed. The left rows are conv's pixels, and the right rows are its filters."
    for whole in {k // step * step for step in (32, 64, 128, 256, 512, 1024, 2048)} - {0, k}:
        if _alike(actual, left[..., :whole] @ right[:, :whole]):
            return "The tail of each sum is lost. Round k up to a multiple of 64, not down, and pad with zeros."
    if count > 1 and any(_alike(actual, guess) for guess in (left @ right[:1], left[:1] @ right, expected[:1])):
        return "Every product uses the first matrix of an operand. Move both pointers on for each matrix of the batch."
    return ""


def _wrong_places(actual: np.ndarray, expected: np.ndarray, wrong: np.ndarray) -> str:
    count, m, n = actual.shape
    bad_matrices, bad_rows, bad_columns = (np.asarray(wrong.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1)))
    if n > LANES and m > 8 and _columns_moved(actual[0], expected[0]):
        return (
            "The columns of the result are right, but in the wrong order. WRAM deals the filters across its 64 lanes: "
            "before the copy, filter c must be in row (c % 64) * (co // 64) + c // 64."
        )
    if wrong.mean() > 0.001 and not actual[wrong].any():
        return "Part of the result is zero. Check that every tile, the last one too, is multiplied before it is stored."
    if count > 1 and not bad_matrices[0]:
        return (
            "The first matrix is right, and later ones are not. Each begins m * k further into left, n * k into right "
            "and m * n into dst. Check also for a buffer that still holds the matrix before."
        )
    if m > 1 and not bad_rows[0]:
        if not bad_rows[1]:
            return (
                "The first rows are right, and later ones are not. Check where each tile of rows is loaded from and "
                "stored to, the short last tile, and which half of a double buffer each turn uses."
            )
        return (
            "Only the first row is right. Rows are padded on the chip and not in GDRAM, so each copy needs two "
            "different strides, both in bytes."
        )
    if n > 1 and not bad_columns[0]:
        return (
            "The first columns are right, and later ones are not. Check where each block of filters is loaded from, "
            "its layout in WRAM, and the short last block."
        )
    return ""


def _columns_moved(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Whether many columns equal one of the right result's, other than their own."""
    distances = np.square(actual).sum(0)[:, None] + np.square(expected).sum(0) - 2 * actual.T @ expected
    found = distances.min(axis=1) <= NEAR**2 * np.square(actual).sum(0)
    return bool((found & (distances.argmin(axis=1) != np.arange(len(found)))).mean() > 0.2)


def _noise(actual: np.ndarray, expected: np.ndarray, k: int) -> str:
    if np.vdot(actual, expected) > 0.5 * actual.size * _size(actual) * _size(expected) > 0 and (
        _size(actual) < 0.95 * _size(expected)
    ):
        return (
            "The results follow the right ones, but are too small, as when an operand saturates. The left operand "
            "takes scale_0 and pos_0, and the right one scale_1 and pos_1."
        )
    if k % LANES:
        return (
            "k is not a multiple of 64 here. conv also sums over the padding, so it must be zero on one side at least, "
            "each time that a buffer is used. Check too that each padded row starts at a multiple of the padded k."
        )
    return (
        "The results do not follow from the operands. Check that conv gets ci = k, h = m and co = n, that offsets "
        "count elements while copies count bytes, and that quantise converts each operand to int16, just once."
    )
