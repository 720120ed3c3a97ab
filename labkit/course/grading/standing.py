"""Where one student stands in one lab."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from datetime import datetime

from labkit.course.cells import MARK_CELL
from labkit.course.course import Course, Lab
from labkit.course.grading.attempts import Attempt
from labkit.course.grading.decisions import Decision
from labkit.course.grading.given import GivenMark


@dataclass(frozen=True)
class Notice:
    """Something for the instructor to know, and the command that settles it."""

    text: str
    verb: str = ""
    words: tuple[str, ...] = ()
    """Those after the course's folder and the lab's name."""

    def command(self, course: Course, lab: Lab) -> str:
        return shlex.join(["labkit", "course", self.verb, course.typed, lab.name, *self.words]) if self.verb else ""


@dataclass(frozen=True)
class Score:
    """Of one cell."""

    automatic: float | None = None
    by_hand: float | None = None
    extra: float | None = None

    @property
    def points(self) -> float | None:
        base = self.automatic if self.by_hand is None else self.by_hand
        return None if base is None else base + (self.extra or 0)


@dataclass
class Standing:
    student: str
    attempts: list[Attempt] = field(default_factory=list)
    candidates: list[Attempt] = field(default_factory=list)
    """Those that may count. There are several only under the rule "best"."""
    attempt: Attempt | None = None
    """The one that counts."""
    given: GivenMark | None = None
    """The last mark that was given. It may be that of another attempt."""
    is_marked: bool = False
    """Whether that mark is the one of the attempt that counts."""
    decisions: list[Decision] = field(default_factory=list)
    due: datetime | None = None
    """With any extension."""
    scores: dict[str, Score] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    penalty: float = 0.0
    holds: list[Notice] = field(default_factory=list)
    """While there is one, the student has no score."""
    notes: list[Notice] = field(default_factory=list)

    @property
    def timestamp(self) -> datetime | None:
        return datetime.fromisoformat(self.attempt.timestamp) if self.attempt and self.attempt.timestamp else None

    @property
    def automatic(self) -> float | None:
        return self.scores.get(MARK_CELL, Score()).automatic

    @property
    def by_hand(self) -> bool:
        return self.scores.get(MARK_CELL, Score()).by_hand is not None

    @property
    def mark(self) -> float | None:
        """The lab's own points, without the written answers and the late penalty."""
        return None if self.holds else self.scores.get(MARK_CELL, Score()).points

    @property
    def total(self) -> float:
        return float(sum(score.points or 0 for score in self.scores.values()))

    @property
    def score(self) -> float | None:
        """What is exported. It is 0 for a student who has handed in nothing."""
        return None if self.holds else max(0.0, self.total - self.penalty)

    @property
    def unmarked_answers(self) -> list[str]:
        waiting = (name for name, score in self.scores.items() if score.points is None and name != MARK_CELL)
        return sorted(waiting) if self.is_marked else []
