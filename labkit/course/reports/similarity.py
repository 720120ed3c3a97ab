"""Which answers are alike once compiled. It is evidence for a person, and no mark depends on it.

A program is a set of features. Each is one instruction of the IR together with the instructions that feed it, so
names, comments, layout, named constants, helpers and dead code have all gone, and order hardly counts.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from labkit import labs
from labkit.compiler import ir
from labkit.compiler.cells import Cell
from labkit.compiler.pipeline import recording
from labkit.course.course import Course, Lab
from labkit.course.grading.attempts import Attempts
from labkit.course.grading.submission import submitted_code
from labkit.course.grading.terms import course_rubric
from labkit.course.settings import CourseError
from labkit.errors import LabkitError, Location
from labkit.marking import read_answer
from labkit.marking.measures import PUBLIC_SEED, Conditions

DEPTHS = (1, 2, 3)
"""How far back from an instruction a feature looks. The shallow ones survive small edits."""
STEPS = 2_000_000
"""The run is only there to make the launcher compile its kernels."""
FEWEST_FEATURES = 12
WORTH_A_LOOK = 0.6
MOST_PAIRS = 100

_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne", "min", "max"})


@dataclass
class Program:
    names: list[str]
    """Everyone whose answer compiles to it. The source shown is the first one's."""
    features: dict[str, Location]
    source: tuple[Location, ...]

    def lines_beside(self, other: Program | None) -> Iterator[tuple[Location, bool]]:
        """Each line, and whether most of what it compiles to is in the other program too."""
        votes: dict[Location, list[bool]] = defaultdict(list)
        for feature, location in self.features.items():
            votes[location].append(other is not None and feature in other.features)
        shared = {(each.source, each.line) for each, vote in votes.items() if 2 * sum(vote) > len(vote)}
        return ((location, (location.source, location.line) in shared) for location in self.source)


@dataclass(frozen=True)
class Match:
    score: float
    first: Program
    second: Program


@dataclass
class Similarities:
    compared: int = 0
    typical: float = 0.0
    """The median score of two different programs of the class."""
    identical: list[Program] = field(default_factory=list)
    pairs: list[Match] = field(default_factory=list)
    published: list[Match] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def class_similarities(course: Course, lab: Lab, progress: Callable[[str], None] = lambda name: None) -> Similarities:
    device = course_rubric(course.root, lab.task, course.settings(lab.name)).device
    programs: dict[str, Program | None] = {}
    for student in course.students_in("submitted", lab.name):
        progress(student)
        programs[student] = None
        with contextlib.suppress(LabkitError):
            cells = submitted_code(lab.task, course.file("submitted", lab, student))
            programs[student] = compiled(lab.task, device, student, cells)
    if not programs:
        raise CourseError(f"Nothing has been collected for {lab.name}, so there is nothing to compare.")
    ladder = labs.find(lab.task).files.answers
    published = [
        compiled(lab.task, device, f"ladder/{path.relative_to(ladder).as_posix()}", read_answer(lab.task, path))
        for path in sorted(ladder.rglob("*.py"))
    ]
    groups = (each.group for student in programs for each in Attempts(course, lab, student).all)
    partners = {frozenset((one, other)) for group in groups for one in group for other in group}
    return compare(programs, [each for each in published if each], partners)


def compiled(task: str, device: str, name: str, cells: Sequence[Cell]) -> Program | None:
    """What the answer's own lines compile to for the first test cases. None if that is next to nothing."""
    conditions = Conditions("builtin", device, STEPS, PUBLIC_SEED, lambda stage: None)
    with recording() as functions, contextlib.suppress(LabkitError):
        labs.find(task).attempt(cells, conditions).try_first_cases()
    own = {cell.name for cell in cells}
    features: dict[str, Location] = {}
    for function in functions:
        seen: Counter[str] = Counter()
        for feature, location in _features(function):
            if location.source in own:
                seen[feature] += 1
                features[f"{feature} {seen[feature]}"] = location
    source = dict.fromkeys(line for function in functions for line in function.source if line.source in own)
    return Program([name], features, tuple(source)) if len(features) >= FEWEST_FEATURES else None


def _features(function: ir.Function) -> Iterator[tuple[str, Location]]:
    makers = {each.result: each for each in function.instructions() if each.result}
    arguments = {register: f"argument {place}" for place, register in enumerate(function.parameters.values())}
    incoming: dict[ir.Operand, list[ir.Operand]] = defaultdict(list)
    for block in function.blocks:
        if isinstance(jump := block.terminator, ir.Jump):
            for parameter, operand in zip(jump.target.parameters, jump.operands, strict=True):
                incoming[parameter].append(operand)

    @functools.cache
    def value(operand: ir.Operand, depth: int) -> str:
        if isinstance(operand, ir.Constant):
            return repr(operand.value)
        if not isinstance(operand, ir.Register) or not depth:
            return str(operand.type)
        if operand in makers:
            return step(makers[operand], depth)
        return arguments.get(operand) or _short("join", *sorted(value(each, depth - 1) for each in incoming[operand]))

    def step(instruction: ir.Instruction, depth: int) -> str:
        operands = [value(each, depth - 1) for each in instruction.operands]
        return _short(_kind(instruction), *(sorted(operands) if instruction.operation in _COMMUTATIVE else operands))

    for block in function.blocks:
        for depth in DEPTHS:
            for each in block.instructions:
                if each.operation not in ("print", "assert"):
                    yield f"{depth} {step(each, depth)}", each.location
            if isinstance(branch := block.terminator, ir.Branch):
                yield f"{depth} branch {value(branch.condition, depth)}", branch.location


def _kind(instruction: ir.Instruction) -> str:
    """The operation, and no name that the student chose. A buffer's detail would hold one."""
    detail = instruction.detail
    fixed = detail if isinstance(detail, int) else getattr(detail, "name", "") if instruction.result is None else ""
    return f"{instruction.operation} {fixed} {instruction.result and instruction.result.type}"


def _short(*parts: str) -> str:
    return hashlib.blake2b("|".join(parts).encode(), digest_size=8).hexdigest()


def compare(
    programs: Mapping[str, Program | None], published: Sequence[Program], partners: Collection[frozenset[str]] = ()
) -> Similarities:
    """A score is the weight of the features that two programs share, over that of all their features.

    `partners` are the pairs of students who worked together. It is no news that their answers are alike.
    """

    def are_apart(first: Program, second: Program) -> bool:
        return any(
            one != other and frozenset((one, other)) not in partners for one in first.names for other in second.names
        )

    found = Similarities(left_out=[name for name, program in programs.items() if program is None])
    distinct: dict[frozenset[str], Program] = {}
    for name, program in programs.items():
        if program is not None:
            found.compared += 1
            distinct.setdefault(frozenset(program.features), Program([], program.features, program.source))
            distinct[frozenset(program.features)].names.append(name)
    own = list(distinct.values())
    if not own:
        return found
    found.identical = sorted((each for each in own if are_apart(each, each)), key=lambda each: -len(each.names))

    scores = _scores([*own, *published])
    first, second = np.triu_indices(len(own), 1)
    among = scores[first, second]
    found.typical = float(np.median(among)) if among.size else 1.0
    closest = (index for index in np.argsort(-among, kind="stable") if among[index] >= WORTH_A_LOOK)
    matches = (Match(float(among[index]), own[first[index]], own[second[index]]) for index in closest)
    found.pairs = list(itertools.islice((each for each in matches if are_apart(each.first, each.second)), MOST_PAIRS))
    for program, row in zip(own, scores[: len(own), len(own) :], strict=True):
        if row.size and row.max() >= WORTH_A_LOOK:
            found.published.append(Match(float(row.max()), program, published[row.argmax()]))
    found.published.sort(key=lambda match: -match.score)
    return found


def _scores(programs: Sequence[Program]) -> np.ndarray:
    """A feature weighs more the fewer programs have it, so what the lab itself dictates counts for little."""
    counts = Counter(feature for program in programs for feature in program.features)
    weights = {feature: np.log((len(programs) + 2) / max(count, 2)) for feature, count in counts.items()}
    columns = {feature: place for place, feature in enumerate(each for each, count in counts.items() if count > 1)}
    table = np.zeros((len(programs), len(columns)), np.float32)
    for row, program in zip(table, programs, strict=True):
        shared = [feature for feature in program.features if feature in columns]
        row[[columns[feature] for feature in shared]] = np.sqrt([weights[feature] for feature in shared])
    totals = np.array([sum(weights[feature] for feature in program.features) for program in programs])
    common = table @ table.T
    return np.minimum(common / (totals[:, None] + totals[None, :] - common), 1.0)
