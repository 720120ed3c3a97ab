"""Marks one submission, and writes Gradescope's results.json. Its arguments are SOURCE, SUBMISSION and RESULTS."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from labkit import marking
from labkit.course.course import Lab
from labkit.course.grading.terms import Job
from labkit.course.intake import archives
from labkit.course.intake.platforms import Upload
from labkit.course.intake.uploads import Reader
from labkit.course.records import read_record
from labkit.errors import LabkitError

TERMS_FILE = "terms.json"
RELEASED_FILE = "released.ipynb"


def results(source: Path, submission: Path) -> dict[str, Any]:
    """A fault of the autograder's own is raised, so that Gradescope shows a failure and not a mark."""
    record = read_record(source / TERMS_FILE)
    lab = Lab(**record["lab"])
    try:
        hand_ins, note = Reader(lab, source / RELEASED_FILE).hand_ins(Upload(()), archives.folder_entries(submission))
        hand_in = next((each for each in reversed(hand_ins) if not each.problem), hand_ins[-1])
        if hand_in.problem:
            raise LabkitError(hand_in.problem)
        with tempfile.TemporaryDirectory() as folder:
            for name, data in hand_in.files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(data)
            cells = marking.read_answer(lab.task, Path(folder, f"{lab.notebook}.ipynb"))
    except LabkitError as error:
        return {"score": 0, "output": f"This could not be marked. {error}\nSubmit it again.", "output_format": "text"}
    report = Job.from_dict({"terms": record["terms"], "cells": []}).terms.examine(cells).report
    choice = f"{hand_in.origin} was marked. To be sure which file counts, submit only one."
    return from_report(report, lab.points, [choice] * bool(note or hand_in.doubt))


def from_report(report: marking.Report, points: float, notes: list[str]) -> dict[str, Any]:
    """A test for each tier, worth what it adds to the tier below. All text is plain, since it quotes the student."""
    tests, below, scale = [], 0, points / 100
    for tier in report.tiers:
        worth = tier.points - below
        earned = worth * tier.passed if tier.title else min(max(report.score - below, 0), worth)
        below = 0 if tier.title else tier.points
        tests.append(
            {
                "name": tier.title or f"Tier {tier.points}",
                "score": earned * scale,
                "max_score": worth * scale,
                "status": "passed" if tier.passed else "failed",
                "output": f"{tier.reason}\n\n{tier.advice}".strip(),
            }
        )
    leaderboard: list[dict[str, Any]] = [{"name": "Mark", "value": report.score}]
    right = report.score == 100 if report.tiers[0].title else report.tiers[0].passed
    if right and report.kernel_ms and (time := report.latency_ms or report.kernel_ms):
        leaderboard.append({"name": "Simulated time (ms)", "value": round(time, 6), "order": "asc"})
    figures = (f"{figure.label}: {figure.text}" for figure in report.figures)
    return {
        "score": report.score * scale,
        "output": "\n".join([report.summary, *notes, *report.notes, *figures]),
        **dict.fromkeys(("output_format", "test_output_format", "test_name_format"), "text"),
        "stdout_visibility": "hidden",
        "tests": tests,
        "leaderboard": leaderboard,
    }


if __name__ == "__main__":
    source_folder, submission_folder, target = map(Path, sys.argv[1:])
    try:
        text = json.dumps(results(source_folder, submission_folder), indent=1)
    except LabkitError as fault:
        sys.exit(f"labkit: {fault}")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="ascii")
