"""Every attempt that a student has handed in for a lab, and the rule that says which one counts.

Attempts are kept under attempts/ and never changed. submitted/ gets a copy of the one that counts.
"""

from __future__ import annotations

import shutil
import uuid
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from nbgrader import utils

from labkit.course.course import Course, Lab
from labkit.course.intake.archives import folder_entries
from labkit.course.intake.handin import HandIn, sole_hand_in
from labkit.course.records import RECORDS, keep, now, read_record, write_record

ATTEMPTS = "attempts"
FOUND = "submitted/"
"""The batch of an attempt that nbgrader or the instructor put straight into submitted/."""


@dataclass(frozen=True)
class Attempt:
    number: int
    origin: str
    batch: str
    """Equal for the attempts that came in one download."""
    digest: str
    received: str
    timestamp: str | None = None
    """When it was handed in, if that is known. Like `received`, it is in ISO form, and UTC."""
    late: bool = False
    """Whether Canvas calls it late. It gives no time."""
    problem: str = ""
    replaces: int | None = None
    """The attempt of which this is the instructor's mended copy."""

    def on_time(self, due: datetime | None) -> bool:
        if self.timestamp is None:
            return not self.late
        return due is None or datetime.fromisoformat(self.timestamp) <= due


def students_with_work(course: Course, lab: Lab) -> list[str]:
    collected = (path.parent.parent.name for path in (course.root / ATTEMPTS).glob(f"*/{lab.name}/attempts.json"))
    return sorted({*collected, *course.students_in("submitted", lab.name)})


class Attempts:
    def __init__(self, course: Course, lab: Lab, student: str) -> None:
        self.course, self.lab, self.student = course, lab, student
        self.folder = course.root / ATTEMPTS / student / lab.name
        self.submitted = course.folder("submitted", lab.name, student)
        record = read_record(self.folder / "attempts.json")
        self.all = [Attempt(**fields) for fields in record.get("attempts", [])]
        self.placed: int | None = record.get("placed")
        """The number of the one in submitted/."""

    def notebook(self, attempt: Attempt) -> Path:
        return self.folder / str(attempt.number) / f"{self.lab.notebook}.ipynb"

    def add(self, hand_in: HandIn, batch: str, *, late: bool = False, replaces: Attempt | None = None) -> Attempt:
        attempt = Attempt(
            number=len(self.all) + 1,
            origin=hand_in.origin,
            batch=batch,
            digest=hand_in.digest,
            received=now().isoformat(),
            timestamp=hand_in.timestamp,
            late=late,
            problem=hand_in.problem,
        )
        if replaces:
            attempt = replace(attempt, received=replaces.received, late=replaces.late, replaces=replaces.number)
        folder = self.notebook(attempt).parent
        keep(folder)
        if folder.exists():  # from a run that was stopped before it could record the attempt
            utils.rmtree(str(folder))
        folder.mkdir(parents=True)
        for name, data in hand_in.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        self.all.append(attempt)
        self._save()
        return attempt

    def same_as(self, hand_in: HandIn) -> list[Attempt]:
        """The attempts with this content and this time."""
        key = (hand_in.digest, hand_in.timestamp)
        return [attempt for attempt in self.all if (attempt.digest, attempt.timestamp) == key]

    def adopt(self) -> None:
        """Keep whatever is in submitted/ as an attempt, unless it is one already."""
        found = self._found()
        known = [attempt.number for attempt in self.same_as(found)] if found else []
        if found and not known:
            before = self.all[self.placed - 1] if self.placed else None
            mended = before and before.timestamp == found.timestamp
            known = [self.add(found, FOUND, replaces=before if mended else None).number]
        if self.placed not in known and (known or self.placed):
            self.placed = max(known, default=None)
            self._save()

    def standing(self) -> list[Attempt]:
        """Oldest first, without those that have been mended."""
        mended = {attempt.replaces for attempt in self.all}
        kept = [attempt for attempt in self.all if attempt.number not in mended]
        return sorted(kept, key=lambda attempt: (attempt.timestamp or attempt.received, attempt.number))

    def candidates(self, rule: str, due: datetime | None) -> list[Attempt]:
        """The attempt that counts. Under "best" it takes marking to tell, so there may be several."""
        readable = [attempt for attempt in self.standing() if not attempt.problem]
        if rule in ("latest-on-time", "best"):
            readable = [attempt for attempt in readable if attempt.on_time(due)] or readable
        return readable if rule == "best" else readable[:1] if rule == "first" else readable[-1:]

    def place(self, attempt: Attempt) -> None:
        """Call `adopt` first. The folder is swapped whole, so a notebook is never seen with another's time."""
        if self.placed == attempt.number and self.course.file("submitted", self.lab, self.student).exists():
            return
        keep(self.submitted)
        scratch = self.course.root / RECORDS / "scratch"
        if scratch.exists():
            utils.rmtree(str(scratch))
        shutil.copytree(self.notebook(attempt).parent, scratch / "new")
        self.submitted.parent.mkdir(parents=True, exist_ok=True)
        if self.submitted.exists():
            ours = self.folder / str(self.placed)
            only_ours = all((ours / path.relative_to(self.submitted)).exists() for path in self.submitted.rglob("*"))
            shutil.move(self.submitted, scratch / "old" if only_ours else self.folder / f"found-{uuid.uuid4().hex[:8]}")
        shutil.move(scratch / "new", self.submitted)
        self.placed = attempt.number
        self._save()
        utils.rmtree(str(scratch))

    def _found(self) -> HandIn | None:
        files = folder_entries(self.submitted) if self.submitted.is_dir() else []
        return sole_hand_in(self.lab, files, FOUND) if files else None

    def _save(self) -> None:
        record = {"placed": self.placed, "attempts": [asdict(attempt) for attempt in self.all]}
        write_record(self.folder / "attempts.json", record)
