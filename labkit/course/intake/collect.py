"""Taking in a class's work: from nbgrader's exchange, a folder, or a zip from Canvas or Moodle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from labkit.course.course import Course, Lab
from labkit.course.grading.attempts import Attempts, students_with_work
from labkit.course.grading.results import due_times
from labkit.course.grading.submission import TIMESTAMP_FILE
from labkit.course.intake import archives, exchange, roster
from labkit.course.intake.archives import Entry
from labkit.course.intake.handin import HandIn, answer_files, nothing_to_mark, prepare, sole_hand_in
from labkit.course.intake.identify import Directory, Owner, UnknownOwnerError
from labkit.course.intake.times import shown
from labkit.course.records import digest
from labkit.course.settings import CourseError
from labkit.text import FileError

MOST_ANSWER_FILES = 10
"""From one student in one download."""


@dataclass(frozen=True)
class Remark:
    subject: str
    """A student's id, or a file's path."""
    text: str


@dataclass
class Collection:
    new: list[str] = field(default_factory=list)
    """A student's id for each attempt that was taken in."""
    repeats: int = 0
    problems: list[Remark] = field(default_factory=list)
    """Work that will get no mark as it is."""
    notes: list[Remark] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """The students who have handed in nothing so far."""


def collect(
    course: Course, lab: Lab, source: Path | None = None, student: str | None = None, at: datetime | None = None
) -> Collection:
    """With no source, from the exchange. `student` and `at` say whose the files are, and when they were handed in."""
    with course.writing():
        collector = _Collector(course, lab)
        if source is not None:
            collector.from_files(source, student and course.student(student), at)
        elif student or at:
            raise CourseError("The exchange knows who handed in what, and when. --student and --at need a PATH.")
        else:
            collector.from_exchange()
        handed_in = set(students_with_work(course, lab))
        collector.result.missing = [each for each in collector.students if each not in handed_in]
        return collector.result


class _Collector:
    def __init__(self, course: Course, lab: Lab) -> None:
        self.course, self.lab = course, lab
        self.students = roster.class_list(course)
        self.directory = Directory(self.students)
        self.rule = course.settings(lab.name).attempts
        self.due = due_times(course, lab)
        self.result = Collection()

    def from_exchange(self) -> None:
        by_student: dict[str, list[Path]] = defaultdict(list)
        for user, folder in exchange.inbound(self.course, self.lab):
            try:
                # With no roster at all, whoever hands in is in the class, as with nbgrader.
                anyone = not roster.is_loaded(self.course) and roster.is_valid_id(user)
                by_student[user if anyone else self.directory.by_id(user)].append(folder)
            except UnknownOwnerError as error:
                self.result.problems.append(Remark(folder.name, f"Unknown student. {error}"))
        for student, folders in by_student.items():
            attempts = Attempts(self.course, self.lab, student)
            seen = {attempt.batch for attempt in attempts.all}
            new = [folder for folder in folders if folder.name not in seen]
            self.result.repeats += len(folders) - len(new)
            if new:
                attempts.adopt()
            for folder in new:
                if doubt := exchange.doubt_about_owner(self.course, folder):
                    self.result.notes.append(Remark(student, doubt))
                try:
                    hand_in = sole_hand_in(self.lab, archives.folder_entries(folder), f"{folder.name}/")
                except FileError as error:
                    hand_in = HandIn(folder.name, {}, str(error))
                self._take(attempts, hand_in, folder.name, repeat=bool(attempts.same_as(hand_in)))
            if new:
                self._place(attempts)

    def from_files(self, source: Path, student: str | None, at: datetime | None) -> None:
        if not self.students:
            raise CourseError("The course has no students yet. First: labkit course roster DIR FILE")
        if self.course.root.is_relative_to(source.resolve()):
            raise CourseError(f"{source} holds the course itself. Name a folder that holds only students' work.")
        with archives.entries(source) as files:
            if not files:
                raise CourseError(f"{source} holds no files.")
            batch = digest([(entry.parts, entry.stamp) for entry in files], student and at)[:16]
            by_student = self._by_student(files, student)
            self._require_this_lab(source, by_student)
            for owner, owned in by_student.items():
                attempts = Attempts(self.course, self.lab, owner)
                attempts.adopt()
                # A new download repeats the last one, but may also go back to an older file on purpose.
                recent = {batch, *(each.batch for each in attempts.standing()[-1:])}
                for hand_in, late in self._hand_ins(owner, owned, self.result.notes):
                    same = [each for each in attempts.all if each.digest == hand_in.digest and each.batch in recent]
                    if at is not None:
                        hand_in = replace(hand_in, files={**hand_in.files, TIMESTAMP_FILE: shown(at).encode()})
                    if hand_in.timestamp and (at is None or student):
                        same = attempts.same_as(hand_in)
                    redated = attempts.standing()[-1:] if student and at and not same else []
                    replaces = next((each for each in redated if each.digest == hand_in.digest), None)
                    self._take(attempts, hand_in, batch, repeat=bool(same), late=late, replaces=replaces)
                self._place(attempts)

    def _require_this_lab(self, source: Path, by_student: Mapping[str, Sequence[tuple[Owner, Entry]]]) -> None:
        """The wrong download is the instructor's slip, and must not stand in each student's record as an attempt."""
        example = ""
        for student, owned in by_student.items() if len(by_student) > 1 else ():
            for hand_in, _ in self._hand_ins(student, owned, []):
                if not hand_in.astray:
                    return
                example = example or f"{student}: {hand_in.problem}"
        if example:
            raise CourseError(f"Nothing was collected, because no work in {source} is on {self.lab.name}. {example}")

    def _by_student(self, files: Sequence[Entry], student: str | None) -> dict[str, list[tuple[Owner, Entry]]]:
        owned = defaultdict(list)
        for entry in files:
            try:
                owner = Owner(student, entry.parts) if student else self.directory.owner(entry.parts)
            except UnknownOwnerError as error:
                if entry.suffix in (".ipynb", ".py", ".zip", ".rar", ".7z"):
                    self.result.problems.append(Remark(entry.path, f"Unknown student. {error}"))
            else:
                owned[owner.student].append((owner, entry))
        return owned

    def _hand_ins(
        self, student: str, owned: Sequence[tuple[Owner, Entry]], notes: list[Remark]
    ) -> Iterator[tuple[HandIn, bool]]:
        """Each file that may be the answer, oldest first, and whether Canvas calls it late."""
        files: list[Entry] = []
        sources: dict[int, tuple[Owner, str]] = {}
        for owner, entry in owned:
            own = replace(entry, parts=owner.parts or entry.parts)
            try:
                inside = archives.inner_entries(own) if own.suffix == ".zip" else [own]
            except FileError as error:
                yield HandIn(entry.path, {}, str(error)), owner.late
                continue
            files += inside
            sources |= {id(each): (owner, "/".join([entry.path, *each.parts[len(own.parts) :]])) for each in inside}
        answers = sorted(answer_files(self.lab, files), key=lambda entry: sources[id(entry)][0].upload)
        if files and not answers:
            yield nothing_to_mark(self.lab, files, sources[id(files[0])][1]), False
        if len(answers) > 1:
            names = ", ".join(entry.parts[-1] for entry in answers[-MOST_ANSWER_FILES:])
            notes.append(Remark(student, f"Several files, taken as attempts in this order: {names}."))
        for answer in answers[-MOST_ANSWER_FILES:]:
            owner, origin = sources[id(answer)]
            # Anywhere but in nbgrader's own layout, a timestamp.txt is the student's word.
            stamped = (
                answer.parts[-3:-1] == (student, self.lab.name) and origin == answer.path and ".zip/" not in origin
            )
            yield prepare(self.lab, answer, files, origin, answer.parts[:-1] if stamped else None), owner.late

    def _take(self, attempts: Attempts, hand_in: HandIn, batch: str, *, repeat: bool, **details: Any) -> None:
        if hand_in.problem:
            self.result.problems.append(Remark(attempts.student, hand_in.problem))
        if repeat:
            self.result.repeats += 1
            return
        attempt = attempts.add(hand_in, batch, **details)
        if not hand_in.problem:
            self.result.new.append(attempts.student)
        if attempt.late and attempt.timestamp is None:
            self.result.notes.append(Remark(attempts.student, "Canvas calls it late, but gives no time for a penalty."))

    def _place(self, attempts: Attempts) -> None:
        """Under the rule "best", the latest stands in until the others have been marked."""
        candidates = attempts.candidates(self.rule, self.due[attempts.student])
        if candidates and not (len(candidates) > 1 and attempts.placed in [each.number for each in candidates]):
            attempts.place(candidates[-1])
