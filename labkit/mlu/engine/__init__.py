"""The MLU's engine: an interpreter in native code that gives values, faults and cycles in one run.

    state       the records that Python fills in and the native code works on
    scheduler   deals tasks to cores, and runs each core until it has to wait
    scalar      the instruction loop of one core
    copies, atomics, vectors, reductions, rearranging, matrix, barriers
                the intrinsics
    memory      bounds, address spaces, poison and copies in flight
    history     races between cores
    streams     simulated time: the four streams, the shared GDRAM bus and the trace

Data moves at the moment an instruction is issued, and only its timing is deferred. That is sound because
any program that could see the difference has a race, which is a fault.

The engine stops at every fault. If a card would run through it, Python may set its bit in `Instruction.excused` and
resume: the instruction is then tried again, and passes that check from now on.
"""

from __future__ import annotations


def warm_up() -> None:
    """Compile the engine, or load it from Numba's cache. The first launch does this anyway."""
    from labkit.mlu.engine import entry

    entry.load()
