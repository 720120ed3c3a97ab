"""Whose is this file, and when did it come? Each platform says so in its own way, mostly in the file's path."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from labkit.course.intake.archives import Entry
from labkit.course.intake.identify import Directory, UnknownOwnerError, only
from labkit.course.intake.roster import squashed
from labkit.course.intake.roster_file import PARTICIPANT, TEST_STUDENT
from labkit.course.intake.times import parse_stamp
from labkit.course.settings import CourseError
from labkit.text import decode

GRADESCOPE_INDEX = "submission_metadata.yml"
EXCHANGE_FOLDER = re.compile(r"(?P<user>.+?)\+(?P<lab>[^+]+)\+(?P<time>\d[^+]*?(?: \+\d+|\+\d\d:?\d\d)?)(?:\+[\w=-]*)?")

_CANVAS_NUMBERS = re.compile(r"(?=_(?:(?P<late>LATE|late)_)?(?P<user>\d+)_\d+_(?P<file>.+))")
_CANVAS_ANONYMOUS = re.compile(r"(?:LATE_)?anon_[A-Za-z0-9]{5}_\d+_.+")
_MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<number>\d+))?_assignsubmission_[a-z]+_?(?P<file>.*)")
_BLACKBOARD = re.compile(r"(?P<front>.+_.+?)_[^\W\d_]+_(?P<time>\d{4}(?:-\d\d){5})(?:_(?P<file>.+)|\.txt)")
_GRADESCOPE = re.compile(r"submission_\d+")

_LOAD_WORKSHEET = (
    "Download this assignment's grading worksheet, load it with `labkit course roster`, and collect again."
)
_LOAD_GROUPS = "If it is a group, load a roster that has a group column, and collect again."


@dataclass(frozen=True)
class Upload:
    """One act of handing in. The files that have equal uploads belong together."""

    students: tuple[str, ...]
    """Empty if it is no student's work on this lab, and can be passed over."""
    group: str = ""
    """The group's name, if the path or the platform calls it group work."""
    alone: bool = False
    """Whether the platform says that it is one student's own, whatever groups the roster has."""
    late: bool = False
    """Whether the platform calls it late, though it gives no time for a penalty."""
    order: str = ""
    """Grows from one of a student's uploads to the next."""
    time: datetime | None = None
    exchange_folder: tuple[str, ...] = ()
    account: str = ""
    """The platform's number for the sender."""
    note: str = field(default="", compare=False)


Found = tuple[Upload, tuple[str, ...]]
"""With the file's path, in which it has the name that the student gave it."""


class Platforms:
    def __init__(
        self, directory: Directory, lab: str, files: Sequence[Entry], due: datetime | None, zone: tzinfo | None
    ) -> None:
        """`zone` is that of the times which a platform writes with none."""
        self.directory, self.lab, self.due, self.zone = directory, lab, due, zone
        self._indexes = {
            entry.parts[:-1]: _gradescope_index(entry)
            for entry in files
            if entry.parts[-1] == GRADESCOPE_INDEX and len(entry.parts) <= 3 and not self._is_a_students(entry.parts)
        }
        self._moodle_groups: dict[str, set[str]] = defaultdict(set)
        for match in filter(None, map(_MOODLE.fullmatch, {part for entry in files for part in entry.parts[:2]})):
            group, found = self._moodle_names(match["name"], match["number"] or "")
            self._moodle_groups[group] |= found if len(found) == 1 else set()

    def upload(self, parts: tuple[str, ...]) -> Found:
        """What a platform wrote outranks what a student did, so the outermost part that is a platform's decides."""
        for index in range(len(parts)):
            for platform in (self._exchange, self._moodle, self._gradescope, self._blackboard, self._canvas):
                if found := platform(parts[:index], parts[index], parts[index + 1 :]):
                    return found
        students, group = self.directory.owners(parts, self.lab)
        return Upload(tuple(sorted(students)), group), parts

    def _exchange(self, above: tuple[str, ...], name: str, below: tuple[str, ...]) -> Found | None:
        if not (below and (match := EXCHANGE_FOLDER.fullmatch(name))) or self._has_owner(above):
            return None
        students = (only(self.directory.with_id(match["user"]), match["user"]),) if match["lab"] == self.lab else ()
        return Upload(students, order=match["time"], exchange_folder=(*above, name)), (*above, name, *below)

    def _moodle(self, above: tuple[str, ...], part: str, below: tuple[str, ...]) -> Found | None:
        """NAME_NUMBER_assignsubmission_file, where NAME is a student's, a group's, or GROUP-STUDENT."""
        if not (match := _MOODLE.fullmatch(part)) or self._has_owner(above):
            return None
        own = (*above, *filter(None, [match["file"]]), *below)
        name, number = match["name"], match["number"] or ""
        group, found = self._moodle_names(name, number)
        if not found and (members := self.directory.in_group(name)):
            return Upload(tuple(sorted(members)), name), own
        if not found and PARTICIPANT.fullmatch(squashed(name.rpartition("-")[2])):
            raise UnknownOwnerError(
                "Moodle's anonymous submissions are on. Reveal the identities, and download again.", anonymous=True
            )
        found = found or self.directory.named_in(name)
        found = found & self.directory.ids_in(" ".join(own)) or found
        student = only(found, name, _LOAD_WORKSHEET if found else _LOAD_GROUPS)
        if group:
            return Upload(tuple(sorted({student, *self._moodle_groups[group]})), group, account=number), own
        return Upload((student,), alone=True, account=number), own

    def _moodle_names(self, name: str, number: str) -> tuple[str, set[str]]:
        """The number is a participant's, new for each assignment, or a group's. So it never outranks a name."""
        numbered = self.directory.with_number(number)
        for group, person in [("", name), *((name[: m.start()], name[m.end() :]) for m in re.finditer("-", name))]:
            if found := numbered if PARTICIPANT.fullmatch(squashed(person)) else self.directory.with_name(person):
                return group, found & numbered or found
        return "", set()

    def _canvas(self, above: tuple[str, ...], part: str, below: tuple[str, ...]) -> Found | None:
        """NAME[_LATE]_USER_FILENUMBER_FILE. For group work, NAME is the group's, and may hold numbers itself."""
        if _CANVAS_ANONYMOUS.fullmatch(part) and not self._has_owner(above):
            raise UnknownOwnerError(
                "Canvas's anonymous grading is on, so its files have no names. Turn it off for this assignment, or "
                "post its grades, and download again.",
                anonymous=True,
            )
        readings = [(part[: match.start()], match) for match in _CANVAS_NUMBERS.finditer(part)]
        if not readings or self._has_owner(above) or (below and not re.search(r"\.\w+$", part)):
            return None
        name, match = next((each for each in readings if self.directory.with_number(each[1]["user"])), readings[0])
        user, own = match["user"], (*above, match["file"], *below)
        numbered, named = self.directory.with_number(user), self.directory.with_name(name)
        if self.directory.with_id(name) and not named:
            return None  # A student's own name for the file, such as ID_2027_03_qbn.
        if not numbered and squashed(name) in TEST_STUDENT:
            return Upload((), note="It is from Canvas's test student, and was passed over."), own
        details: dict[str, Any] = {"late": bool(match["late"]), "account": user}
        if numbered and name and not named & numbered:
            sender = only(numbered, name)
            members = self.directory.in_group(name)
            return Upload(
                tuple(sorted(members if sender in members else self.directory.group_of(sender))), name, **details
            ), own
        for each, _ in readings if not (numbered or named) else ():
            if members := self.directory.in_group(each):
                return Upload(tuple(sorted(members)), each, **details), own
        if not (numbered or named):
            if self.directory.with_id(part.partition("_")[0]):
                return None
            raise UnknownOwnerError(f"{name} (Canvas user {user}) is not in the roster.")
        # Its numbers last, so a namesake with another number is someone else.
        found = numbered or {each for each in named if not self.directory.students[each].lms_id}
        found = found & self.directory.ids_in(match["file"]) or found
        advice = "Load Canvas's gradebook with `labkit course roster`, and collect again."
        return Upload((only(found, name, advice),), alone=True, **details), own

    def _blackboard(self, above: tuple[str, ...], part: str, below: tuple[str, ...]) -> Found | None:
        """TITLE_USERNAME_attempt_TIME_FILE, and a receipt that ends with TIME.txt. TIME has no zone."""
        if not (match := _BLACKBOARD.fullmatch(part)) or self._has_owner(above):
            return None
        try:
            local = datetime.strptime(match["time"], "%Y-%m-%d-%H-%M-%S")
        except ValueError:
            return None
        words = match["front"].split("_")
        endings = ("_".join(words[start:]) for start in range(1, len(words)))
        found = next(
            filter(None, (self.directory.with_id(each) or self.directory.in_group(each) for each in endings)), None
        )
        if not found and self.directory.ids_in(match["front"]):
            return None
        students = tuple(sorted(found)) if found else (only((), words[-1], "Blackboard names students by user name."),)
        details: dict[str, Any] = {"order": match["time"], "group": words[-1] * (len(students) > 1), "alone": True}
        if self.zone:
            details["time"] = local.replace(tzinfo=self.zone).astimezone(UTC).replace(tzinfo=None)
        elif self.due and local > self.due - timedelta(hours=12):  # Zones run from 12 hours behind UTC to 14 ahead.
            details["late"] = local > self.due + timedelta(hours=14)
            details["note"] = f"Blackboard dates it {local}, with no zone. For a late penalty, give --timezone."
        return Upload(students, **details), (*above, match["file"] or part, *below)

    def _gradescope(self, above: tuple[str, ...], part: str, below: tuple[str, ...]) -> Found | None:
        """A folder for each submission, and one index of who sent them."""
        if above in self._indexes and not below:
            return Upload(()), (*above, part)
        if not (below and _GRADESCOPE.fullmatch(part)) or (above not in self._indexes and self._has_owner(above)):
            return None
        record = self._indexes.get(above, {}).get(part, {})
        if above not in self._indexes and self._has_owner((*above, part, *below), whole=True):
            return None
        try:
            people = [[str(each.get(key, "")) for key in (":sid", ":email", ":name")] for each in record[":submitters"]]
            time = parse_stamp(record[":created_at"], "UTC")
        except (TypeError, KeyError, AttributeError, ValueError):
            raise UnknownOwnerError(
                f"Gradescope's {GRADESCOPE_INDEX} is missing, or does not say whose it is."
            ) from None
        found = {
            name or email: self.directory.with_id(sid)
            or self.directory.with_id(email)
            or self.directory.with_name(name)
            for sid, email, name in people
        }
        students = sorted({only(each, name) for name, each in found.items() if each}) or [only((), ", ".join(found))]
        note = " ".join(f"{name} is in its group, but not in the roster." for name, each in found.items() if not each)
        group = part * (len(students) > 1)
        return Upload(tuple(students), group, True, order=f"{time}", time=time, note=note), (*above, part, *below)

    def _is_a_students(self, parts: tuple[str, ...]) -> bool:
        """A student must not be able to hand in an index that names or dates anyone's work."""
        folders = parts[:-1]
        return self._has_owner(folders) or any(
            _MOODLE.fullmatch(each) or _GRADESCOPE.fullmatch(each) for each in folders
        )

    def _has_owner(self, parts: tuple[str, ...], whole: bool = False) -> bool:
        """Whether these folders are a student's own, so that the names inside are the student's too."""
        return any(
            self.directory.with_id(each) or self.directory.names_in(each) or (whole and self.directory.ids_in(each))
            for each in parts
        )


def _gradescope_index(entry: Entry) -> dict[str, Any]:
    import yaml

    # Gradescope sometimes ends the document between two submissions. Every value stays text, so 007 keeps its zeros.
    text = re.sub(r"(?m)^(?:---|\.\.\.) *$", "", decode(entry.read()))
    try:
        return dict(yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or {})
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise CourseError(f"{entry.path} is damaged: {' '.join(str(error).split())}. Export it again.") from None
