"""The divergence stack.

When a warp's lanes disagree at a branch, the top entry moves on to the point where they will meet again, and each
side is pushed above it. A side is popped when it gets there.

Lanes that reach a barrier or a warp-wide instruction ahead of the others are *parked*: taken off the stack until
the rest arrive at the same instruction. So a correct kernel is correct wherever its warps reconverge. Lanes that
spin on a lock are parked too, until the others have had their turn.
"""

from __future__ import annotations

from labkit.runtime.native.functions import inlined, native, record
from labkit.simt.engine.bits import later, pick
from labkit.simt.engine.codes import NOWHERE, FaultCode, Op, Stall
from labkit.simt.engine.state import INSTRUCTION, SCOREBOARD, STACK_ENTRY, Instruction, Machine, Stats, Warp
from labkit.simt.engine.stopping import note

SPINNING_POLLS = 8
"""Lanes that have polled memory this often, with nothing new to see, are taken to be waiting for other threads."""


@inlined
def hold(warp: Warp, until: float, stall: int) -> None:
    warp.stall = pick(until > warp.not_before, stall, warp.stall)
    warp.not_before = later(until, warp.not_before)


@inlined
def await_register(warp: Warp, entry: int) -> None:
    value = record(SCOREBOARD, warp.scoreboard, entry)
    hold(warp, value.time, value.stall)


@inlined
def _push(warp: Warp, mask: int, pc: int, reconvergence: int, turns: int) -> None:
    path = record(STACK_ENTRY, warp.stack, warp.depth)
    path.mask, path.pc, path.reconvergence, path.turns = mask, pc, reconvergence, turns
    warp.depth += 1


@inlined
def has_room(machine: Machine, warp: Warp) -> bool:
    return warp.depth + 2 <= machine.kernel.stack_size


@inlined
def branch(machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, taken: int) -> None:
    if taken == 0 or taken == warp.mask:
        warp.pc = instruction.target if taken else instruction.other
        return
    if not has_room(machine, warp):
        note(machine, warp, FaultCode.STACK, warp.mask, 0, 0)
        return
    stats.divergent_branches += 1
    warp.splits += 1
    turns = 0 if instruction.is_predicated else 1
    if machine.reconverges and instruction.reconvergence != NOWHERE and instruction.reconvergence != warp.reconvergence:
        _push(warp, warp.mask, instruction.reconvergence, warp.reconvergence, turns)
        warp.reconvergence = instruction.reconvergence
    if instruction.other != warp.reconvergence:
        _push(warp, warp.mask & ~taken, instruction.other, warp.reconvergence, turns)
    warp.mask, warp.pc = taken, instruction.target


@native
def remove(warp: Warp) -> None:
    """Take the running lanes off the whole stack."""
    for level in range(warp.depth):
        record(STACK_ENTRY, warp.stack, level).mask &= ~warp.mask
    warp.mask = 0


@native
def assemble(warp: Warp, wanted: int) -> bool:
    """Take in the lanes parked at this instruction. If some of ``wanted`` are still to come, park and say no."""
    for index in range(warp.parked_count):
        group = record(STACK_ENTRY, warp.parked, index)
        if group.pc == warp.pc:
            for level in range(warp.depth):
                path = record(STACK_ENTRY, warp.stack, level)
                path.mask |= group.mask if path.mask & warp.mask else 0
            warp.mask |= group.mask
            wanted |= group.wanted
            _unpark(warp, index)
            break
    if not wanted & warp.live & ~warp.mask:
        return True
    _park(warp, wanted)
    return False


@native
def _park(warp: Warp, wanted: int) -> None:
    group = record(STACK_ENTRY, warp.parked, warp.parked_count)
    group.mask, group.pc, group.wanted = warp.mask, warp.pc, wanted
    warp.parked_count += 1
    remove(warp)


@inlined
def count_poll(warp: Warp, seen: int) -> None:
    """``seen`` stands for an address with the value found there."""
    warp.idle_polls = warp.idle_polls + 1 if seen == warp.last_poll or seen == warp.poll_before else 0
    warp.last_poll, warp.poll_before = seen, warp.last_poll


@native
def yields(warp: Warp) -> bool:
    """Park lanes that spin, since those that they wait for may be further down their own stack."""
    if warp.idle_polls < SPINNING_POLLS or not warp.live & ~warp.mask:
        return False
    warp.idle_polls = 0
    _park(warp, 0)
    return True


@inlined
def _unpark(warp: Warp, index: int) -> None:
    warp.parked_count -= 1
    group, last = record(STACK_ENTRY, warp.parked, index), record(STACK_ENTRY, warp.parked, warp.parked_count)
    group.mask, group.pc, group.wanted = last.mask, last.pc, last.wanted


@native
def _break_deadlock(machine: Machine, warp: Warp) -> None:
    """It is a fault, unless each group is at a barrier: then checks only warn, and the barriers count as one."""
    first, second = record(STACK_ENTRY, warp.parked, 0), record(STACK_ENTRY, warp.parked, 1)
    for index in range(warp.parked_count):
        if record(INSTRUCTION, machine.kernel.code, record(STACK_ENTRY, warp.parked, index).pc).op != Op.BARRIER:
            warp.pc = first.pc
            note(machine, warp, FaultCode.LANES_MISSING, first.mask, second.pc, second.mask)
            return
    for index in range(1, warp.parked_count):
        group = record(STACK_ENTRY, warp.parked, index)
        _push(warp, group.mask, group.pc + 1, NOWHERE, 0)
    _push(warp, first.mask, first.pc, NOWHERE, 0)
    warp.excused, warp.parked_count = ~first.mask, 0


@native
def _resume_parked(machine: Machine, warp: Warp) -> None:
    """With the stack empty, lanes can go on only if those that they wait for have ended, or are at a syncwarp too."""
    at_syncwarp = 0
    for index in range(warp.parked_count):
        group = record(STACK_ENTRY, warp.parked, index)
        if record(INSTRUCTION, machine.kernel.code, group.pc).op == Op.SYNC_WARP:
            at_syncwarp |= group.mask
    for index in range(warp.parked_count):
        group = record(STACK_ENTRY, warp.parked, index)
        if group.mask & at_syncwarp and not group.wanted & warp.live & ~at_syncwarp:
            _push(warp, group.mask, group.pc + 1, NOWHERE, 0)
            warp.released |= group.mask
        elif not group.wanted & warp.live & ~group.mask:
            _push(warp, group.mask, group.pc, NOWHERE, 0)
    for level in range(warp.depth):
        for index in range(warp.parked_count):
            if record(STACK_ENTRY, warp.parked, index).mask == record(STACK_ENTRY, warp.stack, level).mask:
                _unpark(warp, index)
                break
    if not warp.depth:
        _break_deadlock(machine, warp)


@inlined
def pop(machine: Machine, warp: Warp) -> None:
    """Take up the next path that has lanes and work. The mask is left at 0 if there is none."""
    while warp.mask == 0 or warp.pc == warp.reconvergence:
        if not warp.depth and warp.parked_count:
            _resume_parked(machine, warp)
        if not warp.depth:
            warp.mask = 0
            return
        warp.depth -= 1
        path = record(STACK_ENTRY, warp.stack, warp.depth)
        warp.mask, warp.pc, warp.reconvergence = path.mask, path.pc, path.reconvergence
        warp.turns += path.turns if path.mask else 0


@inlined
def pay_for(machine: Machine, warp: Warp, turns: int) -> None:
    """Each change of path holds the warp up."""
    hold(warp, warp.not_before + turns * machine.device.divergence_latency, Stall.BRANCH)
