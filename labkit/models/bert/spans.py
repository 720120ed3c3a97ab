"""From logits to an answer: the likeliest span of the paragraph, over all of a question's windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labkit.models.bert.windows import Window

LONGEST_ANSWER = 30  # tokens
_FIRST_IDEOGRAPH = "\u2e80"  # from here on, scripts put no spaces between their words


@dataclass(frozen=True)
class Answer:
    text: str
    start: int  # the character of the paragraph at which it begins
    logit: float  # of its first token as a start, plus its last as an end

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def decode(paragraph: str, windows: Sequence[Window], logits: np.ndarray) -> Answer:
    """`logits` is [window, token, 2]. Only the paragraph's tokens count, so "no answer" is never chosen.

    Logits that are not finite count for nothing. If there are no others, the answer is empty.
    """
    best = Answer("", 0, -np.inf)
    for window, values in zip(windows, logits, strict=True):
        count = len(window.characters)
        own = values[window.paragraph_at : window.paragraph_at + count]
        starts, ends = np.where(np.isfinite(own), own, -np.inf).T
        lengths = np.arange(count) - np.arange(count)[:, None]
        allowed = (lengths >= 0) & (lengths < LONGEST_ANSWER) & np.array(window.may_start)[:, None]
        sums = np.where(allowed, starts[:, None] + ends, -np.inf)
        first, last = divmod(int(sums.argmax()), count)
        if sums[first, last] > best.logit:
            start, end = _whole_words(paragraph, window.characters[first][0], window.characters[last][1])
            best = Answer(paragraph[start:end], start, float(sums[first, last]))
    return best


def _whole_words(paragraph: str, start: int, end: int) -> tuple[int, int]:
    """A token may be a piece of a word, and a piece is never the answer."""

    def is_inside_a_word(place: int) -> bool:
        pair = paragraph[max(place - 1, 0) : place + 1]
        return len(pair) == 2 and pair.isalnum() and max(pair) < _FIRST_IDEOGRAPH

    while is_inside_a_word(start):
        start -= 1
    while is_inside_a_word(end):
        end += 1
    return start, end
