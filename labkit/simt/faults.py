"""Putting a fault into words: the line, the thread, the values and the usual fix."""

from __future__ import annotations

from typing import Any

import numpy as np

from labkit.errors import FaultKind, KernelError, Location, Moment
from labkit.runtime import checks
from labkit.runtime.launch import Launch, Notice
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import codes
from labkit.simt.engine.codes import FaultCode
from labkit.simt.run import Run
from labkit.simt.wording import GpuWording

Explanation = tuple[FaultKind, str]

_VERBS = {"ld": "reads", "st": "writes", "atom": "atomically updates"}
_CHECK_THE_INDEX = "Check how the index is worked out."


def cause_of(run: Run) -> Any:
    """The fault to report. A read of unwritten memory comes before whatever its garbage led to, unless it raced."""
    fault, shape = run.fault, run.job.configuration
    if fault["code"] not in (FaultCode.RACE, FaultCode.BARRIER_SKIPPED, FaultCode.BARRIERS_DIFFER):
        for earlier in run.unwritten_reads[run.unwritten_reads["code"] != 0]:
            if earlier["thread"] // WARP_SIZE // shape.warps == fault["thread"] // WARP_SIZE // shape.warps:
                return earlier
    return fault


def explain(run: Run, launch: Launch) -> KernelError:
    """``launch`` is the record up to the fault."""
    fault = cause_of(run)
    writer = _Writer(run, fault)
    check = FaultCode(fault["code"]).name.lower()
    kind, detail = getattr(writer, check)()
    error = KernelError(kind, detail, writer.step.location, writer.describe(writer.thread), writer.other)
    moment = Moment(launch, float(fault["time"]), writer.thread // WARP_SIZE, writer.lanes, *writer.place())
    return error.during(check, moment)


def warnings(run: Run) -> tuple[Notice, ...]:
    """What did not stop the launch, once for each line and kind."""
    found: dict[object, Notice] = {}
    for fault in run.warnings[: run.machine["log"]["warning_count"]]:
        writer, check = _Writer(run, fault), FaultCode(fault["code"]).name.lower()
        words, location = getattr(writer, check)(), writer.step.location
        if isinstance(words, str):
            found.setdefault((location, check), Notice(location, words))
        else:
            kind, message = words
            error = KernelError(kind, message, location, writer.describe(writer.thread), writer.other)
            found.setdefault((location, error.kind), checks.as_notice(error))
    return (*_missing_axis(run), *found.values())


def _missing_axis(run: Run) -> tuple[Notice, ...]:
    """A line that works out its place in the grid along an axis that the launch did not mention."""
    axes = run.job.configuration.axes
    read = dict.fromkeys((step.location, step.detail) for step in run.job.program.steps if step.operation == "sreg")
    for location, name in read:
        axis = str(name)[-1]
        if axis in "xyz"[axes:] and name == f"blockIdx.{axis}" and (location, f"threadIdx.{axis}") in read:
            message = (
                f"This line asks for the thread's place along {axis}, but the launch has no {axis} axis.\n"
                "Give the grid and the block a size for each axis, as in [(4, 4), (16, 16)]."
            )
            return (Notice(location, message),)
    return ()


class _Writer:
    """Has a method for each `FaultCode`. One that is only ever a warning gives no kind."""

    def __init__(self, run: Run, fault: Any) -> None:
        self.run, self.program = run, run.job.program
        _, pc, self.thread, self.lanes, self.number, self.first, self.second, _ = fault.tolist()
        self.step: Any = self.program.steps[min(pc, len(self.program.steps) - 1)]
        self.words: GpuWording = self.step.location.wording
        self.describe = run.job.configuration.describe
        self.other: Location | None = None
        tensors = run.placement.tensors
        self.tensor = tensors[self.number] if 0 <= self.number < len(tensors) else None
        self.start = self.tensor.offset if self.tensor else 0

    def place(self) -> tuple[int | None, tuple[int, int] | None]:
        """The buffer involved, and the bytes of it that were asked for."""
        if self.number >= 0:
            return self.number, (self.first - self.start, self.first - self.start + self.step.detail.size)
        if self.step.operation != "check" or (number := self.step.detail.buffer) is None:
            return None, None
        itemsize = self.run.placement.buffers[number].dtype.itemsize
        return number, (self.first * itemsize, (self.first + 1) * itemsize)

    @property
    def buffer(self) -> Any:
        return self.run.placement.buffers[self.number]

    @property
    def element(self) -> str:
        """The element at byte `first`, as the source would index it."""
        kind, shape = self.step.detail.element, self.program.machine_code.buffers[self.number].shape
        position = (self.first - self.start) // kind.size
        shape = (self.tensor.shape if not self.tensor.spacing else None) if self.tensor else shape
        if shape and kind.dtype == self.buffer.dtype and 0 <= position < np.prod(shape):
            return f"{self.buffer.name}[{', '.join(map(str, np.unravel_index(position, shape)))}]"
        return f"byte {self.first - self.start:,} of {self.buffer.name}"

    def index(self) -> Explanation:
        bound, count = self.step.detail, self.lanes.bit_count()
        index = self.first if bound.wraps else self.first % 2**64
        extent = f"{bound.array} has" if bound.axis is None else f"axis {bound.axis} of {bound.array} has"
        others = (
            f" {count - 1} more lane{'s' * (count > 2)} of this warp {'are' if count > 2 else 'is'} outside too."
            * (count > 1)
        )
        spaces = {each.name: each.space for each in self.run.placement.buffers} | {"the tuple": "local"}
        space = spaces.get(bound.array.removeprefix("this part of "), "global")
        past_the_end = {
            "global": "A grid often has more threads than there are elements. "
            "Guard the access with an if, or check the index.",
            "shared": f"Each block has a shared array of its own, so index it from {self.words.index_in_block}, "
            f"not from {self.words.index_in_grid}. Check too that it has room for all that the block needs.",
        }
        advice = past_the_end.get(space, _CHECK_THE_INDEX) if index >= self.second > 0 else _CHECK_THE_INDEX
        return "out-of-bounds", f"The index is {index:,}, but {extent} {self.second:,} elements.{others}\n{advice}"

    def extent(self) -> Explanation:
        position, itemsize = self.first - self.start, self.step.detail.element.size
        return "out-of-bounds", (
            f"It {_VERBS[self.step.operation]} element {position // itemsize:,} of {self.buffer.name}, "
            f"which has {self.buffer.nbytes // itemsize:,}.\nGuard the access with an if, or check the offset."
        )

    def wild(self) -> Explanation:
        return "out-of-bounds", f"The address is far outside every array.\n{_CHECK_THE_INDEX}"

    def misaligned(self) -> Explanation:
        memory = self.step.detail
        use = f"the start of a {8 * memory.width}-bit access" if memory.width else f"a {memory.element}"
        return "alignment", (
            f"Byte {self.first:,} of {self.buffer.name} is used as {use}, "
            f"whose address must be a multiple of {memory.size}."
        )

    def read_only(self) -> Explanation:
        why = "constant memory" if self.buffer.space == "constant" else "a read-only array"
        return "address-space", f"{self.buffer.name} is {why}, so a kernel cannot write it.\nWrite to another array."

    def unwritten(self) -> Explanation:
        advice = {
            "shared": "Shared memory starts with garbage. Fill it, even in the threads that have no data, then call "
            f"{self.words.barrier}.",
            "local": "A local array starts with garbage. Set each element before it is read.",
            "global": f"{self.words.new_memory_starts} with garbage. Store a first value, or {self.words.copy_zeros}.",
        }
        user = self.program.steps[self.second].location
        use = f" The value is used at {user}." * (user != self.step.location)
        return "uninitialised", f"It reads {self.element}, which nothing has written.{use}\n{advice[self.buffer.space]}"

    @property
    def _other_site(self) -> tuple[Location, str]:
        location, operation, _ = list(self.program.sites)[self.second & codes.LAST_SITE]
        return location, operation

    def _conflict(self) -> str:
        self.other, operation = self._other_site
        other = f"{self.describe(self.second >> codes.THREAD_SHIFT)} {_VERBS[operation]} at {self.other}"
        return f"It {_VERBS[self.step.operation]} {self.element}, which {other}:\n{self.other.quoted}\n"

    def copy_in_flight(self) -> Explanation:
        return "race", (
            f"{self._conflict()}That copy is asynchronous, and its thread has not waited for it yet. "
            "Commit the copy and wait for its group. If another thread made it, put a barrier after the wait too."
        )

    def same_value(self) -> str:
        other = self._other_site[0]
        where = "here" if other == self.step.location else f"here and at {other}"
        return (
            f"Several threads store the same value in one element, {where}, with nothing to order them.\n"
            "That does no harm, but the work is repeated. Let one thread store it."
        )

    def silent_store(self) -> str:
        return (
            f"{self._conflict()}Nothing says which comes first. That does no harm here, because the element "
            f"already holds the value that is stored. "
            f"If it may not with other data, put {self.words.barrier} between the two."
        )

    def gate(self) -> str:
        return (
            f"{self._conflict()}The plain read only decides whether an atomic is done, but its value may be out of "
            "date by then. If that matters, test the value that the atomic returns."
        )

    def volatile(self) -> str:
        return (
            f"{self._conflict()}Nothing says which comes first: volatile only keeps the compiler from moving an "
            "access. That suits a flag that a thread waits for. To pass data, use a barrier."
        )

    def barrier_flags(self) -> str:
        flag = "CLK_GLOBAL_MEM_FENCE" if self.buffer.space == "global" else "CLK_LOCAL_MEM_FENCE"
        return (
            f"{self._conflict()}The barrier between them need not order this memory, as its flags lack {flag}. Add it."
        )

    def absent_lane(self) -> str:
        return (
            "A lane shuffles from a lane that takes no part. Here it gets 0; on a real GPU it is undefined.\n"
            "If the value is used, let every lane of the warp reach the shuffle, with a neutral value."
        )

    def race(self) -> Explanation:
        other, words = self.second >> codes.THREAD_SHIFT, self.words
        self.other, operation = self._other_site
        warps = self.run.job.configuration.warps
        if other // WARP_SIZE // warps != self.thread // WARP_SIZE // warps:
            advice = (
                f"Blocks cannot wait for each other. Give each its own elements, use {words.atomic}, or launch twice."
            )
        elif barrier := self._barrier_between(self.other):
            advice = (
                f"The barrier at line {barrier.line} is not enough. "
                f"In a loop, end each turn with another {words.barrier}. "
                "A barrier must also be outside any if on which threads disagree."
            )
        elif self.other != self.step.location:
            advice = f"Put {words.barrier} between the two. In a loop, the next turn needs one as well."
            if words.warp_barrier and other // WARP_SIZE == self.thread // WARP_SIZE:
                advice += f" Within one warp, {words.warp_barrier} is enough."
        elif operation == self.step.operation:
            advice = (
                f"Give each thread its own element, or use {words.atomic}. In a loop, end each turn with a barrier."
            )
        else:
            advice = (
                f"To add into one element, use {words.atomic}. To update in place, read into a variable, call "
                f"{words.barrier}, and then write; end each turn of a loop with a barrier too."
            )
        return "race", f"{self._conflict()}Nothing says which comes first. {advice}"

    def _barrier_between(self, other: Location) -> Location | None:
        """One that stands between the other line and this one, so that asking for one there would not help."""
        here = self.step.location
        for step in self.program.steps:
            at = step.location
            is_near = all((each.source, each.function) == (at.source, at.function) for each in (here, other))
            if (
                step.operation == "bar"
                and is_near
                and min(other.line, here.line) < at.line < max(other.line, here.line)
            ):
                return at
        return None

    def operand(self) -> Explanation:
        if self.step.operation == "range":
            return "arithmetic", "The step of this range is 0, so it would never end."
        if self.step.operation == "pow":
            return (
                "arithmetic",
                f"The integer {self.first} is raised to the negative power {self.second}. Use a float base.",
            )
        return "arithmetic", f"{self.first} is divided by zero.\nTest the divisor first."

    def assertion(self) -> Explanation:
        if self.step.operation == "endless":
            return "step-limit", self.words.endless_loop
        return "launch", f"An assertion failed. {self.step.detail or ''}".strip()

    def unset(self) -> Explanation:
        detail = f"{self.step.detail} was not set on the path that this thread took.\nGive it a value first."
        return "uninitialised", detail

    def grid_skipped(self) -> Explanation:
        return "barrier", (
            f"It waits here for the whole grid, but {self.first:,} of the blocks ended without coming here.\n"
            "Every block must reach this barrier the same number of times."
        )

    def warp_incomplete(self) -> Explanation:
        return "barrier", (
            f"The tensor core needs all {WARP_SIZE} lanes of a warp, but only {self.lanes.bit_count()} are running.\n"
            "Give the block a multiple of 32 threads, and let no lane return before this line."
        )

    @property
    def _rule(self) -> str:
        return (
            f"Every thread of a block must reach the same {self.words.barrier}, unless it has returned. "
            "Move the barrier out of the if, or give each thread the same number of turns."
        )

    def barrier_skipped(self) -> Explanation:
        skipping = self.describe(self.first)
        return "barrier", f"It waits here, but {skipping} ran to the kernel's end without coming here.\n{self._rule}"

    def barriers_differ(self) -> Explanation:
        return (
            "barrier",
            f"It waits here, but {self.describe(self.first)} {self._waits_at(self.second)}\n{self._rule}",
        )

    def _waits_at(self, pc: int) -> str:
        self.other = self.program.steps[pc].location
        if self.other == self.step.location:
            return "waits at this line in another turn of the loop, or in another call."
        return f"waits at {self.other}:\n{self.other.quoted}"

    def lanes_missing(self) -> Explanation:
        other = self.thread // WARP_SIZE * WARP_SIZE + (self.second & -self.second).bit_length() - 1
        return "barrier", (
            f"It waits here for {self.describe(other)}, which {self._waits_at(self.first)}\n"
            "Every lane that the mask names must reach the same call. Move it out of the if, or narrow the mask."
        )

    def lane_not_named(self) -> Explanation:
        lane = self.thread % WARP_SIZE
        return "barrier", (
            f"The mask is {self.first:#010x}, which leaves out this thread's own lane, {lane}.\n"
            "Name every lane that makes the call: 0xFFFFFFFF for the whole warp."
        )

    def stack(self) -> Explanation:
        return "capacity", "The warp's divergence stack is full.\nNest fewer divergent branches."

    def steps(self) -> Explanation:
        count = self.run.job.step_limit // codes.STEPS_PER_INSTRUCTION
        return "step-limit", (
            f"The launch was stopped here after {count:,} warp instructions.\n"
            "Check that this loop ends in every thread. If the work is really that large, try a smaller size, "
            "or raise step_limit in labkit.device."
        )
