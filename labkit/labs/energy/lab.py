"""The energy lab: size a layer, fit its sums in 16 bits, plan memory, count accesses and design an array."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit import settings_file
from labkit.errors import LabkitError
from labkit.labs import ConstantExercise, FormulaExercise, Lab, Measure, Reading, energy
from labkit.labs import withheld
from labkit.labs.energy import Array, Buffer, Convolution, Plan
from labkit.labs.energy.dataflows import require_dataflow
from labkit.marking.constants import quoted
from labkit.marking.trials import CaseRuns
from labkit.models.darknet import Outline


BUFFERS = (
    *(Buffer("A", 30, 0, 1), Buffer("B", 40, 1, 2), Buffer("C", 20, 2, 5), Buffer("D", 30, 3, 4)),
    *(Buffer("E", 30, 4, 5), Buffer("F", 30, 5, 6), Buffer("G", 50, 6, 6)),
)
"""Of the small network that is planned by hand."""
MOST_ELEMENTS, MOST_BUFFERED = 256, 96 * 1024
_TENSORS = ("weights", "inputs", "sums")
_BUFFER_KEYS = ("weight_buffer", "input_buffer", "sum_buffer")


def plan_of(offsets: Mapping[str, int]) -> Plan:
    """`BUFFERS` at these offsets, to be drawn. One whose offset is missing, or would be refused, lies at 0."""
    usable = {name: at for name, at in offsets.items() if _is_offset(at)} if isinstance(offsets, Mapping) else {}
    return Plan(tuple(dataclasses.replace(each, offset=usable.get(each.name, 0)) for each in BUFFERS))


def _is_offset(value: object) -> bool:
    return type(value) is int and 0 <= value <= 10**6


class Offsets(ConstantExercise):
    name, subject = "plan", "OFFSETS"
    first_step = "Put the buffers one above another at first. Then move each down into the room of a dead one."
    further_measures = (Measure("plan_peak", "number", "your plan takes {} bytes"),)

    def problem(self, value: Any) -> str:
        names = [buffer.name for buffer in BUFFERS]
        if not isinstance(value, dict) or set(value) != set(names):
            return f'It must be a dict with just the keys {", ".join(names)}, as in {{"A": 0, ...}}.'
        for name, offset in value.items():
            if not _is_offset(offset):
                return f"The offset of {name} is {quoted(offset)}, but it must be a whole number from 0 to a million."
        for one, other in combinations(plan_of(value).buffers, 2):
            if one.collides(other):
                byte = max(one.offset, other.offset)
                return f"{one.name} and {other.name} are both alive at layer {other.first}, and both use byte {byte}."
        return ""

    def read(self, measure: str, taken: Any, runs: CaseRuns) -> Reading:
        return Reading(plan_of(taken).peak, "Start with the layers at which most is alive: they can have no gap.")


@functools.cache
def _network() -> Outline:
    return energy.outline("yolov3-tiny")


def _parsed(design: object) -> tuple[str, Array]:
    keys = ["dataflow", *(field.name for field in dataclasses.fields(Array))]
    settings = dict(settings_file.require_known(design, keys, "DESIGN"))
    if "dataflow" not in settings:
        raise LabkitError(f'DESIGN needs a "dataflow": one of {", ".join(energy.DATAFLOWS)}.')
    require_dataflow(dataflow := settings.pop("dataflow"))
    return dataflow, settings_file.parse(Array, settings, "DESIGN")


def energy_of(design: object) -> dict[str, float]:
    """For an average multiply-add of YOLOv3-tiny, by level, on a digital array."""
    counts = energy.count_network(_network(), *_parsed(design))
    return {key: spent / counts["mac", "sums"] for key, spent in energy.read_table()["digital"].price(counts).items()}


def dram_energy_of(design: object) -> dict[str, float]:
    """DRAM's part of `energy_of`, by tensor."""
    counts, price = energy.count_network(_network(), *_parsed(design)), energy.read_table()["digital"].dram
    return {tensor: price * counts["dram", tensor] / counts["mac", "sums"] for tensor in _TENSORS}


class Design(ConstantExercise):
    name, subject = "design", "DESIGN"
    first_step = "Choose a dataflow, the array's shape, and how the buffer is shared among the three tensors."
    further_measures = (Measure("design_energy", "number", "your design spends {} on each multiply-add"),)

    def problem(self, value: Any) -> str:
        try:
            _, array = _parsed(value)
        except LabkitError as error:
            return str(error)
        if (elements := array.rows * array.columns) > MOST_ELEMENTS:
            return f"It has {elements:,} processing elements, and the chip has room for {MOST_ELEMENTS}."
        if (buffered := array.weight_buffer + array.input_buffer + array.sum_buffer) > MOST_BUFFERED:
            return f"Its three buffers hold {buffered:,} elements, and the chip has room for {MOST_BUFFERED:,}."
        return ""

    def read(self, measure: str, taken: Any, runs: CaseRuns) -> Reading:
        spent, moved = energy_of(taken), dram_energy_of(taken)
        least = dram_energy_of({"dataflow": "weight", **dict.fromkeys(_BUFFER_KEYS, 2**32)})
        parts = ", ".join(f"{tensor} {moved[tensor]:.1f} ({least[tensor]:.1f})" for tensor in _TENSORS)
        advice = f"DRAM takes {spent['DRAM']:.1f} of it: {parts}. In brackets is the cost if each moved only once."
        return Reading(sum(spent.values()), advice)


def _layer(random: np.random.Generator) -> list[int]:
    return random.integers([11, 1, 1, 1, 1, 0], [100, 64, 64, 8, 4, 4]).tolist()


def _product(random: np.random.Generator) -> list[int]:
    return random.integers(1, [200, 200, 200, 33, 33]).tolist()


_LAYERS = {
    "a 1 x 1 window": (8, 4, 2, 1, 1, 0),
    "a padded 3 x 3 window": (416, 3, 16, 3, 1, 1),
    "a stride of 2": (13, 8, 8, 3, 2, 1),
    "a stride that leaves pixels over": (228, 3, 96, 11, 4, 0),
}
_TOTALS = {
    "a sum that fits": (-1234, 16),
    "one too many": (32768, 16),
    "one too few": (-32769, 16),
    "the lowest that fits": (-32768, 16),
    "several times round in 8 bits": (1000, 8),
}
_PRODUCTS = {
    "a layer of one tile": (4, 4, 4, 4, 4),
    "twice as many filters as columns": (8, 4, 4, 4, 4),
    "a layer of many tiles": (8, 12, 20, 4, 2),
    "tiles that are not full": (5, 7, 9, 4, 3),
}
_INPUT_HINT = "Every pixel's inputs are read again for each strip of filters. A strip that is not full counts too."

EXERCISES = (
    FormulaExercise(
        withheld(__name__, "layer_cost"),
        [
            "Each filter has a weight for every channel at every place in its window.",
            "Each weight is used once for each output pixel. Pad both sides. Only whole windows count.",
        ],
        _LAYERS,
        _layer,
    ),
    FormulaExercise(
        withheld(__name__, "wrapped"),
        ["The result differs from the total by a multiple of 2**bits, and is from -2**(bits-1) to 2**(bits-1) - 1."],
        _TOTALS,
        lambda random: random.integers([-(10**6), 4], [10**6, 20]).tolist(),
    ),
    Offsets(),
    FormulaExercise(
        withheld(__name__, "weight_stationary"),
        [
            "Each weight is read once, and then stays.",
            _INPUT_HINT,
            "A sum is written after each fold of the depth, and read back before every fold but the first.",
        ],
        _PRODUCTS,
        _product,
    ),
    FormulaExercise(
        withheld(__name__, "output_stationary"),
        ["All the weights are read again for each tile of pixels.", _INPUT_HINT, "Each sum is written just once."],
        _PRODUCTS,
        _product,
    ),
    Design(),
)
LAB = Lab(
    "memory plans, dataflows and what each costs in energy",
    EXERCISES,
    device="mlu270",
    needs=["intro-mlu"],
    hours=2,
    week=13,
    weight=0.5,
    data="generated layers",
)
