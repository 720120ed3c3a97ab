"""Every attempt that a student has handed in for a lab, and the rule that says which one counts.

An attempt is a numbered folder under attempts/, with its record inside. It is never changed or removed. submitted/
gets a copy of the one that counts.
"""

from __future__ import annotations

import filecmp
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from labkit.course.course import Course, Lab
from labkit.course.grading.submission import SECRET_FILE
from labkit.course.intake import exchange, roster
from labkit.course.intake.archives import folder_entries
from labkit.course.intake.handin import HandIn, sole_hand_in
from labkit.course.records import RECORDS, keep, now, read_record, remove, write_folder, write_record

ATTEMPTS = "attempts"
RECORD_FILE = "attempt.json"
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
    """Whether the platform calls it late. Canvas gives no time."""
    problem: str = ""
    """Why it cannot be read."""
    replaces: int | None = None
    """The attempt of which this is the instructor's corrected copy."""
    group: Sequence[str] = ()
    """All who handed it in together. Each of them has a copy."""
    sender: str = ""
    """The member who handed it in, if that is known."""
    doubt: str = ""
    """Why its mark is held until the instructor accepts it."""
    named: bool = False
    """Whether the instructor said whose it is."""

    def on_time(self, due: datetime | None) -> bool:
        if self.timestamp is None:
            return not self.late
        return due is None or datetime.fromisoformat(self.timestamp) <= due


def students_with_work(course: Course, lab: Lab) -> list[str]:
    collected = (path.parent.parent.name for path in (course.root / ATTEMPTS).glob(f"*/{lab.name}/[0-9]*"))
    return sorted({*collected, *course.students_in("submitted", lab.name)})


class Attempts:
    def __init__(self, course: Course, lab: Lab, student: str) -> None:
        self.course, self.lab, self.student = course, lab, student
        self.folder = course.root / ATTEMPTS / student / lab.name
        self.submitted = course.folder("submitted", lab.name, student)
        index = read_record(self.folder / "attempts.json")
        self.placed: int | None = index.get("placed")
        """The number of the one in submitted/."""
        self.inherited = [Attempt(**fields) for fields in index.get("attempts", [])]
        """Version 1 kept the records in the index, where they stay."""
        self.inherited_placed: int | None = index.get("inherited_placed", self.placed)
        self.all = list(self.inherited)
        last = max((int(path.name) for path in self.folder.glob("[0-9]*") if path.name.isdigit()), default=0)
        for number in range(len(self.all) + 1, last + 1):
            fields = read_record(self.folder / str(number) / RECORD_FILE)
            self.all.append(Attempt(**fields) if fields else self._recovered(number))

    def notebook(self, attempt: Attempt) -> Path:
        return self.folder / str(attempt.number) / f"{self.lab.notebook}.ipynb"

    def add(self, hand_in: HandIn, batch: str, *, replaces: Attempt | None = None, **details: Any) -> Attempt:
        """`details` are further fields of the attempt. The other members of a `group` get a copy."""
        attempt = self._next(hand_in, batch, replaces, **details)
        # The secret is the address of a feedback page, so it stays with the student who sent it.
        shared = replace(hand_in, files={name: data for name, data in hand_in.files.items() if name != SECRET_FILE})
        for member in set(attempt.group) - {self.student}:
            theirs = Attempts(self.course, self.lab, member)
            theirs.adopt(alone=True)
            if not any(each.timestamp or each == theirs.standing()[-1] for each in theirs.same_as(shared)):
                twin = next(reversed(theirs.same_as(replaces)), None) if replaces else None
                theirs._store(theirs._next(shared, batch, twin, **{**details, "group": attempt.group}), shared)
        self._store(attempt, hand_in)
        return attempt

    def same_as(self, other: HandIn | Attempt) -> list[Attempt]:
        """The attempts with this content and this time."""
        key = (other.digest, other.timestamp)
        return [attempt for attempt in self.all if (attempt.digest, attempt.timestamp) == key]

    def adopt(self, *, save: bool = True, alone: bool = False) -> None:
        """Count whatever is in submitted/ as an attempt, unless it is one already."""
        if self._holds(self.placed):
            return
        found = self.found()
        known = [attempt.number for attempt in self.same_as(found)] if found else []
        if found and not known:
            before = next((each for each in self.all if each.number == self.placed), None)
            corrected = before if before and before.timestamp == found.timestamp else None
            if save:
                group = () if alone or corrected else self.roster_group()
                self.add(
                    found,
                    FOUND,
                    replaces=corrected,
                    group=group,
                    sender=self.student if group else "",
                    doubt=found.doubt,
                )
            else:
                self.all.append(self._next(found, FOUND, corrected, doubt=found.doubt))
            known = [len(self.all)]
        if self.placed not in known and (known or self.placed):
            self.placed = max(known, default=None)
            if save:
                self._save()

    def found(self) -> HandIn | None:
        files = folder_entries(self.submitted) if self.submitted.is_dir() else []
        return sole_hand_in(self.lab, files, FOUND, exchange.timezone(self.course)) if files else None

    def standing(self) -> list[Attempt]:
        """Oldest first, without those that have been corrected."""
        corrected = {attempt.replaces for attempt in self.all}
        kept = [attempt for attempt in self.all if attempt.number not in corrected]
        return sorted(kept, key=lambda attempt: (attempt.timestamp or attempt.received, attempt.number))

    def candidates(self, rule: str, due: datetime | None) -> list[Attempt]:
        """The attempt that counts. Under "best" it takes marking to tell, so there may be several."""
        readable = [attempt for attempt in self.standing() if not attempt.problem]
        if rule in ("latest-on-time", "best"):
            readable = [attempt for attempt in readable if attempt.on_time(due)] or readable
        return readable if rule == "best" else readable[:1] if rule == "first" else readable[-1:]

    def settle(self, rule: str, due: datetime | None) -> None:
        """Place the attempt that counts. Under "best", the latest stands in until the others have been marked."""
        candidates = self.candidates(rule, due)
        if candidates and self.placed not in [each.number for each in candidates]:
            self.place(candidates[-1])

    def place(self, attempt: Attempt) -> None:
        """Call `adopt` first. The folder is swapped whole, so a notebook is never seen with another's time."""
        if self.placed == attempt.number and self.course.file("submitted", self.lab, self.student).exists():
            return
        scratch, aside = self.course.root / RECORDS / "scratch", self.folder / f"found-{uuid.uuid4().hex[:8]}"
        keep(self.submitted, scratch, aside)
        remove(scratch)
        shutil.copytree(self.notebook(attempt).parent, scratch / "new", ignore=shutil.ignore_patterns(RECORD_FILE))
        self.submitted.parent.mkdir(parents=True, exist_ok=True)
        if self.submitted.exists():
            ours = self.folder / str(self.placed)
            only_ours = all((ours / path.relative_to(self.submitted)).exists() for path in self.submitted.rglob("*"))
            shutil.move(self.submitted, scratch / "old" if only_ours else aside)
        shutil.move(scratch / "new", self.submitted)
        self.placed = attempt.number
        self._save()
        remove(scratch)

    def _next(self, hand_in: HandIn, batch: str, replaces: Attempt | None, **details: Any) -> Attempt:
        details["group"] = sorted(details.get("group") or (replaces.group if replaces else ()))
        if replaces:
            details |= {"received": replaces.received, "late": replaces.late, "replaces": replaces.number}
        details = {"received": now().isoformat(), "timestamp": hand_in.timestamp, "problem": hand_in.problem, **details}
        return Attempt(len(self.all) + 1, hand_in.origin, batch, hand_in.digest, **details)

    def _store(self, attempt: Attempt, hand_in: HandIn) -> None:
        write_folder(self.notebook(attempt).parent, hand_in.files, RECORD_FILE, asdict(attempt))
        self.all.append(attempt)

    def _recovered(self, number: int) -> Attempt:
        """From its files alone, when its record is gone. It keeps its place in the order."""
        folder = self.folder / str(number)
        hand_in = sole_hand_in(self.lab, folder_entries(folder) if folder.is_dir() else [], f"{ATTEMPTS}/")
        before = self.all[-1].timestamp or self.all[-1].received if self.all else datetime.min.isoformat()
        return self._next(hand_in, "", None, received=before)

    def _holds(self, number: int | None) -> bool:
        """Whether submitted/ is a plain copy of this attempt, which is far quicker to see than to read it."""
        ours = self.folder / str(number)
        if not (self.submitted.is_dir() and ours.is_dir()):
            return False
        names = sorted(path.name for path in self.submitted.iterdir())
        same_names = names == sorted(path.name for path in ours.iterdir() if path.name != RECORD_FILE)
        return same_names and filecmp.cmpfiles(ours, self.submitted, names, shallow=False)[0] == names

    def roster_group(self) -> list[str]:
        students = roster.class_list(self.course)
        is_wanted = self.student in students and self.course.settings(self.lab.name).group_work
        name = students[self.student].group if is_wanted else ""
        return [each.id for each in students.values() if name and each.group == name]

    def _save(self) -> None:
        inherited = {"attempts": [asdict(each) for each in self.inherited], "inherited_placed": self.inherited_placed}
        write_record(self.folder / "attempts.json", {"placed": self.placed, **inherited}, version=2)
