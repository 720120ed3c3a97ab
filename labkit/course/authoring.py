"""Starting a lab of one's own from a template, and verifying a lab before it is released."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from nbformat import NotebookNode

from labkit import marking
from labkit.compiler.cells import Cell, files_beside
from labkit.course import lessons
from labkit.course.cells import MARK_CELL, grade_id
from labkit.course.records import transaction, write_whole
from labkit.course.release import SECRET_REGION
from labkit.course.settings import CourseError
from labkit.marking import catalogue
from labkit.marking.copies import for_students, own_lab_copy
from labkit.marking.files import LabError
from labkit.marking.lab import Lab
from labkit.marking.rubric import FULL_MARKS, load_rubric
from labkit.paths import course_files
from labkit.text import decode

MACHINES = ("gpu", "mlu")
PLACEHOLDER = "my-lab"
SHORTEST_LEAK = 3
"""Lines of an answer's body, side by side. Fewer are the idioms that any kernel has."""


def new_lab(root: Path, name: str, machine: str) -> Path:
    """Write a small working lab to labs/NAME."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise CourseError(f"{name!r} cannot name a lab. Use letters, digits, - and _, and begin with a letter.")
    if machine not in MACHINES:
        raise CourseError(f"There is no machine {machine!r}. The choices are {' and '.join(MACHINES)}.")
    template, folder = course_files("solutions") / "templates" / machine, root / "labs" / name
    if not template.is_dir():
        raise CourseError("This labkit is a student's copy, which has no templates.")
    catalogue.use_course(root)
    if name.lower() in map(str.lower, catalogue.located()) or folder.exists() or (root / "source" / name).exists():
        raise CourseError(f"There is a lab or an assignment named {name} already. Choose another name.")
    with transaction():
        for path in (path for path in template.rglob("*") if path.suffix in (".py", ".toml")):
            write_whole(
                folder / path.relative_to(template), path.read_bytes().replace(PLACEHOLDER.encode(), name.encode())
            )
    catalogue.use_course(root)
    return folder


def verify(root: Path, name: str, variant: str | None = None) -> Iterator[tuple[bool, str]]:
    """Each check, as whether it holds and a sentence. A mistake that stops the rest raises LabkitError."""
    catalogue.use_course(root)
    lab = catalogue.find(name, variant)
    if not lab.files.is_own and (root / "labs" / name / "lab.py").is_file():
        raise CourseError(f"{name} is the name of one of labkit's labs. Rename the folder {root / 'labs' / name}.")
    rubric = load_rubric(lab, "strict")
    source = lessons.source_notebook(lab.files.lesson, name)
    if MARK_CELL not in map(grade_id, source.cells):
        raise LabError(f"{lab.files.lesson} has no cell with the grade id {MARK_CELL}. End it with the template's.")
    released, seeds = lessons.released_notebook(source), (marking.PUBLIC_SEED, secrets.token_hex(16))
    with lab.files.blamed():
        yield from _repeatable(lab, seeds[1])

    def marked(what: str, cells: Sequence[Cell], points: int, seeds: Sequence[int | str]) -> tuple[bool, str]:
        for seed in seeds:
            report = marking.mark(lab, cells, rubric=rubric, seed=seed)
            if report.score != points:
                drawn = "" if seed == marking.PUBLIC_SEED else " on a secret seed"
                fix = "Tighten the rubric, or rename the answer." if report.score > points else report.to_text()
                return False, f"{what} gets {report.score}{drawn}, and should get {points}.\n{fix}"
        return True, f"{what} gets {points}."

    answers = sorted(
        (path for path in lab.files.answers.rglob("*.py") if path.stem.isdecimal()), key=lambda path: int(path.stem)
    )
    if str(FULL_MARKS) not in (path.stem for path in answers):
        yield False, f"There is no answer for full marks. Write one in {lab.files.answers / '100.py'}."
    for path in answers:
        yield marked(
            str(path.relative_to(lab.files.answers.parent)), marking.read_answer(name, path), int(path.stem), seeds
        )
    yield marked(lab.files.lesson.name, _code(lab, source), FULL_MARKS, seeds[:1])
    yield marked("The blank notebook", _code(lab, released), 0, seeds[:1])
    leaks = list(_leaks(lab, released, answers))
    yield not leaks, "\n".join(leaks) or "Nothing that students get holds a solution."


def _code(lab: Lab, notebook: NotebookNode) -> list[Cell]:
    numbered = enumerate(notebook.cells, start=1)
    cells = [Cell(cell.source, f"cell {number}") for number, cell in numbered if cell.cell_type == "code"]
    return [*cells, *files_beside(lab.files.lesson, cells)]


def _repeatable(lab: Lab, seed: str) -> Iterator[tuple[bool, str]]:
    """An appeal runs a case again, and must see the same inputs."""
    for exercise in lab.exercises:
        for first, again in zip(exercise.cases(seed), exercise.cases(seed), strict=True):
            if any(
                np.asarray(a).tobytes() != np.asarray(b).tobytes()
                for a, b in zip(first.make_inputs(), again.make_inputs(), strict=True)
            ):
                fix = "Draw all chance from the generator that labkit gives, and none from np.random."
                yield (
                    False,
                    str(LabError.at(type(exercise), f"Its inputs for {first.description} change between runs.", fix)),
                )
                return
    yield True, "One seed always gives the same cases."


def _leaks(lab: Lab, released: NotebookNode, answers: Sequence[Path]) -> Iterator[str]:
    """A marked function's body from any answer, or a secret region, in any file that students get."""
    copy = for_students(lab, own_lab_copy(lab)) if lab.files.is_own else {}
    given = {str(lab.files.code.parent / name): decode(content) for name, content in copy.items()}
    given[f"Outside its solution regions, {lab.files.lesson}"] = "\n".join(cell.source for cell in released.cells)
    bodies = {}
    for path in answers:
        text = "\n".join(cell.text for cell in marking.read_answer(lab.name, path))
        for subject in {each.subject for each in lab.exercises}:
            python = rf"(?ms)^def {subject}\(.*?:\n(.*?)(?=^\S|\Z)"
            c = rf"(?ms)\bvoid {subject}\([^{{;]*\{{(.*?)^\}}"
            for body in (*re.findall(python, text), *re.findall(c, text)):
                if len(_bare(body).splitlines()) >= SHORTEST_LEAK:
                    bodies[_bare(body)] = f"{subject} as {path.name} has it"
    for where, text in given.items():
        held = [what for body, what in bodies.items() if body in _bare(text)]
        held += ["a solution region or a hidden test"] * bool(SECRET_REGION.search(text.encode()))
        yield from (f"{where} holds {what}, and students get it. Move that to answers/." for what in held[:1])


def _bare(code: str) -> str:
    """Without spaces, comments and blank lines."""
    return "\n".join(filter(None, (re.sub(r"\s|#.*", "", line) for line in code.splitlines())))
