"""Questions that a launch's record answers, and that the kernel's author can answer with a pencil."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from labkit.errors import Location
from labkit.runtime.launch import Launch
from labkit.simt.record import GpuLaunch, Step

_TRAFFIC = {
    "gdram_read_bytes": "read from GDRAM",
    "gdram_write_bytes": "write to GDRAM",
    "onchip_copy_bytes": "copy within the chip",
    "global_load_bytes": "load from global memory",
    "global_store_bytes": "store to global memory",
}
_REPEATS = {"copies": "copies", "vector_instructions": "vector instructions"}
CLEAR_LEAD = 0.5
"""The share of the work from which it is fair to ask for the busiest line."""


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    location: Location | None = None
    """The line that it is about."""
    setting: str = ""
    """The case and the launch."""


def kinds(launch: Launch) -> list[Callable[[Any], Iterator[Question]]]:
    return [
        _bytes_moved,
        _buffers,
        _busiest_line,
        *([_lanes, _accesses] if isinstance(launch, GpuLaunch) else [_repeats]),
    ]


def _bytes_moved(launch: Launch) -> Iterator[Question]:
    for line, (counter, verb) in itertools.product(launch.lines, _TRAFFIC.items()):
        if moved := line.counters.get(counter):
            answer = f"{moved:,} bytes, of the {launch.counters[counter]:,} that all lines together {verb}."
            yield Question(f"How many bytes does this line {verb} in the whole launch?", answer, line.location)


def _repeats(launch: Launch) -> Iterator[Question]:
    for line, (counter, what) in itertools.product(launch.lines, _REPEATS.items()):
        if count := line.counters.get(counter):
            text = f"How many {what} does this line carry out, over all the tasks? Which loops decide that?"
            yield Question(text, f"{count:,}, in a launch of {launch.counters['tasks']:,} tasks.", line.location)


def _buffers(launch: Launch) -> Iterator[Question]:
    own = {line.location.source for line in launch.lines}
    declared = [each for each in launch.buffers if each.location and each.location.source in own]
    for buffer in declared:
        total = sum(each.nbytes for each in declared if each.space == buffer.space)
        answer = f"{buffer.nbytes:,} bytes of {buffer.space} memory, where the kernel's buffers take {total:,} in all."
        yield Question(f"How many bytes does {buffer.name} take, and why that many?", answer, buffer.location)


def _busiest_line(launch: Launch) -> Iterator[Question]:
    [(line, share)] = launch.hottest(1)
    unit = max(line.units, key=line.units.__getitem__)
    answer = f"It is {line.location}, with {share:.0%} of the simulated work, most of it for the {unit} unit."
    if share >= CLEAR_LEAD:
        yield Question(
            f"Which line of {launch.kernel} does the most work, and why?", f"{answer}\n{line.location.quoted}"
        )


def _first_steps(launch: GpuLaunch) -> Iterator[tuple[str, Location, Step]]:
    """The steps of the warp that splits most often, or else of the first, on the student's own lines."""
    warp = launch.warp(launch.most_divergent_warp or 0)
    own = {(line.location.source, line.line) for line in launch.lines}
    for step in warp.steps:
        place = launch.listing.instructions[step.pc].location
        if (place.source, place.line) in own:
            yield f"warp {warp.warp_in_block} of block {warp.block}", place, step


def _lanes(launch: GpuLaunch) -> Iterator[Question]:
    """Only of lines that store or load, since the compiler may move arithmetic or run it for every lane."""
    firsts: dict[Location, tuple[str, int]] = {}
    for warp, place, step in _first_steps(launch):
        if step.access:
            firsts.setdefault(place, (warp, step.mask))
    partial = {place: each for place, each in firsts.items() if each[1].bit_count() < 32}
    for place, (warp, mask) in (partial or firsts).items():
        answer = f"{mask.bit_count()} of the 32: {_ranges([lane for lane in range(32) if mask >> lane & 1])}."
        yield Question(f"Which lanes of {warp} are active the first time that it runs this line?", answer, place)


def _ranges(lanes: list[int]) -> str:
    runs = ([lane for _, lane in run] for _, run in itertools.groupby(enumerate(lanes), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _accesses(launch: GpuLaunch) -> Iterator[Question]:
    asked = set()
    for warp, place, step in _first_steps(launch):
        if (access := step.access) and access.space in ("global", "shared") and place not in asked:
            asked.add(place)
            cost = "32-byte sectors does it touch" if access.space == "global" else "passes over the banks does it take"
            text = f"Take the first {access.kind} of {access.array} that {warp} makes on this line. How many {cost}?"
            used = access.addresses[access.addresses >= 0]
            answer = f"{access.transactions}. {len(used)} lanes ask for {access.itemsize} bytes each, at the offsets "
            yield Question(text, answer + ", ".join(map(str, used[:4])) + (", ..." if len(used) > 4 else "."), place)
