"""Putting a fault into words: the line, the core, the values involved and the usual fix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.compiler import arithmetic, ir
from labkit.compiler.types import Array, Scalar
from labkit.errors import FaultKind, KernelError, Location, Moment
from labkit.mlu import recording
from labkit.mlu.device import CORES_PER_CLUSTER, VECTOR_BYTES
from labkit.mlu.engine import state
from labkit.mlu.engine.state import ACTORS_PER_CLUSTER, ACTORS_PER_JOB, Problem, Status
from labkit.mlu.intrinsics import DIRECTIONS, Family, Space, TaskType
from labkit.mlu.operations import ANY_INDEX, Call
from labkit.mlu.run import Run
from labkit.mlu.wording import MluWording
from labkit.runtime import checks
from labkit.runtime.launch import Buffer, Notice

_COPIES = (Family.COPY, Family.COPY_ASYNC, Family.MOVE)


@dataclass(frozen=True)
class _Pointer:
    label: str
    number: int
    buffer: Buffer
    offset: int
    low: int
    high: int
    size: int
    """Of one element."""

    @property
    def fence(self) -> str:
        """What limits the pointer."""
        whole = (self.low, self.high) == (0, self.buffer.nbytes)
        return self.buffer.name if whole else f"this slice of {self.buffer.name}"


def explain(run: Run, notices: Iterable[Notice] = ()) -> KernelError:
    """The error for a run that faulted."""
    fault = _Fault(run)
    error = fault.error()
    buffer, extent = fault.memory
    launch = recording.launch_record(run, faulted=True, notices=notices)
    moment = Moment(launch, float(fault.core["time"]), int(fault.core["number"]), buffer=buffer, extent=extent)
    return error.during(fault.problem.name.lower(), moment)


def as_warning(run: Run) -> Notice | None:
    """The warning for the fault that a run has stopped at, or None if the launch cannot go on."""
    fault = _Fault(run)
    if fault.problem in (Problem.SAME_VALUE, Problem.OVERLAP):
        return Notice(fault.site.location, fault.error().detail)
    if run.warn_only and run.machine["excusable"] and not fault.null_pointer():
        return checks.as_notice(fault.error())
    return None


class _Fault:
    """Has a method for each `Problem`, named after it."""

    def __init__(self, run: Run) -> None:
        self.run, self.machine = run, run.machine
        self.problem = Problem(run.machine["problem"])
        index = self.machine["problem_core"]
        self.core, self.registers = run.cores[index], run.registers[index]
        self.site = run.program.sites[self.core["site"]]
        self.step: Any = self.site.step
        self.words: MluWording = self.site.location.wording
        self.spelt = self.words.name
        self.position, self.value, self.detail = (
            int(self.machine[f"problem_{name}"]) for name in ("operand", "value", "detail")
        )
        self.other: Location | None = None
        self.memory: tuple[int | None, tuple[int, int] | None] = None, None
        """The buffer at fault, and the bytes of it that were asked for."""

    def error(self) -> KernelError:
        kind, detail = self.null_pointer() or getattr(self, self.problem.name.lower())()
        return KernelError(kind, detail, self.site.location, self.name_actor(self.core["actor"]), self.other)

    def name_actor(self, actor: int) -> str:
        job, place = divmod(int(actor), ACTORS_PER_JOB)
        cluster, core = divmod(place, ACTORS_PER_CLUSTER)
        if core == CORES_PER_CLUSTER:
            return f"the memory core of cluster {cluster}" + (f" (job {job})" if job else "")
        task = job * self.run.task_type + cluster * CORES_PER_CLUSTER + core
        if self.run.task_type == TaskType.BLOCK:
            return f"task {task} (core 0)"
        return f"task {task} (cluster {cluster}, core {core})"

    def _slot(self, position: int) -> int:
        return int(self.run.program.operands[self.run.code[self.core["site"]]["first"] + position]["slot"])

    def _number(self, position: int) -> Any:
        bits = self.registers[self._slot(position)]
        return float(bits.view(np.float64)) if self.step.operands[position].type.is_float else int(bits)

    def _label(self, position: int) -> str:
        return self.step.detail.labels[position] if isinstance(self.step.detail, Call) else ""

    def _pointer(self, position: int) -> _Pointer:
        slot = self._slot(position)
        number, offset, low, high = map(int, self.registers[slot : slot + state.POINTER_SLOTS])
        buffer, size = self.run.buffers[number], self.step.operands[position].type.element.size
        return _Pointer(self._label(position) or buffer.name, number, buffer, offset, low, max(high, low), size)

    def _other_line(self) -> str:
        self.other = self.run.program.sites[self.machine["other_site"]].location
        return f"{self.other}:\n{self.other.quoted}"

    def _is_written(self, position: int) -> bool:
        return self.step.detail.parameters[position] in ("dst", "target")

    def _is_copy(self) -> bool:
        return isinstance(self.step.detail, Call) and self.step.detail.intrinsic.family in _COPIES

    def _bytes_rule(self, position: int) -> str:
        element = self.step.operands[position].type.element
        return f"A copy counts bytes, not elements: {element.size} for each {self.words.type(element)}."

    def _blame(self, pointer: _Pointer, start: int, nbytes: int) -> None:
        self.memory = pointer.number, (start, start + nbytes)

    def null_pointer(self) -> tuple[FaultKind, str] | None:
        """Whatever check it failed first, an access through C's null pointer is just that."""
        if getattr(self.step, "operation", "") in ("load", "store", "call"):
            for position, operand in enumerate(self.step.operands):
                offset = self.registers[self._slot(position) + state.OFFSET] if isinstance(operand.type, Array) else 0
                if offset < state.NULL_OFFSET // 2 and self.registers[self._slot(position) + state.HIGH] == 0:
                    return (
                        "out-of-bounds",
                        f"{self._label(position) or 'The pointer'} is NULL.\nPoint it at a buffer first.",
                    )
        return None

    def index(self) -> tuple[FaultKind, str]:
        pointer = self._pointer(0)
        self._blame(pointer, pointer.offset + self.value * pointer.size, pointer.size)
        if self.value < 0 and self.step.detail != ANY_INDEX:
            return "out-of-bounds", (
                f"The index into {pointer.buffer.name} is {self.value}.\n"
                "A pointer does not count from the end, as a NumPy array does: use an index of 0 or more."
            )
        element = (pointer.offset - pointer.low) // pointer.size + self.value
        moved = "" if element == self.value else f", which is element {element:,}"
        return "out-of-bounds", (
            f"The index is {self.value:,}{moved}, but {pointer.fence} has "
            f"{(pointer.high - pointer.low) // pointer.size:,} elements.\n"
            "Check the loop's end, and the last task's share when the work does not divide evenly."
        )

    def pick(self) -> tuple[FaultKind, str]:
        return "out-of-bounds", (
            f"The index is {self.value:,}, but {self.words.sequence} has {self.detail} items.\n"
            f"{self.words.go_round} % {self.detail}."
        )

    def extent(self) -> tuple[FaultKind, str]:
        pointer, verb = self._pointer(self.position), "writes" if self._is_written(self.position) else "reads"
        self._blame(pointer, pointer.offset, self.value)
        start, room = pointer.offset - pointer.low, pointer.high - pointer.low
        if start < 0:
            fix = self.words.before_the_start
        elif self._is_copy() and len(self.step.operands) > 4:
            fix = "A strided copy moves segnum + 1 pieces, and its size and strides are in bytes."
        elif self._is_copy() and start >= room:
            fix = "The pointer is at or past the end. Offsets count elements, and after the last tile there is no next."
        elif self._is_copy() and pointer.buffer.space != "GDRAM":
            fix = f"Copy less, or make {pointer.buffer.name} larger. {self._bytes_rule(self.position)}"
        elif self._is_copy():
            fix = "The last tile is often shorter than the others: copy min(tile, what is left), counted in bytes."
        else:
            fix = "Vector operations count elements, not bytes. If the count was rounded up, the buffer must be too."
        return "out-of-bounds", (
            f"This {verb} {self.value:,} bytes ({self.value // pointer.size:,} elements) from element "
            f"{start // pointer.size:,} of {pointer.fence}, which has {room:,} bytes "
            f"({room // pointer.size:,} elements).\n{fix}"
        )

    def negative(self) -> tuple[FaultKind, str]:
        return "out-of-bounds", (
            f"{self._label(self.position)} is {self.value:,}, but it cannot be negative.\n"
            "This often means that a task's share starts past the end of the data. Skip the call when nothing is left."
        )

    def shape(self) -> tuple[FaultKind, str]:
        return "out-of-bounds", (
            f"{self._label(self.position)} is {self.value:,}, but it must be at least {self.detail:,}.\n"
            f"Check the order of the arguments: {self.words.usage(self.step.detail.intrinsic)}."
        )

    def length(self) -> tuple[FaultKind, str]:
        name, up = self.step.detail.parameters[self.position], -(-self.value // self.detail) * self.detail
        element = self.step.operands[1 if isinstance(self.step.operands[1].type, Array) else 0].type.element
        why = (
            f" ({VECTOR_BYTES} bytes of {self.words.type(element)})"
            if self.detail * element.size == VECTOR_BYTES
            else ""
        )
        if name == "n_seg":
            fix = "Repeat the pattern until its length is a common multiple of its own period and that."
        elif name in ("n", "n_src") and self.step.detail.intrinsic.family not in (Family.MAXIMUM, Family.MINIMUM):
            fix = f"Round it up to {up:,} for the vector operation, and copy only {self.value:,} elements back."
        else:
            fix = f"Pad the data to {up:,}, with values that cannot change the result."
        label = self._label(self.position)
        return (
            "alignment",
            f"{label} is {self.value:,}, but it must be a multiple of {self.detail} elements{why}.\n{fix}",
        )

    def segment(self) -> tuple[FaultKind, str]:
        if self.detail == 0:
            return "alignment", f"{self._label(self.position + 1)} is 0, but the segment needs some elements to repeat."
        return "alignment", (
            f"{self._label(self.position)} is {self.value:,}, "
            f"but it must be a multiple of the segment's {self.detail:,} elements.\n"
            f"Round it up to {-(-self.value // self.detail) * self.detail:,} for the vector operation, "
            f"and copy only {self.value:,} elements back."
        )

    def pieces(self) -> tuple[FaultKind, str]:
        return "out-of-bounds", (
            f"The destination has {self.value:,} pieces, but the source has {self.detail:,}.\n"
            "Each end has (segnum1 + 1) x (segnum2 + 1) pieces, and the two must agree."
        )

    def address(self) -> tuple[FaultKind, str]:
        pointer = self._pointer(self.position)
        self._blame(pointer, pointer.offset, pointer.size)
        return "alignment", (
            f"{pointer.label} starts at element {self.value / pointer.size:,.10g} of {pointer.buffer.name}, but a "
            f"vector operand must start at a multiple of {self.detail // pointer.size} elements "
            f"({self.detail} bytes).\n"
            "Round the offset, or copy the data to the start of another buffer: "
            f"{self.spelt('memcpy')} takes any address."
        )

    def misaligned_scalar(self) -> tuple[FaultKind, str]:
        return "alignment", (
            f"This element starts at byte {self.value:,} of {self._pointer(0).buffer.name}, but it must start at a "
            f"multiple of its own {self.detail} bytes.\n{self.words.view_first}"
        )

    def space(self) -> tuple[FaultKind, str]:
        pointer, wanted = self._pointer(self.position), Space(self.value).name
        actual = pointer.buffer.space
        direction = self.spelt(f"{actual}2{wanted}" if not self._is_written(self.position) else f"{wanted}2{actual}")
        copy = f"move the data with {self.spelt('memcpy')} ({direction})"
        fix = f"Declare a buffer with {self.spelt(wanted.lower())}, and {copy}."
        if wanted == "GDRAM":
            fix = "Pass an array to the kernel for this."
        return (
            "address-space",
            f"{pointer.label} is in {actual}, but {self.spelt(self.site.name)} needs it in {wanted}.\n{fix}",
        )

    def direction(self) -> tuple[FaultKind, str]:
        given = {code: self.spelt(name) for name, code in DIRECTIONS.items()}.get(self._number(3), str(self._number(3)))
        target, source = self._pointer(0).buffer, self._pointer(1).buffer
        if source.space == target.space == "WRAM":
            return "address-space", "There is no copy from WRAM to WRAM.\nGo through NRAM, or load the data again."
        swapped = given == self.spelt(f"{target.space}2{source.space}")
        return "address-space", (
            f"The direction is {given}, but the copy is from {source.name} in {source.space} "
            f"to {target.name} in {target.space}.\n"
            + ("The destination comes first: swap the pointers, or use " if swapped else "Use ")
            + f"{self.spelt(f'{source.space}2{target.space}')}."
        )

    def no_sram(self) -> tuple[FaultKind, str]:
        return "address-space", "A BLOCK task runs alone on a core and has no SRAM.\nLaunch with bang.UNION1 or wider."

    def wram_scalar(self) -> tuple[FaultKind, str]:
        return "address-space", (
            f"{self._pointer(0).buffer.name} is in WRAM, whose elements cannot be read or written one at a time.\n"
            f"Prepare the data in NRAM, and copy it with {self.spelt('NRAM2WRAM')}."
        )

    def wram_strided(self) -> tuple[FaultKind, str]:
        return "address-space", (
            "A strided copy cannot involve WRAM.\nReorder the data within NRAM first, and then copy it in one piece."
        )

    def read_only(self) -> tuple[FaultKind, str]:
        return "address-space", (
            f"This writes to {self._pointer(self.position).buffer.name}, but that NumPy array is read-only.\n"
            "Pass a .copy() of it."
        )

    def _poison(self, what: str, fix: str = "") -> tuple[FaultKind, str]:
        if self.value == state.NO_NRAM:
            origin, fix = (
                "NRAM, which the memory core does not have",
                f"Guard this with {self.words.not_on_the_memory_core}.",
            )
        elif self.value == state.WIDE_INDEX:
            origin, fix = (
                "an index of max or min that does not fit in 16 bits",
                "Search at most 65,536 halves at a time.",
            )
        elif self.value == state.UNSET_VARIABLE:
            origin, fix = "a variable that was not set on the path taken", "Give it a value before the if or the loop."
        else:
            buffer = self.run.buffers[self.value - 1]
            origin = f"a part of {buffer.name} ({buffer.space}) that was never written"
            fix = f"Memory does not start as zeros: fill {buffer.name} first{fix}."
            if buffer.space == "SRAM":
                fix += " If another core is meant to write it first, "
                fix += f"put {self.spelt('sync_cluster')}() between the two."
                if self.run.cores["is_memory_core"].any():
                    fix += " Only the memory core carries out GDRAM2SRAM, so it must reach that copy."
        return "uninitialised", f"{what} comes from {origin}.\n{fix}"

    def poison_branch(self) -> tuple[FaultKind, str]:
        return self._poison("This condition")

    def poison_address(self) -> tuple[FaultKind, str]:
        return self._poison(self._label(self.position) or "This index or pointer")

    def poison_store(self) -> tuple[FaultKind, str]:
        target = self._pointer(self.position).buffer
        return self._poison(f"The value stored to {target.name} in {target.space}")

    def poison_copy(self) -> tuple[FaultKind, str]:
        source = self._pointer(1)
        self._blame(source, source.offset + self.detail, source.size)
        what = f"Element {(source.offset + self.detail) // source.size:,} of {source.buffer.name}, on its way to GDRAM,"
        kind, detail = self._poison(what, ", or copy back only the elements that hold results")
        loaded_as_bytes = self._number(2) // source.size**2 * source.size  # if the load was given the count of elements
        if source.size > 1 and len(self.step.operands) == 4 and self.detail == loaded_as_bytes > 0:
            detail += f"\nJust 1/{source.size} of it was written, so check the load. {self._bytes_rule(1)}"
        return kind, detail

    def poison_reduction(self) -> tuple[FaultKind, str]:
        pointer = self._pointer(self.position)
        self._blame(pointer, pointer.offset + self.detail, pointer.size)
        what = f"{self.spelt(self.site.name)} depends on every element, and element {self.detail // pointer.size:,}"
        return self._poison(
            f"{what} of {pointer.label}", ", padding included, with a value that cannot change the result"
        )

    def race_cores(self) -> tuple[FaultKind, str]:
        pointer, other = self._pointer(self.position), int(self.machine["other_actor"])
        self._blame(pointer, self.value, pointer.size)
        mine, theirs = ("writes" if write else "reads" for write in (self.detail, self.machine["other_write"]))
        if other // ACTORS_PER_JOB != self.core["actor"] // ACTORS_PER_JOB:
            fix = "These tasks are not sure to run together, so no barrier can order them."
        elif other // ACTORS_PER_CLUSTER == self.core["actor"] // ACTORS_PER_CLUSTER:
            fix = f"If one must follow the other, put {self.spelt('sync_cluster')}() between them."
        else:
            fix = f"If one must follow the other, put {self.spelt('sync_all')}() between them"
            fix += ": they are in different clusters."
        if pointer.buffer.space != "SRAM" or mine == theirs:  # SRAM is there for one core to read what another wrote.
            fix = f"Give each task its own part of the data, using {self.spelt('taskId')}. {fix}"
        return "race", (
            f"This {mine} element {self.value // pointer.size:,} of {pointer.buffer.name}, and nothing says whether "
            f"that is before or after {self.name_actor(other)} {theirs} it at {self._other_line()}\n{fix}"
        )

    def same_value(self) -> tuple[FaultKind, str]:
        pointer, other = self._pointer(self.position), self.name_actor(self.machine["other_actor"])
        return "race", (
            f"This stores to element {self.value // pointer.size:,} of {pointer.buffer.name} in "
            f"{self.name_actor(self.core['actor'])}, and {other} stores the same value there at {self._other_line()}\n"
            "The result is right, but the work is done twice, and different values would be a race. "
            "Let one task store it."
        )

    def overlap(self) -> tuple[FaultKind, str]:
        return "race", (
            f"The destination partly overlaps {self._label(self.position)}, and runs ahead of it. labkit reads every "
            "element first, but a card may overwrite some before it reads them.\n"
            "Let the destination start and end no later than the source, or use another buffer."
        )

    def race_copy(self) -> tuple[FaultKind, str]:
        self.memory = self.value, None
        mine, theirs = "writes" if self.detail else "reads", "writing" if self.machine["other_write"] else "reading"
        return "race", (
            f"This {mine} {self.run.buffers[self.value].name} while a copy may still be {theirs} it. "
            f"The copy was started at {self._other_line()}\n"
            f"{self.spelt('memcpy_async')} does not wait. "
            f"Call {self.spelt('sync')}() first, or work on a different buffer meanwhile."
        )

    def in_place(self) -> tuple[FaultKind, str]:
        self.other = self.site.location
        return "race", (
            f"{self.spelt(self.site.name)} cannot work in place: "
            f"it would overwrite parts of {self._pointer(1).buffer.name} before reading them.\n"
            "Give it a separate destination."
        )

    def deadlock(self) -> tuple[FaultKind, str]:
        job = self.run.cores[self.run.cores["leader"] == self.core["leader"]]
        if self.core["status"] == Status.AT_CLUSTER_BARRIER:
            job = job[job["place"] // ACTORS_PER_CLUSTER == self.core["place"] // ACTORS_PER_CLUSTER]
        excused = job["is_memory_core"] & (
            (job["status"] == Status.RETURNED) | (self.core["barrier"] == state.ORDINARY_CORES)
        )
        arrived = (job["status"] == self.core["status"]) & (job["barrier"] == self.core["barrier"])
        if (arrived | excused).all():
            return "barrier", (
                f"This barrier waits for {self.core['barrier_cores']:,} cores, but only {arrived.sum()} can reach it.\n"
                f"Count {CORES_PER_CLUSTER} for the cluster, and one more only if its memory core takes part."
            )
        absent = job[~(arrived | excused)][0]
        self.other = self.run.program.sites[absent["site"]].location
        where = "has already returned." if absent["status"] == Status.RETURNED else ""
        where = where or f"is waiting at a different kind of barrier, at {self.other}:\n{self.other.quoted}"
        return "barrier", (
            f"This barrier can never complete: {self.name_actor(absent['actor'])} {where}\n"
            "Every core must reach the same number of barriers. Keep them out of branches and loops that depend on "
            "the task, and let a core with no work still go round the loop."
        )

    def arithmetic(self) -> tuple[FaultKind, str]:
        numbers = [self._number(position) for position in range(len(self.step.operands))]
        try:
            if self.step.operation == "cast":
                arithmetic.convert(numbers[0], Scalar.INT64)
            else:
                arithmetic.exact(self.step.operation, Scalar.INT64, numbers)
        except arithmetic.ArithmeticFault as fault:
            return "arithmetic", f"{fault}\nTest for this case before the operation."
        raise AssertionError(f"the engine and the compiler disagree about {self.step.operation} of {numbers}")

    def zero_step(self) -> tuple[FaultKind, str]:
        return "arithmetic", "The step of this range is 0, so it would never end.\nCheck how the step is worked out."

    def assertion(self) -> tuple[FaultKind, str]:
        if self.site.name == "endless":
            return "step-limit", self.words.endless_loop
        return "launch", f"The kernel's own assertion failed. {self.step.detail}".strip()

    def step_limit(self) -> tuple[FaultKind, str]:
        self.site = self.run.program.sites[self._busiest_loop()]
        return "step-limit", (
            f"The kernel was stopped in this loop after {self.machine['step_limit']:,} steps.\n"
            "If the loop never ends, check that its condition changes on each turn. If it is only long, "
            "replace work on single elements by vector operations."
        )

    def _busiest_loop(self) -> int:
        """The jump that closes the innermost loop which is still turning, or else the current instruction."""
        code, here = self.run.code, int(self.core["site"])
        loops = [
            index
            for index, site in enumerate(self.run.program.sites)
            if isinstance(site.step, ir.Jump) and code[index]["result"] <= here <= index
        ]
        return loops[0] if loops else here
