"""From logits to an answer: the likeliest span of the paragraph, over all of a question's windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labkit.models.bert.windows import Window

LONGEST_ANSWER = 30  # tokens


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
            start, end = window.characters[first][0], window.characters[last][1]
            best = Answer(paragraph[start:end], start, float(sums[first, last]))
    return best
