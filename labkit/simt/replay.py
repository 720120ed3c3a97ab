"""Running a launch again from a copy of its inputs: to trace any of its warps, or to find its first fault."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.runtime.arguments import Argument
from labkit.runtime.memory import Allocation, Tensor
from labkit.simt.backend import code
from labkit.simt.device import MB, WARP_SIZE
from labkit.simt.engine.codes import NOWHERE, FaultCode, Space
from labkit.simt.record import STALLS, Access, StackEntry, Step, WarpTrace
from labkit.simt.run import TRACE_EVENTS, Job, Run, TraceBuffer

MOST_KEPT_BYTES = 64 * MB
TRACED_STEPS = 2_000
_KINDS = {"ld": "load", "st": "store", "atom": "atomic"}
_STALLS = (*STALLS, "")
_LANES = np.arange(WARP_SIZE)


def run_traced(job: Job, arguments: Sequence[Argument], *, detailed: bool) -> tuple[Run, Tracer]:
    """Run a launch to its end, or to the fault that comes first in simulated time."""
    before = _written_copies(job, arguments)
    tracer = Tracer(job, arguments, before, detailed=detailed)
    run = Run(job, arguments, tracer.windows, TRACE_EVENTS if detailed else TRACE_EVENTS // 20)
    tracer.buffers = run.placement.table
    if run.finish() or not run.runs_accesses_ahead or run.fault["code"] == FaultCode.STEPS:
        return run, tracer
    for allocation, twin in before.items():
        allocation.restore(twin)
    return run_traced(replace(job, in_turn=True), arguments, detailed=detailed)


def _written_copies(job: Job, arguments: Sequence[Argument]) -> dict[Allocation, Allocation]:
    tensors = [each for each in arguments if isinstance(each, Tensor)]
    writes: list[Any] = [step.detail for step in job.program.steps if step.operation in ("st", "atom")]
    written = {tensors[number].allocation for each in writes for number in each.buffers if number < len(tensors)}
    return {each: each.copy() for each in written}


def _copied(arguments: Sequence[Argument], written: Mapping[Allocation, Allocation]) -> list[Argument]:
    allocations = {each.allocation for each in arguments if isinstance(each, Tensor)}
    twins = {each: written.get(each) or each.copy(may_be_written=False) for each in allocations}
    return [
        replace(each, allocation=twins[each.allocation]) if isinstance(each, Tensor) else each for each in arguments
    ]


class Tracer:
    """Called with a warp, its first step and a number of steps."""

    def __init__(
        self, job: Job, arguments: Sequence[Argument], written: Mapping[Allocation, Allocation], *, detailed: bool
    ) -> None:
        self._job = job
        allocations = {each.allocation for each in arguments if isinstance(each, Tensor)}
        is_small = sum(each.data.size for each in allocations) <= MOST_KEPT_BYTES
        self._inputs = _copied(arguments, written) if detailed and is_small else None
        last = job.configuration.blocks * job.configuration.warps - 1
        warps = sorted({0, min(1, last), last}) if detailed else []
        self.windows = {warp: TraceBuffer(0, TRACED_STEPS) for warp in warps}
        self.buffers: Any = None
        """The engine's table of them, once the run has made it."""
        self.faulting_warp: int | None = None
        """Its trace ends at the fault, unless another first step is asked for."""

    def __call__(self, warp: int, first: int, count: int) -> WarpTrace:
        window = self._window(warp, first, count)
        if warp == self.faulting_warp and not first and self._inputs is not None:
            first = max(int(window.row["total"]) - count, 0)
            window = self._window(warp, first, count)
        shape, total = self._job.configuration, int(window.row["total"])
        lanes = min(shape.threads - warp % shape.warps * WARP_SIZE, WARP_SIZE)
        return WarpTrace(
            number=warp,
            block=shape.block_of(warp),
            warp_in_block=warp % shape.warps,
            sm=int(window.row["sm"]),
            threads=tuple(shape.thread_of(warp, lane) for lane in range(lanes)),
            first_step=first,
            total_steps=total,
            steps=tuple(self._step(window, at - window.first) for at in range(first, min(first + count, total))),
        )

    def _window(self, warp: int, first: int, count: int) -> TraceBuffer:
        window = self.windows.get(warp)
        if (
            window
            and window.first <= first
            and min(first + count, window.row["total"]) <= window.first + len(window.steps)
        ):
            return window
        if self._inputs is None:
            raise LabkitError(
                f"These steps of warp {warp} were not traced, and the launch cannot be run again: its arrays are kept "
                f"only up to {MOST_KEPT_BYTES // MB} MB, and only for a launcher's first launches."
            )
        window = TraceBuffer(first, count)
        inputs = _copied(self._inputs, _written_copies(self._job, self._inputs))
        Run(self._job, inputs, {warp: window}, events=0).finish()
        # The warps that the launch traced itself stay, and so does the latest other one.
        kept = dict(list(self.windows.items())[:3])
        self.windows = kept if warp in kept else kept | {warp: window}
        return window

    def _step(self, window: TraceBuffer, index: int) -> Step:
        program = self._job.program
        pc, mask, time, stall, depth, buffer, transactions, lanes = window.steps[index].tolist()
        instruction: Any = program.steps[pc]
        listed = program.listed_pcs
        stack = tuple(
            StackEntry(waiting, int(listed[next_pc]), None if reconvergence == NOWHERE else int(listed[reconvergence]))
            for waiting, next_pc, reconvergence, _, _ in window.stacks[index, :depth].tolist()
            if waiting
        )
        names = [name for name in program.function.variables.get(instruction.result, ()) if name.isidentifier()]
        values = _as_numbers(window.values[index], instruction.result.type) if names else None
        access = None
        if instruction.operation in code.MEMORY and buffer != NOWHERE:
            row = self.buffers[buffer]
            start = row["place"] if row["space"] == Space.SHARED else 0
            access = Access(
                kind=_KINDS[instruction.operation],
                space=Space(row["space"]).name.lower(),
                array=program.machine_code.buffers[buffer].name,
                itemsize=instruction.detail.size,
                addresses=np.where(lanes >> _LANES & 1, window.offsets[index] + start, -1),
                transactions=transactions,
            )
        return Step(int(listed[pc]), mask, time, _STALLS[stall], stack, dict.fromkeys(names, values), access)  # type: ignore[arg-type]


def _as_numbers(words: np.ndarray, kind: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        return (words.view(np.float64) if kind.is_float else words).astype(kind.dtype)
