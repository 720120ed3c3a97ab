"""What marking an answer gives back, and its JSON form."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from labkit.errors import LabkitError
from labkit.marking.sheet import Row, Sheet, as_html, as_text

REPORT_VERSION = 2


class ReportError(LabkitError):
    """A stored report cannot be read."""


@dataclass(frozen=True)
class Tier:
    """The verdict on one tier of a rubric."""

    points: int
    passed: bool
    """Whether this tier holds along with every tier below it."""
    reason: str
    """What was measured and what was needed, one condition a line."""
    advice: str = ""
    """Where to look and what to try."""
    reached: bool = True
    """False when a lower tier failed."""
    title: str = ""
    """Set for a part, whose points are added to the others' and depend on no other part."""

    @property
    def status(self) -> str:
        return "passed" if self.passed else "not yet" if self.reached else "later"


@dataclass(frozen=True)
class Figure:
    """One measured value, ready to show."""

    label: str
    text: str


@dataclass(frozen=True)
class Report:
    """The mark of one answer, and the reasons for it. It never holds the seed or a hidden input."""

    assignment: str
    score: int
    """The mark under `rubric`, from 0 to 100."""
    rubric: str
    marks: dict[str, int]
    """The mark under each of the lab's rubrics, by name, with `rubric` among them."""
    summary: str
    """A sentence or two for the student."""
    tiers: tuple[Tier, ...]
    edition: str
    model: str
    sample_size: int
    """How many samples the accuracy is measured on."""
    device: str
    labkit_version: str
    answer_hash: str
    """SHA-256 of the text of the answer's code cells."""
    rubric_hash: str
    device_hash: str
    latency_ms: float | None = None
    """Simulated, end to end. None, like the next three, if the answer did not get far enough to measure it."""
    kernel_ms: float | None = None
    accuracy: float | None = None
    """A fraction of 1."""
    float_accuracy: float | None = None
    """The same metric for the stock float model."""
    figures: tuple[Figure, ...] = ()
    notes: tuple[str, ...] = ()
    """Things that cost no points, such as a scratch cell that was skipped."""
    fault: str | None = None
    """The kind of the first fault, such as "compile" or "alignment"."""
    model_choice: str | None = None
    """The name given with ``--model``, if any."""
    model_hash: str = ""
    """Changes with the model, its samples or the code that scores them."""
    timing_model: int = 1
    """The version of the device's timing model. A report of version 1 does not say, as there was only the first."""

    def to_dict(self) -> dict[str, Any]:
        return {"version": REPORT_VERSION, **dataclasses.asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Report:
        try:
            return cls.from_dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise ReportError(f"This is not a labkit report: {error!r}") from error

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Report:
        try:
            fields = dict(stored)
            version = fields.pop("version")
            if version > REPORT_VERSION:
                raise ReportError(
                    f"This report has version {version}, and this labkit reads up to {REPORT_VERSION}. Upgrade labkit."
                )
            fields["tiers"] = tuple(Tier(**tier) for tier in fields["tiers"])
            fields["figures"] = tuple(Figure(**figure) for figure in fields["figures"])
            fields["notes"] = tuple(fields["notes"])
            return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ReportError(f"This is not a labkit report: {error!r}") from error

    def to_text(self) -> str:
        """The report for a terminal."""
        return as_text(self._sheet())

    def to_html(self) -> str:
        """The report as an HTML fragment that needs no script, font or style sheet."""
        return as_html(self._sheet())

    def _sheet(self) -> Sheet:
        others = [f"{score} under {name}" for name, score in self.marks.items() if name != self.rubric]
        return Sheet(
            title=f"{self.assignment}: {self.score} / 100",
            subtitle=f"under the {self.rubric} rubric" + (f" ({', '.join(others)})" if others else ""),
            summary=self.summary,
            rows=tuple(
                Row(f"{'+' * bool(tier.title)}{tier.points}", tier.status, f"{tier.title}\n{tier.reason}", tier.advice)
                for tier in self.tiers
            ),
            figures=tuple((figure.label, figure.text) for figure in self.figures),
            notes=self.notes,
            footer=(
                f"Edition {self.edition}: {self.model} ({self.sample_size} samples). Times are simulated, on "
                f"{self.device} with timing model {self.timing_model}. "
                f"labkit {self.labkit_version}, answer {self.answer_hash[:12]}."
            ),
        )

    def __str__(self) -> str:
        return self.to_text()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.to_text())

    def _repr_html_(self) -> str:
        return self.to_html()


@dataclass(frozen=True)
class StepReport:
    """Whether one step of a notebook is done. It gives no mark."""

    assignment: str
    step: str
    passed: bool
    reason: str
    advice: str = ""
    figures: tuple[Figure, ...] = ()
    notes: tuple[str, ...] = ()

    def to_text(self) -> str:
        return as_text(self._sheet())

    def to_html(self) -> str:
        return as_html(self._sheet())

    def _sheet(self) -> Sheet:
        return Sheet(
            title=f"{self.assignment}: the {self.step} step",
            rows=(Row("", "passed" if self.passed else "not yet", self.reason, self.advice),),
            figures=tuple((figure.label, figure.text) for figure in self.figures),
            notes=self.notes,
        )

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.to_text()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.to_text())

    def _repr_html_(self) -> str:
        return self.to_html()
