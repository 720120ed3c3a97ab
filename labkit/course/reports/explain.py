"""Replaying one student's mark for an appeal: its record, the failing input, and what was expected and computed."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

import numpy as np

from labkit import marking
from labkit.course.course import REPORTS, Course, Lab
from labkit.course.grading.ledger import Ledger
from labkit.course.grading.standing import Standing
from labkit.course.grading.submission import submitted_code
from labkit.course.grading.terms import course_terms
from labkit.course.intake.times import shown
from labkit.course.records import rubric_copy, transaction, write_whole
from labkit.course.reports.aliases import alias
from labkit.course.reports.pages import render
from labkit.course.settings import read_seed
from labkit.marking import Report
from labkit.marking.measures import Replay
from labkit.marking.rubric import LARGEST_RUBRIC_BYTES
from labkit.text import read_text

ELEMENTS_SHOWN = 8

_RECORDED = {
    "answer_hash": "the answer",
    "rubric_hash": "the rubric",
    "device_hash": "the device table",
    "timing_model": "the timing model",
    "model_hash": "the model or its samples",
    "labkit_version": "labkit's version",
}


@dataclass
class Explanation:
    title: str
    sections: list[tuple[str, list[str]]] = field(default_factory=list)
    report: Report | None = None
    picture: str = ""
    files: list[Path] = field(default_factory=list)


@transaction()
def explain(course: Course, lab: Lab, student: str) -> Explanation:
    """It changes no mark, and writes only under reports/."""
    with Ledger(course, lab) as ledger:
        standing = ledger.standing(student)
    recorded = standing.given.report if standing.given else None
    found = Explanation(f"{lab.name}: the mark of {student}")
    found.sections.append(("On record", list(_record(course, lab, standing))))
    page = course.root / REPORTS / "explain" / lab.name / f"{student}.html"
    if recorded and course.file("submitted", lab, student).exists():
        examination = _replay(course, lab, student, recorded)
        found.report = examination.report
        found.sections.append(("Replayed now", _comparison(recorded, examination.report)))
        _add_case(found, examination, page.with_suffix(".npz"))
    write_whole(page, render("explanation", **vars(found)).encode())
    found.files.insert(0, page)
    return found


def _record(course: Course, lab: Lab, standing: Standing) -> Iterator[str]:
    student, due, recorded = standing.student, standing.due, standing.given and standing.given.report
    yield from (f"The mark is held. {each.text}" for each in standing.holds)
    if standing.mark is not None:
        own = "" if standing.automatic is None else f"; labkit gave {standing.automatic:g}"
        yield f"Mark {standing.mark:g} of {lab.points:g}{f', set by hand{own}' if standing.by_hand else ''}."
        written = standing.total - standing.mark
        yield f"Written answers and further tests: {written:g}. Late penalty: {standing.penalty:g}."
    elif not standing.holds:
        yield "Nothing has been handed in."
    yield from (each.text for each in standing.notes)
    if due:
        yield f"Due at {shown(due)}."
    for each in standing.attempts:
        when = f"handed in {each.timestamp[:19]}" if each.timestamp else f"collected {each.received[:19]}"
        remarks = ["late" * (not each.on_time(due)), "the one that counts" * (each == standing.attempt)]
        remarks += [f"the work of {', '.join(each.group)}" * bool(each.group), each.problem, each.doubt]
        yield f"Attempt {each.number}: {each.origin}; " + "; ".join(
            filter(None, [f"{when.replace('T', ' ')} UTC", *remarks])
        )
    yield from map(str, standing.decisions)
    if recorded:
        yield f"Rubric {recorded.rubric}, edition {recorded.edition}, device {recorded.device}."
        yield from (f"    {key:<15} {getattr(recorded, key)}" for key in _RECORDED)
    yield f"Alias on the class page: {alias(read_seed(course.root), student)}."


def _replay(course: Course, lab: Lab, student: str, recorded: Report) -> marking.Examination:
    """On the rubric and the edition that gave the mark, even if the course has moved on since."""
    terms = course_terms(course.root, lab.name, lab.task)
    if (kept := rubric_copy(course.root, recorded.rubric_hash)).exists():
        terms = replace(terms, rubric_name=recorded.rubric, rubric_text=read_text(kept, LARGEST_RUBRIC_BYTES))
    cells = submitted_code(lab.task, course.file("submitted", lab, student))
    edition, model = recorded.edition, recorded.model_choice
    return marking.examine(terms.lab, cells, rubric=terms.rubric, seed=terms.seed, edition=edition, model=model)


def _comparison(recorded: Report, replayed: Report) -> list[str]:
    changed = [what for key, what in _RECORDED.items() if getattr(recorded, key) != getattr(replayed, key)]
    if recorded.score != replayed.score:
        lines = [f"The replay gives {replayed.score}, and the record has {recorded.score}."]
        changed = changed or [f"the secret seed, or the code of labkit {metadata.version('labkit')}"]
    else:
        lines = [f"The replay gives the same mark, {replayed.score}."]
    return [*lines, *([f"Changed since: {', '.join(changed)}."] if changed else [])]


def _add_case(found: Explanation, examination: marking.Examination, arrays_file: Path) -> None:
    from labkit import views

    failing = examination.failing_cases()
    if not failing:
        launches = examination.attempt.findings().launches
        found.picture = views.show(max(launches, key=lambda launch: launch.cycles)).html if launches else ""
        return
    cases, replay = examination.attempt.cases(), examination.attempt.replay(failing[0])
    which = f"Case {failing[0] + 1} of {len(cases)}, {'hidden' if cases[failing[0]].hidden else 'visible'}"
    lines = [f"{which}: {replay.description}. {len(failing)} of the {len(cases)} fail.", *_values(replay)]
    found.sections.append(("The first case that fails", lines))
    if replay.error:
        found.picture = views.fault(replay.error).html
    elif replay.launches:
        found.picture = views.show(max(replay.launches, key=lambda launch: launch.cycles)).html

    groups = {"input": replay.inputs, "expected": replay.expected, "actual": replay.actual}
    arrays: dict = {f"{kind}_{name}": array for kind, group in groups.items() for name, array in group.items()}
    packed = io.BytesIO()
    np.savez(packed, **arrays)
    write_whole(arrays_file, packed.getvalue())
    found.files.append(arrays_file)


def _values(replay: Replay) -> Iterator[str]:
    for kind, group in (("Input", replay.inputs), ("Expected", replay.expected)):
        for name, array in group.items():
            first = " ".join(f"{value:g}" for value in np.ravel(array)[:ELEMENTS_SHOWN].tolist())
            more = " ..." * (np.size(array) > ELEMENTS_SHOWN)
            yield f"{kind} {name}, {np.asarray(array).dtype} {np.shape(array)}: {first}{more}"
    if replay.error:
        yield "There is no output. The run stopped with:"
        yield from (f"    {line}" for line in str(replay.error).split("\n"))
    for name, actual in replay.actual.items():
        if name in replay.expected and np.shape(actual) == np.shape(replay.expected[name]):
            yield from _differences(name, np.atleast_1d(actual), np.atleast_1d(replay.expected[name]))


def _differences(name: str, actual: np.ndarray, expected: np.ndarray) -> Iterator[str]:
    error = np.nan_to_num(np.abs(actual.astype(np.float32) - expected.astype(np.float32)), nan=np.inf).ravel()
    wrong = np.flatnonzero(error)
    yield f"Actual {name}: {len(wrong):,} of {error.size:,} elements differ."
    if len(wrong):
        yield f"    {'element':<24}{'expected':>12}{'actual':>12}"
        worst = int(error.argmax())
        for index in dict.fromkeys([*wrong[:ELEMENTS_SHOWN].tolist(), worst]):
            place = str([int(each) for each in np.unravel_index(index, actual.shape)])
            row = f"    {place:<24}{float(expected.flat[index]):>12g}{float(actual.flat[index]):>12g}"
            yield row + "   the worst" * (index == worst)
