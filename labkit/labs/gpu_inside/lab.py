"""The lab on the GPU's insides: the student plays the compiler, the divergence stack and the warp schedulers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from labkit.labs import Case, ConstantExercise, FormulaExercise, KernelExercise, Lab, Measure, Reading, generator
from labkit.labs import withheld
from labkit.labs.gpu_inside import WARPS
from labkit.marking.cases import VISIBLE_SEED
from labkit.marking.constants import quoted
from labkit.marking.trials import CaseRuns
from labkit.runtime.operator import OperatorRun
from labkit.simt.options import Options, options

GRAPH = {"A": "BC", "B": "C", "C": "DJ", "D": "EG", "E": "JF", "F": "I", "G": "HI", "H": "I", "I": "C", "J": ""}
"""The blocks of the notebook's loop with a break, each with its successors."""
EXIT = "J"
ALPHA, BETA = 1.5, 1.2
CEILING = 100


def way_out(graph: Mapping[Any, Sequence[Any]], start: Any, avoided: Any) -> list[Any]:
    """A shortest path from `start` to a block with no successor that never enters `avoided`. Empty if there is none."""
    paths, seen = [[start]], {start, avoided}
    for path in paths:
        if not graph[path[-1]]:
            return path
        paths += [[*path, block] for block in graph[path[-1]] if block not in seen]
        seen.update(graph[path[-1]])
    return []


def meeting_point(graph: Mapping[Any, Sequence[Any]], block: Any) -> Any:
    """The immediate post-dominator, straight from its definition: the first block that no way out avoids."""
    return next((other for other in way_out(graph, block, None)[1:] if not way_out(graph, block, other)), None)


class MeetingPoints(ConstantExercise):
    name, subject = "meeting_points", "MEETING_POINTS"
    first_step = "Draw the graph. For each branch, find the first block that every way to the end must pass."

    def problem(self, value: Any) -> str:
        branches = [block for block, successors in GRAPH.items() if len(successors) == 2]
        if not isinstance(value, dict) or not all(isinstance(each, str) for pair in value.items() for each in pair):
            return 'It must be a dict from letters to letters, each in quotes, as in {"X": "Y"}.'
        given = {block.strip().upper(): meeting.strip().upper() for block, meeting in value.items()}
        if missing := [block for block in branches if block not in given]:
            return f"It has no entry for {', '.join(missing)}. Each block that ends in a branch needs one."
        for block, meeting in given.items():
            if block not in GRAPH or meeting not in GRAPH:
                return f"There is no block {quoted(meeting if block in GRAPH else block)}."
            if block in (meeting, EXIT):
                return f"Lanes that leave {block} cannot meet at {meeting}: name a block that comes after it."
            if path := way_out(GRAPH, block, meeting):
                return f"Lanes that part at {block} need not meet at {meeting}: one can go {', '.join(path)}."
            if meeting != meeting_point(GRAPH, block):
                return f"Every lane that leaves {block} does reach {meeting}, but they are all together before that."
        return ""


class Rule(FormulaExercise):
    """A piece of hardware as a function of whole numbers, the first of which is a mask."""

    tolerance, hidden_rows = 0.0, 80

    def __init__(
        self,
        rule: Callable[..., Any],
        hint: str,
        shown: Mapping[str, tuple[int, int]],
        draw: Callable[[np.random.Generator], tuple[int, int]],
    ) -> None:
        super().__init__(rule, [hint], {f"{title} ({row[0]:#b})": row for title, row in shown.items()}, draw)


def _lanes(random: np.random.Generator) -> tuple[int, int]:
    active, votes = random.integers(1, 2**32, 2).tolist()
    return active, [votes, votes, votes | active, votes & ~active][random.integers(4)]


def _warps(random: np.random.Generator) -> tuple[int, int]:
    ready = random.random(WARPS) < random.choice([0.05, 0.2, 0.5])
    return int(ready @ 2 ** np.arange(WARPS)), int(random.integers(WARPS))


_VOTES = {
    "a warp that splits": (0b1111, 0b0101),
    "lanes that all say yes": (0b1111, 0b1111),
    "lanes that all say no": (0b1111, 0),
    "votes from lanes that are not active": (0b0011, 0b1101),
}
_READY = {
    "warps 0 to 3 ready, after warp 1": (0b1111, 1),
    "warps 2 and 5 ready, after warp 3": (0b100100, 3),
    "warps 1 and 9 ready, after warp 6": (0b1000000010, 6),
    "warps 1 and 6 ready, after warp 15": (0b1000010, 15),
    "warp 7 alone ready, after itself": (0b10000000, 7),
    "no warp ready": (0, 4),
}


class KernelUnder(KernelExercise):
    """A kernel that is run on a GPU with something taken away."""

    chosen: Options
    shapes: tuple[tuple[int, ...], ...]
    """The last is timed."""
    make_inputs: Callable[[np.random.Generator, tuple[int, ...]], list[np.ndarray]]

    def cases(self, seed: int | str) -> list[Case]:
        def case(shape: tuple[int, ...], hidden: bool) -> Case:
            source = f"hidden {seed}" if hidden else VISIBLE_SEED
            title = f"sizes of {' x '.join(map(str, shape))}"
            return Case(title, lambda: self.make_inputs(generator(source, title), shape), hidden, shape == timed)

        timed = self.shapes[-1]
        odd = tuple((2 * generator(seed, self.name).integers(9, 30, len(timed)) + 1).tolist())
        return [*(case(shape, False) for shape in self.shapes), case(odd, True), case(timed, True)]

    def run(self, taken: Any, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> OperatorRun:
        with options(**vars(self.chosen)):
            return super().run(taken, case, inputs, expected)


class ByHand(KernelUnder):
    name, subject, launcher = "by_hand", "gemm", "launch_gemm"
    first_step = "Begin with a copy of demo_gemm, and take work out of its loop."
    chosen = Options(optimise=False)
    shapes = ((1, 1, 1), (5, 7, 3), (9, 33, 18), (32, 64, 64))
    timed_work = "a 32 x 64 x 64 product, with no optimiser"
    further_measures = (
        Measure("by_hand_instructions", "number", "with no optimiser, your gemm takes {} instructions a multiply-add"),
    )

    @staticmethod
    def make_inputs(random: np.random.Generator, shape: tuple[int, ...]) -> list[np.ndarray]:
        m, n, k = shape
        return [random.uniform(-1, 1, sides).astype(np.float32) for sides in ((m, k), (k, n), (m, n))]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        a, b, c = (array.astype(np.float64) for array in inputs)
        return [(ALPHA * a @ b + BETA * c).astype(np.float32)]

    def read(self, measure: str, taken: Any, runs: CaseRuns) -> Reading:
        issued = max(sum(each.counters["machine_instructions"] for each in run.launches) for run in runs.timings)
        return Reading(
            float(32 * issued / np.prod(self.shapes[-1])),
            "Read the loop in the listing. What does it work out again on every turn? Keep the sum in a variable, "
            "scale it once, and take a[i] and b[:, j] before the loop, so that each load needs one index.",
        )


class Unbranched(KernelUnder):
    name, subject, launcher = "unbranched", "penalties", "launch_penalties"
    first_step = "Begin with a copy of demo_penalties, and turn each if in its loop into arithmetic."
    chosen = Options(reconvergence="exit")
    shapes = ((1, 1), (7, 45), (3, 300), (32, 2048))
    timed_work = "32 rows of 2,048, with warps that never reconverge"

    @staticmethod
    def make_inputs(random: np.random.Generator, shape: tuple[int, ...]) -> list[np.ndarray]:
        return [random.integers(-CEILING, 2 * CEILING, shape, np.int32)]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        errors = inputs[0]
        return [np.where(errors < 0, -3 * errors, np.minimum(errors, CEILING)).sum(axis=0).astype(np.int32)]


EXERCISES = (
    MeetingPoints(),
    Rule(
        withheld(__name__, "split"),
        "The lanes that take the branch are those that are active and vote yes.",
        _VOTES,
        _lanes,
    ),
    Unbranched(),
    Rule(withheld(__name__, "round_robin"), "Try the 16 warps in turn, from the one after the last.", _READY, _warps),
    Rule(
        withheld(__name__, "greedy_then_oldest"),
        "Try the last warp again, and then all of them from 0.",
        _READY,
        _warps,
    ),
    Rule(
        withheld(__name__, "two_level"),
        "Go round the last warp's group, and then on through the other groups.",
        _READY,
        _warps,
    ),
    ByHand(),
)
LAB = Lab(
    "the divergence stack, warp schedulers and the compiler",
    EXERCISES,
    needs=["intro-simt"],
    hours=3,
    week=11,
    weight=0.5,
    data="generated masks and matrices",
)
