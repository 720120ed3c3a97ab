"""A lab as it travels to a student or to a cluster's worker: with no lesson and no answers."""

from __future__ import annotations

from labkit.marking.files import LabError
from labkit.marking.lab import Lab
from labkit.marking.rubric import load_rubric, standard_rubrics

LARGEST_LAB_BYTES = 10_000_000


def rubric_copies(lab: Lab) -> dict[str, bytes]:
    """By file name, with the reference cycles written in."""
    return {path.name: load_rubric(lab, name).text.encode() for name, path in standard_rubrics(lab).items()}


def own_lab_copy(lab: Lab) -> dict[str, bytes]:
    """The contents of its code, data and rubrics, by their paths in its folder."""
    folder, sources = lab.files.code.parent, lab.files.sources()
    if (size := sum(path.stat().st_size for path in sources)) > LARGEST_LAB_BYTES:
        raise LabError(f"{folder} holds {size:,} bytes; the limit is {LARGEST_LAB_BYTES:,}. Draw data from the seed.")
    contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in sources}
    return contents | (rubric_copies(lab) if lab.exercises else {})
