"""The mark that was given to an attempt. Its record is the autograded notebook, whichever command wrote that."""

from __future__ import annotations

import functools
import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import nbformat
from nbgrader import utils

from labkit.course.cells import grade_id
from labkit.course.course import QUIET
from labkit.course.examiner import marked_in
from labkit.course.grading.attempts import FOUND, Attempts
from labkit.course.grading.execute import BASIS_TYPE, Basis
from labkit.course.records import digest, read_record, signature, student_record
from labkit.errors import LabkitError
from labkit.marking import Report


@dataclass(frozen=True)
class GivenMark:
    report: Report
    scores: dict[str, float | None]
    """The automatic points of each cell that carries some. None for an answer that a person must mark."""
    words: dict[str, str]
    """The digest of each answer cell's text."""
    basis: Basis
    digest: str
    """Of the whole notebook."""


def given_mark(attempts: Attempts) -> GivenMark | None:
    path = attempts.course.file("autograded", attempts.lab, attempts.student)
    stamp = signature(path)
    given = _read(path, tuple(stamp))
    return replace(given, basis=_inherited_basis(attempts, stamp[0])) if given and not given.basis.answer else given


@functools.lru_cache(maxsize=20_000)
def _read(path: Path, stamp: tuple[int, ...]) -> GivenMark | None:
    """The stamp is only part of the key. A notebook may be half written, since reading takes no lock."""
    try:
        data = path.read_bytes()
        notebook = json.loads(data)
        report = marked_in(notebook).report
    except (OSError, ValueError, LabkitError):
        return None
    cells = [nbformat.from_dict(cell) for cell in notebook["cells"] if grade_id(cell)]
    outputs = [output["data"] for cell in cells for output in cell.get("outputs", []) if "data" in output]
    for cell in cells:
        cell.source = "".join(cell.source)
    for output in outputs:
        output["text/plain"] = "".join(output.get("text/plain", ""))
    return GivenMark(
        report,
        {grade_id(cell): utils.determine_grade(cell, QUIET)[0] for cell in cells if utils.is_grade(cell)},
        {grade_id(cell): digest(cell.source)[:16] for cell in cells if utils.is_solution(cell)},
        Basis(**next((output[BASIS_TYPE] for output in outputs if BASIS_TYPE in output), {})),
        hashlib.sha256(data).hexdigest(),
    )


def _inherited_basis(attempts: Attempts, size: int) -> Basis:
    """Version 1 wrote it beside the notebook, where it is void if nbgrader has marked the student since."""
    state = read_record(student_record(attempts.course.root, attempts.lab.name, attempts.student, "state"))
    among = [each.digest for each in attempts.inherited]
    if state.get("autograded", [])[:1] == [size] and state.keys() & {"answer", "problem"}:
        answer = state.get("answer", "")
    elif attempts.inherited_placed:
        answer = among[attempts.inherited_placed - 1]
    else:
        answer = next((each.digest for each in attempts.all[:1] if each.batch == FOUND), "")
    return Basis(answer, [*among, answer])
