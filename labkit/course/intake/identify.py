"""The class, looked up by whatever a path may hold: an id, an address, a name or a group."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from labkit.course.intake.roster import Student, squashed

MOST_NAME_WORDS = 5
SHORTEST_EMBEDDED_ID = 5
"""Digits. A shorter number that is run into a word is more likely a lab's number or a year."""

_WORD_BREAKS = (r"[\s_()\uff08\uff09]+", r"[\W_]+", r"[^0-9A-Za-z]+")
_NAME_BREAKS = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])|(?=[\u3400-\u9fff])|(?<=[\u3400-\u9fff])")
"""Chinese has no spaces, so each character is a word."""
_GROUP_WORD = re.compile("^(?:group|team|pair|gruppe|第)|小?组$")


class UnknownOwnerError(Exception):
    """`nameless` if the path names nobody at all, and `anonymous` if that is because the platform hides the names."""

    def __init__(
        self, reason: str, candidates: Collection[str] = (), *, nameless: bool = False, anonymous: bool = False
    ) -> None:
        super().__init__(reason)
        self.candidates, self.nameless, self.anonymous = tuple(sorted(candidates)), nameless, anonymous


class Directory:
    def __init__(self, students: Mapping[str, Student]) -> None:
        self.students = students
        self._ids, self._bare, self._numbers, self._names, self._groups, self._teams = tables = [
            defaultdict[str, set[str]](set) for _ in range(6)
        ]
        for each in students.values():
            keys = (
                [key.casefold() for key in (each.id, each.email, each.sis_user_id, each.sis_login_id, each.login)],
                [each.id.lstrip("0")] * (each.id.isdigit() and len(each.id.lstrip("0")) >= SHORTEST_EMBEDDED_ID),
                [each.lms_id],
                map(squashed, (each.name, each.first_name + each.last_name, each.last_name + each.first_name)),
                map(_group_key, (each.group, *each.group.split(", "))),
                [_group_key(each.group)],
            )
            for table, names in zip(tables, keys, strict=True):
                for key in filter(None, names):
                    table[key].add(each.id)

    def with_id(self, text: str) -> set[str]:
        return {text} if text in self.students else _lookup(self._ids, [text.casefold()])

    def with_number(self, number: str) -> set[str]:
        """Canvas's user number, or Moodle's participant number."""
        return _lookup(self._numbers, [number])

    def with_name(self, name: str) -> set[str]:
        return _lookup(self._names, [squashed(name)])

    def in_group(self, name: str) -> set[str]:
        return _lookup(self._groups, [_group_key(name)])

    def group_of(self, student: str) -> set[str]:
        """With the student."""
        return (
            {student, *self._teams.get(_group_key(self.students[student].group), ())}
            if student in self.students
            else {student}
        )

    def named_in(self, text: str) -> set[str]:
        """Everyone whom the text names, by id or by name. Between namesakes, an id decides."""
        ids, names = self.ids_in(text), self.names_in(text)
        return ids & names if len(ids) > len(names) == 1 and ids & names else ids if ids & names else ids | names

    def ids_in(self, text: str) -> set[str]:
        whole = text.casefold()
        copyless = re.sub(r"\s*[(\uff08]\d+[)\uff09]", "", whole)
        tries = [[whole], [copyless], *(re.split(breaks, copyless) for breaks in _WORD_BREAKS)]
        numbers = re.findall(rf"\d{{{SHORTEST_EMBEDDED_ID},}}", copyless)
        found = next(filter(None, (_lookup(self._ids, words) for words in tries)), set())
        return found or _lookup(self._bare, (number.lstrip("0") for number in numbers))

    def names_in(self, text: str) -> set[str]:
        """Where one name holds another, as 张三丰 holds 张三, the longer is meant."""
        words = [squashed(word) for word in _NAME_BREAKS.split(text[:300]) if word]
        spans = [
            (start, stop)
            for start in range(len(words))
            for stop in range(start + 1, min(start + MOST_NAME_WORDS, len(words)) + 1)
            if "".join(words[start:stop]) in self._names
        ]
        longest = [(a, b) for a, b in spans if not any(c <= a and b <= d and (a, b) != (c, d) for c, d in spans)]
        return self.with_name(text) or _lookup(self._names, ("".join(words[a:b]) for a, b in longest))

    def owners(self, parts: Sequence[str], lab: str) -> tuple[set[str], str]:
        """The outermost part that names a student decides, or else one that names a group. Also returns that group."""
        stems = [*parts[:-1], re.sub(r"(?i)(\.(ipynb|py|tar))?\.\w{1,5}$", "", parts[-1])]
        stems = [re.sub(rf"(?i)^{re.escape(lab)}|{re.escape(lab)}$", " ", stem).strip(" _-") for stem in stems]
        for part, stem in zip(parts, stems, strict=True):
            if found := self.with_id(part) or self.named_in(stem):
                if len(found) > 1 and found <= self.group_of(min(found)) and not self._are_namesakes(found):
                    return self.group_of(min(found)), self.students[min(found)].group
                return {only(found, part)}, ""
        for stem in stems:
            if members := self.in_group(stem):
                return members, stem
        raise UnknownOwnerError("Its path holds no id or name from the roster.", nameless=True)

    def _are_namesakes(self, students: Collection[str]) -> bool:
        return bool(name := self.students[min(students)].name) and self.with_name(name) >= set(students)


def only(found: Collection[str], clue: str, advice: str = "") -> str:
    if not found:
        raise UnknownOwnerError(f"{clue} is not in the roster. {advice}".strip())
    if len(found) > 1:
        raise UnknownOwnerError(f"{clue} could be any of {', '.join(sorted(found))}. {advice}".strip(), found)
    return next(iter(found))


def _group_key(name: str) -> str:
    """The same for "Team 2", "team_2" and "2"."""
    return _GROUP_WORD.sub("", squashed(name))


def _lookup(table: Mapping[str, set[str]], keys: Iterable[str]) -> set[str]:
    return {student for key in keys for student in table.get(key, ())}
