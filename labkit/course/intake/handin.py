"""From the files that one student sent to the folder that nbgrader expects."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nbgrader.utils import parse_utc

from labkit import marking
from labkit.course.course import Lab
from labkit.course.grading.submission import EXCHANGE_FILES, TIMESTAMP_FILE
from labkit.course.intake.archives import Entry
from labkit.course.records import digest
from labkit.marking.notebooks import parse_notebook, script_as_notebook
from labkit.text import FileError, decode

SCRIPT_COPY = "handed-in.py"
C_SUFFIXES = (".mlu", ".h", ".hpp", ".cl")
MOST_C_FILES = 50
LARGEST_C_FILE_BYTES = 2_000_000

Folder = tuple[str, ...]

_PLAIN_NAME = re.compile(r"\w[\w .()+-]{0,99}")
_COPY_NUMBER = re.compile(r"(?: ?[(\uff08]|-|-?Copy)(\d{1,3})[)\uff09]?(?=\.\w+$)")


@dataclass(frozen=True)
class HandIn:
    origin: str
    """Where the answer's file came from."""
    files: Mapping[str, bytes]
    """By the name that each gets in submitted/."""
    problem: str = ""
    """Why it cannot be marked."""
    astray: bool = False
    """Whether that is because it is not work on this lab at all."""

    @property
    def digest(self) -> str:
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        return digest({name: each for name, each in hashes.items() if name not in (*EXCHANGE_FILES, SCRIPT_COPY)})

    @property
    def timestamp(self) -> str | None:
        """In ISO form, and UTC."""
        return parse_utc(self.files[TIMESTAMP_FILE].decode()).isoformat() if TIMESTAMP_FILE in self.files else None


def answer_files(lab: Lab, files: Sequence[Entry]) -> list[Entry]:
    """Those that may be the answer, with a later copy after an earlier one."""
    own = {_spelt(name) for name in (lab.name, lab.notebook, lab.task)}
    others = {_spelt(name) for name in (*marking.assignments(), "intro")} - own

    def names(entry: Entry, lessons: set[str], parts: slice) -> bool:
        return any(lesson in _spelt(part) for lesson in lessons for part in entry.parts[parts])

    possible = [entry for entry in files if entry.suffix in (".ipynb", ".py")]
    named = [entry for entry in possible if names(entry, own, slice(-1, None))]
    possible = named or [entry for entry in possible if not names(entry, others, slice(-2, None))]
    notebooks = [entry for entry in possible if entry.suffix == ".ipynb"]
    return sorted(notebooks or possible, key=_copy_number)


def _spelt(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _copy_number(entry: Entry) -> int:
    """The 2 of "sbc-mlu (2).ipynb", "sbc-mlu-2.ipynb" and "sbc-mlu-Copy2.ipynb"."""
    match = _COPY_NUMBER.search(entry.parts[-1])
    return int(match[1]) if match else 0


def prepare(lab: Lab, answer: Entry, others: Sequence[Entry], origin: str, stamps: Folder | None) -> HandIn:
    """`stamps` is the folder that holds the exchange's time and secret for this answer, if any does."""
    notebook = f"{lab.notebook}.ipynb"
    files: dict[str, bytes] = {}
    try:
        if stamps is not None:
            files |= _exchange_files(others, stamps)
        data = answer.read()
        if answer.suffix == ".py":
            files[SCRIPT_COPY] = data
            data = script_as_notebook(data, answer.parts[-1])
        files[notebook] = data
        if other := _other_lesson(lab, parse_notebook(decode(data), answer.parts[-1])):
            return HandIn(origin, files, f"{answer.parts[-1]} is the notebook of {other}, not of {lab.task}.", True)
        files |= _c_files(others, answer.parts[:-1])
    except FileError as error:
        return HandIn(origin, files, str(error))
    return HandIn(origin, files)


def sole_hand_in(lab: Lab, files: Sequence[Entry], origin: str) -> HandIn:
    """Of a folder in nbgrader's layout, where the notebook with the lab's own name is the one that was meant."""
    answers = [entry for entry in files if entry.parts == (f"{lab.notebook}.ipynb",)] or answer_files(lab, files)
    if not answers:
        return nothing_to_mark(lab, files, origin)
    return prepare(lab, answers[-1], files, origin + answers[-1].path, stamps=())


def nothing_to_mark(lab: Lab, files: Sequence[Entry], origin: str) -> HandIn:
    names = ", ".join(entry.parts[-1] for entry in files[:5]) or "no file"
    return HandIn(origin, {}, f"There is no notebook or .py file for {lab.name}, only {names}.", astray=True)


def _other_lesson(lab: Lab, notebook: dict) -> str:
    lesson: object = notebook
    for key in ("metadata", "labkit", "lesson"):
        lesson = lesson.get(key) if isinstance(lesson, dict) else None
    if isinstance(lesson, str) and lesson != lab.task and (lesson in marking.assignments() or "intro-" in lesson):
        return lesson[:40]
    return ""


def _exchange_files(entries: Sequence[Entry], folder: Folder) -> dict[str, bytes]:
    files = {
        name: entry.read()[:1000] for entry in entries for name in EXCHANGE_FILES if entry.parts == (*folder, name)
    }
    if TIMESTAMP_FILE in files:
        text = decode(files[TIMESTAMP_FILE]).strip()
        try:
            parse_utc(text)
        except (ValueError, OverflowError, TypeError):
            raise FileError(f"{TIMESTAMP_FILE} holds {text[:40]!r}, which is not a time.") from None
        files[TIMESTAMP_FILE] = text.encode()
    return files


def _c_files(entries: Sequence[Entry], folder: Folder) -> dict[str, bytes]:
    """Kernels in C that the notebook may load. Only plain names are used, so none can leave the folder."""
    files: dict[str, bytes] = {}
    for entry in sorted(entries, key=_copy_number):
        below = entry.parts[len(folder) :]
        if entry.suffix in C_SUFFIXES and entry.parts[: len(folder)] == folder and len(below) <= 3:
            plain = all(_PLAIN_NAME.fullmatch(part) for part in below) and "." not in "".join(below[:-1])
            if plain and len(files) < MOST_C_FILES and len(data := entry.read()) <= LARGEST_C_FILE_BYTES:
                files["/".join(below)] = data
    # Canvas calls a second upload of sbc.mlu sbc-1.mlu, while the notebook still loads it by its own name.
    return {_COPY_NUMBER.sub("", name): data for name, data in files.items()} | files
