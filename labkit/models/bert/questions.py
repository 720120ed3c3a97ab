"""A question about a paragraph, as SQuAD has them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    text: str
    paragraph: str
    answers: tuple[str, ...] = ()  # each is a passage of the paragraph, and any of them counts as right
    answer_start: int | None = None  # the character at which the first of them begins
