"""BERT is scored by exact match as well as by F1."""

from __future__ import annotations

from collections.abc import Callable

from labkit.tasks.bert_workbench import BertEvaluation
from labkit.tasks.common.task import Reading
from labkit.tasks.simt.attempt import SimtAttempt


class BertAttempt(SimtAttempt):
    def readers(self) -> dict[str, Callable[[], Reading]]:
        return super().readers() | {"relative_exact_match": self._exact_match}

    def _exact_match(self) -> Reading:
        own, stock = self.edited_evaluation(), self.unedited_evaluation()
        assert isinstance(own, BertEvaluation) and isinstance(stock, BertEvaluation)
        advice = f"With your kernel exact match is {own.exact_match:.3f}, and without it {stock.exact_match:.3f}."
        return Reading(own.exact_match / stock.exact_match if stock.exact_match else 1.0, advice)
