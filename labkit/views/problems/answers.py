"""An answer in its paragraph."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from labkit.views.frame import style
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.view import View
from labkit.views.page import ViewError

SIZE, LINE = 17, 27
MOST_LINES = 24


def answer(question: Any, found: Any) -> View:
    """`question` has ``.text``, ``.paragraph`` and perhaps known answers. `found` has ``.text`` and ``.start``."""
    if not all(hasattr(question, name) for name in ("text", "paragraph", "answers", "answer_start")):
        raise ViewError("Give a question, such as bench.samples[0], and then what model.predict found for it.")
    if not isinstance(getattr(found, "start", None), int) or not isinstance(getattr(found, "text", None), str):
        raise ViewError("The second argument must be what model.predict found for the question.")
    chosen = range(found.start, found.start + len(found.text))
    known = range(0)
    if question.answers and question.answer_start is not None:
        known = range(question.answer_start, question.answer_start + len(question.answers[0]))
    placed = list(_placed(question.paragraph, [chosen.start, chosen.stop, known.start, known.stop]))
    middle = next((line for index, _, line, _, _ in placed if index in chosen), 0)
    count = placed[-1][2] + 1 if placed else 0
    first = max(0, min(middle - MOST_LINES // 2, count - MOST_LINES))

    drawing = Drawing()
    for index, text, line, x, width in placed:
        if first <= line < first + MOST_LINES:
            top = (line - first) * LINE
            if index in chosen:
                drawing.box(x, top + 1, width, LINE - 6, "yellow", part="found")
            if index in known:
                drawing.box(x, top + LINE - 5, width, 4, "blue", part="known")
            if text.strip():
                drawing.text(x, top + LINE / 2 - 2, text, SIZE, "black" if index in chosen else "ink", mono=True)
    labels = {"the model's answer": "yellow"} | ({"the known answer, underlined": "blue"} if known else {})
    height = drawing.legend(min(count, MOST_LINES) * LINE + 8, labels)
    summary = f"The model answers “{found.text}”." if found.text else "The model gives no answer."
    if question.answers:
        summary += f" The known answer is “{question.answers[0]}”."
    note = f"These are {MOST_LINES} of the paragraph's {count} lines." if count > MOST_LINES else ""
    paragraph = question.paragraph
    marked = f"{paragraph[: chosen.start]}[{found.text}]{paragraph[chosen.stop :]}"
    return View(Picture("Answer", question.text, summary, height, [drawing], lines=[marked], note=note))


def _placed(paragraph: str, cuts: list[int]) -> Iterator[tuple[int, str, int, float, float]]:
    """Pieces of words and spaces: where each starts in the paragraph, its text, its line, its x and its width."""
    line, x = 0, 0.0
    for word in re.finditer(r"\s+|\S{1,40}", paragraph):
        is_space = word[0].isspace()
        if not is_space and x + style.measure(word[0], SIZE, mono=True) > style.WIDTH - SIZE:
            line, x = line + 1, 0.0
        starts = [word.start(), *sorted({cut for cut in cuts if word.start() < cut < word.end() and not is_space})]
        for start, end in zip(starts, [*starts[1:], word.end()], strict=True):
            text = " " if is_space else paragraph[start:end]
            width = style.measure(text, SIZE, mono=True)
            yield start, text, line, x, width
            x += width
