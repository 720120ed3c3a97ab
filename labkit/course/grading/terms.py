"""The terms on which a lab is marked, and one answer's marking as a message that any computer can act on."""

from __future__ import annotations

import base64
import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from labkit import marking
from labkit.compiler.cells import Cell
from labkit.course.records import digest, read_record, write_record
from labkit.course.settings import CourseError, Settings, read_seed, read_settings
from labkit.marking import catalogue
from labkit.marking.copies import own_lab_copy
from labkit.marking.lab import Lab
from labkit.marking.rubric import DEFAULT_RUBRIC, Rubric, load_rubric, parse_rubric

PINS_FILE = "labkit-pins.json"
RUBRICS = "rubrics"


@dataclass(frozen=True)
class Terms:
    """Everything but the answer that a mark depends on. It names no file, so it needs no shared disk."""

    task: str
    seed: str
    rubric_name: str
    rubric_text: str
    edition: str
    model: str | None
    model_hash: str
    labkit_version: str
    code: str
    """The fingerprint of the code that this lab's marks depend on."""
    own_lab: str = ""
    """The files of an instructor's own lab, as JSON."""
    variant: str = ""

    @property
    def lab(self) -> Lab:
        if not self.own_lab:
            return catalogue.find(self.task, self.variant)
        files = {path: base64.b64decode(content) for path, content in json.loads(self.own_lab).items()}
        return catalogue.unpacked(self.task, files, self.variant)

    @property
    def rubric(self) -> Rubric:
        return parse_rubric(self.lab, self.rubric_name, self.rubric_text)

    @functools.cached_property
    def digest(self) -> str:
        """Unchanged by a new comment in the rubric, and changed by any edit that could move a mark."""
        return digest({**asdict(self), "rubric_text": self.rubric.digest, "own_lab": ""})

    def examine(self, cells: Sequence[Cell]) -> marking.Examination:
        if (version := metadata.version("labkit")) != self.labkit_version:
            raise CourseError(f"This worker has labkit {version}, and the course is marked with {self.labkit_version}.")
        if self.lab.files.fingerprint() != self.code:
            raise CourseError(f"This worker's labkit {version} has other code than the course's. Install the same one.")
        if self.lab.material(self.edition, self.model).content_hash != self.model_hash:
            raise CourseError(
                f"The {self.edition} model of {self.task}, or its samples, are not those that {PINS_FILE} pins. "
                "Restore them, or accept the change with: labkit course pin DIR"
            )
        return marking.examine(
            self.lab, cells, edition=self.edition, model=self.model, rubric=self.rubric, seed=self.seed
        )


@dataclass(frozen=True)
class Marked:
    report: marking.Report
    picture: str
    """A view of a visible case for the feedback page, as HTML. It may be empty."""

    def to_dict(self) -> dict[str, Any]:
        return {"report": self.report.to_dict(), "picture": self.picture}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Marked:
        return cls(marking.Report.from_dict(fields["report"]), fields["picture"])


@dataclass(frozen=True)
class Job:
    terms: Terms
    cells: tuple[Cell, ...]
    """The student's code, as text."""

    @functools.cached_property
    def key(self) -> str:
        """Equal for two jobs that must give the same result."""
        return digest(self.terms.digest, [asdict(cell) for cell in self.cells])

    def run(self) -> Marked:
        examination = self.terms.examine(self.cells)
        return Marked(examination.report, _picture(examination))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Job:
        return cls(Terms(**fields["terms"]), tuple(Cell(**cell) for cell in fields["cells"]))


def _picture(examination: marking.Examination) -> str:
    """The first fault on a visible case, or else where the time went."""
    from labkit import views

    attempt = examination.attempt
    for index in examination.failing_cases():
        case = attempt.cases()[index]
        if case.fault and case.fault.kind not in ("step-limit", "wrong results") and not case.hidden:
            error = attempt.replay(index).error
            return views.fault(error).html if error else ""
    launches = attempt.findings().launches
    return views.show(max(launches, key=lambda launch: launch.cycles)).html if launches else ""


def course_terms(course: Path, assignment: str, task: str) -> Terms:
    catalogue.use_course(course)
    settings, lab = read_settings(course, assignment), catalogue.find(task)
    rubric = course_rubric(course, task, settings)
    files = (
        {path: base64.b64encode(data).decode() for path, data in own_lab_copy(lab).items()} if lab.files.is_own else {}
    )
    pinned = read_record(course / PINS_FILE).get("models", {}).get(_pin_name(task, settings))
    return Terms(
        task=task,
        seed=read_seed(course),
        rubric_name=rubric.name,
        rubric_text=rubric.text,
        edition=settings.edition,
        model=settings.model,
        model_hash=(pinned or pin(course, task, settings))["hash"],
        labkit_version=metadata.version("labkit"),
        code=lab.files.fingerprint(),
        variant=lab.variant,
        own_lab=json.dumps(files) if files else "",
    )


def course_rubric(course: Path, task: str, settings: Settings) -> Rubric:
    return load_rubric(catalogue.find(task), rubric_source(course, task, settings))


def rubric_source(course: Path, task: str, settings: Settings) -> Path | str:
    """A name stands for the course's own copy, which an upgrade of labkit leaves as it is."""
    copies = {path.stem: path for path in sorted((course / RUBRICS / task).glob("*.toml"))}
    name = "strict" if settings.rubric == DEFAULT_RUBRIC and DEFAULT_RUBRIC not in copies else settings.rubric
    return copies.get(name, settings.rubric)


def pin(course: Path, task: str, settings: Settings) -> dict[str, Any]:
    """Record the model and samples that this computer has now as the ones to mark with."""
    material = catalogue.find(task).material(settings.edition, settings.model)
    pinned = {"model": material.description, "samples": material.sample_size, "hash": material.content_hash}
    models = read_record(course / PINS_FILE).get("models", {})
    write_record(course / PINS_FILE, {"models": {**models, _pin_name(task, settings): pinned}})
    return pinned


def _pin_name(task: str, settings: Settings) -> str:
    return " ".join(filter(None, [task, settings.edition, settings.model]))
