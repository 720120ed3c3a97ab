"""The cycles of a lab's best answer, which a rubric's limits are multiples of. They are measured once, and kept."""

from __future__ import annotations

import hashlib
import os

from labkit.files import replace_file
from labkit.marking.files import LabError
from labkit.marking.lab import Lab
from labkit.marking.measures import PUBLIC_SEED, AnswerError, Conditions
from labkit.marking.reading import read_answer
from labkit.paths import cache_dir, course_files


def reference_cycles(lab: Lab, measure: str, device: str, step_limit: int) -> int:
    best = lab.files.answers / "100.py"
    if not course_files("solutions").is_dir():
        raise LabError(f"This student's copy of labkit has no limits for {lab.name}. They come with the lab's bundle.")
    if not best.is_file():
        raise LabError(f"{measure}.times_reference needs the best answer, to measure it. Write that in {best}.")
    cells = read_answer(lab.name, best)
    key = repr(
        (lab.files.fingerprint(), lab.name, lab.variant, [cell.text for cell in cells], measure, device, step_limit)
    )
    kept = cache_dir() / "reference-cycles" / hashlib.sha256(key.encode()).hexdigest()
    if not kept.is_file():
        conditions = Conditions("builtin", device, step_limit, PUBLIC_SEED, lambda stage: None, timed_only=True)
        try:
            cycles = lab.attempt(cells, conditions).read(measure).value
        except AnswerError as error:
            raise LabError(f"{best} must be right, since the limits on cycles are taken from it. {error}") from None
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{os.getpid()}")
        draft.write_text(str(cycles), encoding="ascii")
        replace_file(draft, kept)
    return int(kept.read_text(encoding="ascii"))
