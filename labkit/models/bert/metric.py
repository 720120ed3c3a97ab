"""SQuAD 1.1's two measures: exact match, and F1 over the words of an answer."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from labkit.errors import LabkitError
from labkit.models.bert.questions import Question

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Score:
    """Means over the questions, from 0 to 1."""

    f1: float
    exact_match: float

    def __str__(self) -> str:
        return f"F1 {self.f1:.3f}, exact match {self.exact_match:.3f}"


def words(text: str) -> list[str]:
    """Case, ASCII punctuation and articles make no difference to an answer."""
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def f1(given: str, right: str) -> float:
    said, meant = Counter(words(given)), Counter(words(right))
    shared = (said & meant).total()
    return 2 * shared / (said.total() + meant.total()) if shared else 0.0


def score(texts: Sequence[str], questions: Sequence[Question]) -> Score:
    """Each question is scored against whichever of its known answers suits the given one best."""
    if len(texts) != len(questions) or not questions:
        raise LabkitError(f"There are {len(questions)} questions and {len(texts)} answers. Give one for each.")
    if unknown := [question.text for question in questions if not question.answers]:
        raise LabkitError(f"The question {unknown[0]!r} has no known answer to score against.")
    pairs = list(zip(texts, questions, strict=True))
    return Score(
        fmean(max(f1(text, right) for right in question.answers) for text, question in pairs),
        fmean(words(text) in map(words, question.answers) for text, question in pairs),
    )
