"""The self-checked steps of the lab on the GPU's insides."""

from __future__ import annotations

from typing import Any

from labkit.labs import Prediction, PythonExercise
from labkit.simt.device import CASLAB, WARP_SIZE
from labkit.labs.gpu_inside.lab import GRAPH, way_out

_GRAPHS = (
    {"A": "BC", "B": "D", "C": "D", "D": ""},
    {"A": "B", "B": "CD", "C": "B", "D": ""},
    GRAPH,
    {"A": "BF", "B": "CE", "C": "DB", "D": "CG", "E": "F", "F": "G", "G": ""},
)


def _graphs() -> list[tuple[Any, ...]]:
    return [({block: list(successors) for block, successors in graph.items()},) for graph in _GRAPHS]


def _objection(result: object, graph: dict[str, list[str]]) -> str:
    if not isinstance(result, dict) or not all(isinstance(result.get(block), set | frozenset) for block in graph):
        return "Return a dict that has a set for each block."
    for block in graph:
        expected = {other for other in graph if other == block or not way_out(graph, block, other)}
        if result[block] != expected:
            found = sorted(map(str, result[block]))
            return f"In {graph}, the post-dominators of {block} are {sorted(expected)}, and not {found}."
    return ""


EXERCISES = {
    "post_dominators": PythonExercise(_graphs, _objection, "Right on an if, a loop, a break and two nested loops."),
    "stores_without_reconvergence": Prediction(
        8,
        "Each if doubles the number of groups, and they never join. Five ifs could leave each lane on its own.",
        "After the first if there are two groups of lanes. Each of them comes to the second if by itself.",
        {1 / 8: "That is so if the lanes meet again after each if.", 1 / 2: "Every group splits again at each if."},
    ),
    "warps_for_64_registers": Prediction(
        CASLAB.registers_per_sm / (64 * WARP_SIZE),
        f"That is fewer than its {CASLAB.warps_per_sm} slots. Up to about 40 for a thread, registers cost nothing.",
        "Work out the registers of one warp first.",
        {WARP_SIZE: "That is the number of threads. A warp has 32."},
    ),
}
