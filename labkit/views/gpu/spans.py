"""A warp's trace as spans: runs of instructions on one source line, with the same lanes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from labkit.errors import Location
from labkit.simt.record import GpuLaunch, StackEntry, Step, WarpTrace
from labkit.views.gpu.flow import lines_of

LANES = 32
TOGETHER = "sky"
PATHS = ("orange", "green", "pink", "yellow", "blue", "red")


@dataclass(frozen=True)
class Span:
    first: int
    """How many instructions the warp had issued before it."""
    steps: Sequence[Step]
    place: Location
    block: int
    path: int | None
    """The source line at which these lanes set off on their own; None while the warp is together."""

    @property
    def mask(self) -> int:
        return self.steps[0].mask

    @property
    def stack(self) -> Sequence[StackEntry]:
        return self.steps[0].stack

    @property
    def waiting(self) -> int:
        """The mask of lanes that have not finished, but are not running."""
        alive = 0
        for entry in self.stack:
            alive |= entry.mask
        return alive & ~self.mask


def spans_of(launch: GpuLaunch, trace: WarpTrace) -> list[Span]:
    instructions, everyone = launch.listing.instructions, (1 << len(trace.threads)) - 1
    spans, first = [], trace.first_step
    paths: dict[int, int] = {}
    runs = groupby(trace.steps, lambda step: (instructions[step.pc].location, instructions[step.pc].block, step.mask))
    for (place, block, mask), group in runs:
        steps = list(group)
        paths = {each.mask: paths[each.mask] for each in steps[0].stack if each.mask in paths}
        if mask != everyone and mask not in paths:
            paths[mask] = lines_of(launch.listing, block)[0]
        spans.append(Span(first, steps, place, block, paths.get(mask)))
        first += len(steps)
    return spans


def lanes_of(mask: int) -> list[int]:
    return [lane for lane in range(LANES) if mask >> lane & 1]


def runs_of(mask: int) -> Iterator[tuple[int, int]]:
    """The first bit and the length of each run of ones in a mask of 32 bits."""
    for is_set, group in groupby(range(LANES), lambda lane: mask >> lane & 1):
        if is_set:
            lanes = list(group)
            yield lanes[0], len(lanes)


def variables_after(spans: Sequence[Span]) -> Iterator[dict[str, tuple[str, ...]]]:
    """After each span, every variable's value in each lane, as text. The one set most lately comes last."""
    values: dict[str, tuple[str, ...]] = {}
    for span in spans:
        values = dict(values)
        changed = {name: array for step in span.steps for name, array in step.variables.items()}
        for name, array in changed.items():
            texts = list(values.pop(name, ("?",) * LANES))
            for lane in lanes_of(span.mask):
                texts[lane] = _shown(array[lane])
            values[name] = tuple(texts)
        yield values


def _shown(value: np.generic) -> str:
    return f"{value:.5g}" if isinstance(value, np.floating) else str(value)


def warp_name(trace: WarpTrace) -> str:
    block = trace.block[0] if trace.block[1:] == (0, 0) else trace.block
    return f"warp {trace.number:,}" + (f" (warp {trace.warp_in_block} of block {block})" if any(trace.block) else "")
