"""Running a warp ahead of its timing.

A warp's instructions take effect in a row, for as long as no other warp could tell, and wait in its queue to be issued.
That keeps its registers in the host's cache, and lets the host predict its path.

Loads and stores run ahead too, since only a program with a race could see their order, and that is a fault. After a
fault, `labkit.simt.replay` runs the launch again with every access in its turn, to find what went wrong first.
"""

from __future__ import annotations

from labkit.runtime.native.functions import inlined, native, record
from labkit.simt.engine import collectives, divergence, execute
from labkit.simt.engine.state import (
    AHEAD_BYTES,
    INSTRUCTION,
    INSTRUCTION_BYTES,
    PENDING,
    PENDING_BYTES,
    REQUEST_BYTES,
    REQUESTS_START,
    Instruction,
    Machine,
    Warp,
)


@inlined
def _run_untimed(machine: Machine, warp: Warp, instruction: Instruction, now: float) -> None:
    machine.clock.checks += 1
    divergence.pay_for(machine, warp, warp.turns)
    divergence.await_register(warp, instruction.awaits_c)  # The value of one element of a wide store.
    warp.turns, warp.last = 0, warp.queue
    execute.run(machine, warp, instruction, now)


@native
def fill_queue(machine: Machine, warp: Warp, now: float) -> bool:
    """The queue is empty. False if it stays so, as the warp has nothing to issue for now."""
    at = warp.queue
    end, requests, warp.is_due = at + AHEAD_BYTES, REQUESTS_START, False
    while not machine.fault.code:
        if warp.mask == 0 or warp.pc == warp.reconvergence:
            if warp.parked_count and at != warp.queue:
                break
            divergence.pop(machine, warp)
            if warp.released:
                collectives.note_syncwarp(warp, warp.released)
                warp.released = 0
            if warp.mask == 0:
                break
        has_room = (at < end) & (requests < REQUESTS_START + AHEAD_BYTES)
        may_run = has_room & (not (warp.is_tainted | warp.is_traced))
        if may_run & record(INSTRUCTION, machine.kernel.code, warp.pc).in_registers:
            at = execute.run_in_registers(machine, warp, at, end)
            if warp.pc == warp.reconvergence:
                continue
        address, pending = machine.kernel.code + warp.pc * INSTRUCTION_BYTES, record(PENDING, at, 0)
        instruction = record(INSTRUCTION, address, 0)
        execute.enqueue(at, address, warp.mask, warp.turns)
        pending.requests = requests
        if instruction.is_untimed:
            if at != warp.queue:
                break
            _run_untimed(machine, warp, instruction, now)
            continue
        warp.turns, at = 0, at + PENDING_BYTES
        if not (may_run and execute.run_early(machine, warp, instruction, pending)):
            warp.is_due = True
            break
        requests += pending.request_count * REQUEST_BYTES
    warp.last = at - PENDING_BYTES
    return at != warp.queue and not machine.fault.code
