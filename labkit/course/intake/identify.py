"""Whose is this file? The answer comes from its path, as Canvas, Moodle or a person would write it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from labkit.course.intake.roster import Student, squashed

_CANVAS = re.compile(r"(?P<name>[^_]*)_(?:(?P<late>LATE|late)_)?(?P<user>\d+)_(?P<upload>\d+)_(?P<file>.+)")
_MOODLE = re.compile(r"(?P<name>.+?)_(?P<user>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
_WORD_BREAKS = (r"[\s_()\uff08\uff09]+", r"[\W_]+", r"[^0-9A-Za-z]+")


@dataclass(frozen=True)
class Owner:
    student: str
    parts: tuple[str, ...]
    """The file's path, with its name as the student gave it."""
    upload: int = 0
    """Canvas's number for the file, which grows with time."""
    late: bool = False
    """Whether Canvas calls it late."""


class UnknownOwnerError(Exception):
    pass


class Directory:
    """The class, looked up by whatever a path may hold."""

    def __init__(self, students: Mapping[str, Student]) -> None:
        self._ids: dict[str, set[str]] = defaultdict(set)
        self._numbers: dict[str, set[str]] = defaultdict(set)
        self._names: dict[str, set[str]] = defaultdict(set)
        for each in students.values():
            names = (each.name, each.first_name + each.last_name, each.last_name + each.first_name)
            for table, keys in (
                (self._ids, (key.casefold() for key in (each.id, each.email, each.sis_user_id, each.sis_login_id))),
                (self._numbers, [each.lms_id]),
                (self._names, map(squashed, names)),
            ):
                for key in filter(None, keys):
                    table[key].add(each.id)
        self._students = students

    def by_id(self, text: str) -> str:
        return self._only(self._lookup(self._ids, [text.casefold()]), text)

    def owner(self, parts: tuple[str, ...]) -> Owner:
        """The outermost part that names a student decides. What Canvas or Moodle wrote outranks what a student did."""
        for index, part in enumerate(parts):
            if match := _MOODLE.fullmatch(part):
                own = (*parts[:index], *filter(None, [match["file"]]), *parts[index + 1 :])
                return Owner(self._from_platform(match, own), own)
        canvas = None if parts[-1].partition("_")[0].casefold() in self._ids else _CANVAS.fullmatch(parts[-1])
        if canvas and (canvas["user"] in self._numbers or squashed(canvas["name"]) in self._names):
            own = (*parts[:-1], canvas["file"])
            return Owner(self._from_platform(canvas, own), own, int(canvas["upload"][:30]), bool(canvas["late"]))
        if canvas and len(parts) == 1:
            raise UnknownOwnerError(f"{canvas['name']} (Canvas user {canvas['user']}) is not in the roster.")
        for index, part in enumerate(parts):
            stem = part.rpartition(".")[0] if index == len(parts) - 1 else part
            if found := self._ids_in(stem) or self._names_in(stem):
                return Owner(self._only(found, part), parts)
        raise UnknownOwnerError("Its path holds no id or name from the roster.")

    def _from_platform(self, match: re.Match[str], own: tuple[str, ...]) -> str:
        name = match["name"]
        found = self._lookup(self._numbers, [match["user"]])
        if not found:
            found = self._names.get(squashed(name)) or self._ids_in(name) or self._names_in(name)
            if match.re is _CANVAS:  # Its numbers last, so a namesake with another number is someone else.
                found = {each for each in found if not self._students[each].lms_id}
        if len(found) > 1:  # Of two students with one name, the file's own name may say which.
            found = found & self._ids_in(" ".join(own)) or found
        return self._only(found, name)

    def _ids_in(self, text: str) -> set[str]:
        whole = text.casefold()
        copyless = re.sub(r"\s*[(\uff08]\d+[)\uff09]", "", whole)
        tries = [[whole], [copyless], *(re.split(breaks, copyless) for breaks in _WORD_BREAKS)]
        return next(filter(None, (self._lookup(self._ids, words) for words in tries)), set())

    def _names_in(self, text: str) -> set[str]:
        tries = [[text], text.split("_"), re.split(r"[\W_\d]+", text)]
        return next(filter(None, (self._lookup(self._names, map(squashed, words)) for words in tries)), set())

    @staticmethod
    def _lookup(table: Mapping[str, set[str]], keys: Iterable[str]) -> set[str]:
        return {student for key in keys for student in table.get(key, ())}

    @staticmethod
    def _only(found: set[str], clue: str) -> str:
        if not found:
            raise UnknownOwnerError(f"{clue} is not in the roster.")
        if len(found) > 1:
            raise UnknownOwnerError(f"{clue} could be any of {', '.join(sorted(found))}.")
        return next(iter(found))
