"""A lab as it travels to a student or to a cluster's worker: with no lesson and no answers."""

from __future__ import annotations

import json

from labkit.marking.files import LabError
from labkit.marking.formulas import FormulaExercise
from labkit.marking.lab import Lab
from labkit.marking.measures import PUBLIC_SEED
from labkit.marking.rubric import load_rubric, standard_rubrics
from labkit.marking.withheld import REFERENCES, VALUES

LARGEST_LAB_BYTES = 10_000_000


def for_students(lab: Lab, contents: dict[str, bytes]) -> dict[str, bytes]:
    """The files of a lab's folder, with values in the place of its withheld references."""
    if REFERENCES not in contents:
        return contents
    formulas = (each for each in lab.exercises if isinstance(each, FormulaExercise))
    values = {each.name: each.values(PUBLIC_SEED) for each in formulas}
    return {path: body for path, body in contents.items() if path != REFERENCES} | {VALUES: json.dumps(values).encode()}


def own_lab_copy(lab: Lab) -> dict[str, bytes]:
    """The contents of its code, data and rubrics, by their paths. The reference cycles are written in."""
    folder, sources = lab.files.code.parent, lab.files.sources()
    if (size := sum(path.stat().st_size for path in sources)) > LARGEST_LAB_BYTES:
        raise LabError(f"{folder} holds {size:,} bytes; the limit is {LARGEST_LAB_BYTES:,}. Draw data from the seed.")
    contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in sources}
    rubrics = standard_rubrics(lab).items()
    return contents | {path.name: load_rubric(lab, name).text.encode() for name, path in rubrics}
