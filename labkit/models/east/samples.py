"""A picture together with the words that are known to be in it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Point = tuple[float, float]  # x then y, in pixels from the top left corner
UNREADABLE = "###"


@dataclass(frozen=True)
class Word:
    """One entry of ground truth."""

    corners: tuple[Point, ...]  # four, clockwise from the word's top left
    text: str

    @property
    def ignored(self) -> bool:
        """Whether finding this word, or missing it, leaves the score alone."""
        return self.text == UNREADABLE


@dataclass(frozen=True, eq=False)
class Sample:
    """A picture and its ground truth."""

    name: str
    words: tuple[Word, ...]
    load: Callable[[], np.ndarray] = field(repr=False)  # so that 500 photographs need not be in memory together

    @property
    def image(self) -> np.ndarray:
        """uint8, height x width x RGB."""
        return self.load()
