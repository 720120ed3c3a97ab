"""One launch on the engine: laying out its memory and cores, and running it to the end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from labkit.compiler import ir
from labkit.errors import CompileError, KernelError, Location, interruptible
from labkit.mlu.device import ADDRESS_ALIGNMENT, CORES_PER_CLUSTER, KB, SERIES_300, MluDevice
from labkit.mlu.encoding import Program
from labkit.mlu.engine import state
from labkit.mlu.engine.state import ACTORS_PER_CLUSTER, ExitReason
from labkit.mlu.intrinsics import Space, TaskType
from labkit.mlu.operations import Call
from labkit.runtime import checks
from labkit.runtime.arguments import Argument, register_bits
from labkit.runtime.launch import Buffer
from labkit.runtime.memory import Allocation, padded
from labkit.runtime.native.structs import address_of

TRACE_EVENTS = 20_000
PRINTED_WORDS = 20_000
MOST_ACCESSES = 24_000_000
"""Entries of the race checker's history, at 32 bytes each."""
_STEPS_BETWEEN_PAUSES = 20_000_000
_LINE = 64
_LEAST_SCRATCH = 1024
OVERRUN_BYTES = 128 * KB
"""When faults are only warnings, each buffer on the chip has this much spare memory on either side."""


def check_capacity(program: Program, device: MluDevice) -> None:
    capacities = {Space.NRAM: device.nram_bytes, Space.WRAM: device.wram_bytes, Space.SRAM: device.sram_bytes}
    for space, capacity in capacities.items():
        declared = [(buffer, location) for buffer, location in program.buffers if buffer.space == space]
        totals = list(accumulate(padded(buffer.nbytes, ADDRESS_ALIGNMENT) for buffer, _ in declared))
        if totals and totals[-1] > capacity:
            location = next(place for (_, place), total in zip(declared, totals, strict=True) if total > capacity)
            listing = ", ".join(f"{buffer.name} {buffer.nbytes:,}" for buffer, _ in declared)
            owner = "cluster" if space == Space.SRAM else "core"
            raise KernelError(
                "capacity",
                f"The kernel's {space.name} buffers take {totals[-1]:,} bytes ({listing}), but each {owner} of the "
                f"{device.name} has {capacity:,} ({capacity // KB} KB).\n"
                "Make the buffers smaller, and work through the data one tile at a time.",
                location,
            )


def check_architecture(program: Program, device: MluDevice) -> None:
    for site in program.sites if device.architecture < SERIES_300 else ():
        step: Any = site.step
        if not isinstance(getattr(step, "detail", None), Call):
            continue
        row, words = step.detail.intrinsic, site.location.wording
        on_integers = row.element and row.operation and not step.operands[0].type.element.is_float
        if on_integers or row.since > device.architecture:
            types = " on integers" if on_integers else " on half or float" if row.name == "conv" else ""
            raise CompileError(
                f"The {device.name} has no {words.name(row.name)}{types}, which came with the 300 series.\n"
                'Do without it, or choose the device "mlu370".',
                site.location,
            )


class Run:
    """Owns every array that the engine is given the address of."""

    def __init__(
        self,
        program: Program,
        device: MluDevice,
        task_type: TaskType,
        dimensions: tuple[int, int, int],
        arguments: Sequence[Argument],
        step_limit: int,
        trace_events: int = TRACE_EVENTS,
    ) -> None:
        check_architecture(program, device)
        check_capacity(program, device)
        task_count, self.warn_only = math.prod(dimensions), checks.warn_only()
        self._margin = OVERRUN_BYTES if self.warn_only else 0
        self.program, self.device, self.task_type, self.task_count = program, device, task_type, task_count
        self._arrays: list[np.ndarray] = []
        self._machine = state.Machine.table(1)
        self.machine = self._machine[0]
        self.code = program.code_for(device)
        self.counters = state.Counters.table(len(self.code))
        self.printed = np.empty(PRINTED_WORDS, np.int64)
        self.buffers = [
            Buffer(buffer.name, buffer.space.name, buffer.element.dtype, buffer.nbytes, location)
            for buffer, location in program.buffers
        ]
        self._allocations: list[Allocation] = []
        self._accesses = state.Access.table(1)
        registers = self._bind(arguments)
        self._arrange_cores(trace_events)
        self._lay_out_memory()
        largest = max([_LEAST_SCRATCH, *(padded(buffer.nbytes, ADDRESS_ALIGNMENT) for buffer, _ in program.buffers)])
        scratch_bytes = 4 * (largest + 2 * self._margin)
        self._set(
            device=self._keep(np.array([row.value for row in device.parameters()], np.float64)),
            code=address_of(self.code),
            operands=address_of(program.operands),
            counters=address_of(self.counters),
            initial_registers=self._keep(registers),
            initial_poison=address_of(program.poison),
            register_count=len(registers),
            buffer_count=len(self.buffers),
            task_type=task_type,
            task_count=task_count,
            in_time_order=self.warn_only,
            tasks_x=dimensions[0],
            tasks_y=dimensions[1],
            step_limit=step_limit,
            finish_time=device.launch_cycles,
            scratch=self._keep(np.empty(state.SCRATCH_PARTS * scratch_bytes, np.uint8)),
            scratch_bytes=scratch_bytes,
            printed=address_of(self.printed),
            printed_capacity=PRINTED_WORDS,
        )

    @property
    def location(self) -> Location:
        """The line of the core that ran last."""
        return self.program.sites[self.cores[self.machine["problem_core"]]["site"]].location

    def finish(self) -> bool:
        """Run the launch. False if it faulted."""
        from labkit.mlu.engine import entry  # Numba takes a while to import, and only a launch needs it.

        advance, machine = entry.load(), self.machine
        reason = ExitReason.PAUSED.value
        with interruptible(lambda: self.location):
            while reason == ExitReason.PAUSED:
                if machine["accesses_wanted"]:
                    self._grow_history(int(machine["accesses_wanted"]))
                machine["pause_at"] = min(machine["steps"] + _STEPS_BETWEEN_PAUSES, machine["step_limit"])
                reason = advance(address_of(self._machine))
        written = self.regions["written"].sum(axis=0)[len(self.program.buffers) : len(self.buffers)]
        for allocation, changed in zip(self._allocations, written, strict=True):
            allocation.changed |= bool(changed)
        return reason == ExitReason.FINISHED

    def excuse(self) -> None:
        """Let `finish` resume after the fault that stopped it, and pass over the same one at that instruction."""
        site = self.cores[self.machine["problem_core"]]["site"]
        self.code["excused"][site] |= 1 << int(self.machine["problem"])
        self._set(problem=state.Problem.NONE)

    def _set(self, **fields: float) -> None:
        for name, value in fields.items():
            self.machine[name] = value

    def _keep(self, array: np.ndarray) -> int:
        self._arrays.append(array)
        return address_of(array)

    def _keep_rows(self, table: np.ndarray) -> np.ndarray:
        """The address of each row."""
        return self._keep(table) + np.arange(len(table)) * table.strides[0]

    def _bind(self, arguments: Sequence[Argument]) -> np.ndarray:
        registers = self.program.registers.copy()
        names = self.program.function.parameters
        for name, slot, argument in zip(names, self.program.parameter_slots, arguments, strict=True):
            if isinstance(argument, ir.Constant):
                registers[slot] = register_bits(argument.type, argument.value)
                continue
            if argument.allocation not in self._allocations:
                self._allocations.append(argument.allocation)
                self.buffers.append(Buffer(name, Space.GDRAM.name, argument.dtype, argument.allocation.data.size, None))
            buffer = len(self.program.buffers) + self._allocations.index(argument.allocation)
            start, end = argument.offset, argument.offset + argument.nbytes
            registers[slot : slot + state.POINTER_SLOTS] = buffer, start, start, end
        if len(self.buffers) > state.MOST_BUFFERS:
            raise KernelError("launch", f"A kernel can have {state.MOST_BUFFERS} arrays and buffers in all.")
        return registers

    def _arrange_cores(self, trace_events: int) -> None:
        """Divide the card into groups of cores that each take one job at a time."""
        width = int(self.task_type)
        per_cluster = min(width, CORES_PER_CLUSTER) + (self.program.uses_memory_core and width > 1)
        group_size = per_cluster * max(width // CORES_PER_CLUSTER, 1)
        count = group_size * min(self.device.cores // width, self.task_count // width)
        cores = self.cores = state.Core.table(count)
        index = np.arange(count)
        self._cluster, position = np.divmod(index, per_cluster)
        cores["is_memory_core"] = position == CORES_PER_CLUSTER
        ordinary = np.cumsum(~cores["is_memory_core"]) - 1
        cores["number"] = np.where(cores["is_memory_core"], self.device.cores + self._cluster, ordinary)
        cores["place"] = index % group_size // per_cluster * ACTORS_PER_CLUSTER + position
        cores["leader"] = index - index % group_size
        cores["time"] = self.device.launch_cycles
        self.registers = np.empty((count, len(self.program.registers)), np.int64)
        self.events = np.empty((count, trace_events // count), state.Event.dtype)
        cores["registers"] = self._keep_rows(self.registers)
        cores["poison"] = self._keep_rows(np.empty(self.registers.shape, np.uint8))
        cores["phases"] = self._keep_rows(np.empty((count, state.ACTORS_PER_JOB), np.int64))
        cores["events"] = self._keep_rows(self.events)
        cores["in_flight"] = self._keep_rows(np.empty((count, 2 * state.COPIES_IN_FLIGHT), state.Extent.dtype))
        cores["recent"] = self._keep_rows(state.Extent.table(count, state.RECENT_EXTENTS))
        self.transfers = np.empty((count, state.COPIES_IN_FLIGHT + 1), state.Transfer.dtype)
        cores["transfers"] = self._keep_rows(self.transfers)
        self._set(cores=address_of(cores), core_count=count, group_size=group_size, event_capacity=self.events.shape[1])

    def _lay_out_memory(self) -> None:
        # A null pointer names buffer 0, so there is a record for that even if there are no buffers.
        self.regions = state.Region.table(len(self.cores), max(len(self.buffers), 1))
        self.cores["regions"] = self._keep_rows(self.regions)
        shared = self.task_count > 1
        for number, buffer in enumerate(self.buffers):
            region, space, size = self.regions[:, number], Space[buffer.space], padded(buffer.nbytes, ADDRESS_ALIGNMENT)
            region["space"], region["nbytes"] = space, buffer.nbytes
            region["on_stack"] = space == Space.NRAM and self.program.buffers[number][0].on_stack
            if space == Space.GDRAM:
                allocation = self._allocations[number - len(self.program.buffers)]
                owner = np.zeros(len(self.cores), int)
                region["data"], region["read_only"] = address_of(allocation.data), allocation.read_only
                if allocation.unwritten is not None:
                    # Poison names the buffer that it came from, and buffers are numbered afresh in each launch.
                    np.multiply(allocation.unwritten != 0, np.uint8(number + 1), out=allocation.unwritten)
                    region["poison"] = address_of(allocation.unwritten)
            else:
                owner = self._cluster if space == Space.SRAM else np.arange(len(self.cores))
                region["margin"], shape = self._margin, (owner[-1] + 1, size + 2 * self._margin)
                region["data"] = self._keep_rows(np.zeros(shape, np.uint8))[owner] + self._margin
                region["poison"] = self._keep_rows(np.zeros(shape, np.uint8))[owner] + self._margin
            if shared and space in (Space.GDRAM, Space.SRAM):
                region["history"] = self._keep_rows(np.zeros((owner[-1] + 1, size // _LINE), np.int32))[owner]

    def _grow_history(self, wanted: int) -> None:
        if wanted > MOST_ACCESSES:
            detail = f"The launch makes more than {MOST_ACCESSES:,} separate accesses, too many to check for races."
            raise KernelError(
                "capacity", f"{detail}\nGive each task longer runs of memory, or use less data.", self.location
            )
        lines = sum(buffer.nbytes for buffer in self.buffers if buffer.space == Space.GDRAM.name) // _LINE
        larger = np.empty(min(max(2 * wanted, 2 * lines, 4096), MOST_ACCESSES), state.Access.dtype)
        larger[: len(self._accesses)].view(np.uint8)[:] = self._accesses.view(np.uint8)
        self._accesses = larger
        self._set(accesses=address_of(larger), access_capacity=len(larger), accesses_wanted=0)
