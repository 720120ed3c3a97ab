"""The terms that a language gives for the MLU's messages."""

from __future__ import annotations

from abc import ABC, abstractmethod

from labkit.compiler.wording import Wording
from labkit.mlu.intrinsics import Intrinsic, name_of


class MluWording(Wording, ABC):
    pointer_to_element: str
    not_on_the_memory_core: str
    """The head of an ``if`` that the memory core passes over."""
    view_first: str
    """How to keep a pointer aligned when its type is changed."""
    before_the_start: str
    """What to say of a pointer that lies before its buffer."""
    go_round: str
    """The start of the advice to wrap an index."""

    @abstractmethod
    def name(self, name: str) -> str:
        """How the language spells an intrinsic, a built-in variable, a direction or a kind of buffer."""

    def usage(self, row: Intrinsic, *, short: bool = False) -> str:
        names = [name for name in map(name_of, row.parameters) if not (short and name in row.optional)]
        return f"{self.name(row.name)}({', '.join(names)})"
