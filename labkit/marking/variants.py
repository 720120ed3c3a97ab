"""A variant of a lab: the problem drawn anew, so that no published answer solves it.

A lab that has variants gives `Lab.variants`. Beside its master notebook, where students never get it, a variants.py has
``derive(name, text, problem)``. That turns the lesson and each file of the answers into the variant's.
"""

from __future__ import annotations

import functools
import re
import runpy
from dataclasses import replace

from labkit.errors import LabkitError
from labkit.marking.cases import generator
from labkit.marking.files import Files, kept_folder
from labkit.marking.lab import Lab

LESSON = "lesson.py"
"""The name under which `derive` gets the master notebook."""


@functools.lru_cache(maxsize=8)
def variant_of(lab: Lab, code: str) -> Lab:
    """The same code always gives the same problem. A lab with no variants stays as it is."""
    if not code or lab.variants is None:
        return lab
    if not re.fullmatch(r"\w{1,64}", code):
        raise LabkitError(f"{code[:64]!r} is not the code of a variant, which has only letters and digits.")
    with lab.files.blamed():
        varied = lab.variants(generator(code, f"a variant of {lab.name}"))
        varied.name, varied.variant, varied.files = lab.name, code, _derived(lab.files, varied.problem)
    return varied


def _derived(files: Files, problem: object) -> Files:
    if not files.derivation.is_file():  # as in a student's copy
        return replace(files, derived=files.derivation.with_suffix(""))
    derive = runpy.run_path(str(files.derivation))["derive"]
    published = {LESSON: files.lesson} | {
        f"answers/{path.relative_to(files.answers).as_posix()}": path
        for path in files.answers.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    texts = {name: derive(name, path.read_text(encoding="utf-8"), problem) for name, path in published.items()}
    return replace(files, derived=kept_folder("variant", {name: text.encode() for name, text in texts.items() if text}))


def rewritten(text: str, *changes: tuple[str, str]) -> str:
    """For `derive`: each old piece of text becomes the new. A piece that is missing means the file has moved on."""
    for old, new in changes:
        if old not in text:
            raise LabkitError(f"The variant cannot be derived, because this is no longer in the file: {old!r}")
        text = text.replace(old, new)
    return text
