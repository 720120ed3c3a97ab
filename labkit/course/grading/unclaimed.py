"""Work whose owner is not known. It is kept, and whoever may have sent it gets no 0 until that is settled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from labkit.course.course import Course, Lab
from labkit.course.grading.attempts import Attempt
from labkit.course.intake.handin import HandIn
from labkit.course.records import RECORDS, digest, now, read_record, write_folder

_RECORD_FILE = "unclaimed.json"


@dataclass(frozen=True)
class Unclaimed:
    origin: str
    digest: str
    reason: str
    students: Sequence[str] = field(default=(), hash=False)
    """Those who may have sent it. If nobody is named, it may be from anyone who has handed in nothing."""
    late: bool = False
    problem: str = ""
    received: str = ""

    @property
    def id(self) -> str:
        return digest(self.origin, self.digest)[:8]

    def is_taken_by(self, attempt: Attempt) -> bool:
        """Two students may hand in the same file, so its content alone does not say that it has found its owner."""
        chosen = attempt.named and attempt.received >= self.received
        return attempt.digest == self.digest and (attempt.origin == self.origin or chosen)


def hold(
    course: Course, lab: Lab, hand_in: HandIn, reason: str, students: Sequence[str] = (), *, late: bool = False
) -> Unclaimed:
    """Holding the same file again changes nothing."""
    item = Unclaimed(
        hand_in.origin,
        hand_in.digest,
        reason,
        sorted(students),
        problem=hand_in.problem,
        received=now().isoformat(),
        late=late,
    )
    if not (folder := _folder(course, lab) / item.id).exists():
        write_folder(folder, hand_in.files, _RECORD_FILE, asdict(item))
    return item


def held(course: Course, lab: Lab) -> Iterator[Unclaimed]:
    """All that was ever held. The ledger knows which have been settled."""
    return (Unclaimed(**read_record(path)) for path in sorted(_folder(course, lab).glob(f"[!.]*/{_RECORD_FILE}")))


def hand_in_of(course: Course, lab: Lab, item: Unclaimed) -> HandIn:
    folder = _folder(course, lab) / item.id
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != _RECORD_FILE)
    return HandIn(item.origin, {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}, item.problem)


def _folder(course: Course, lab: Lab) -> Path:
    return course.root / RECORDS / "labs" / lab.name / "unclaimed"
