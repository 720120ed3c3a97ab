"""The GPU's engine: an interpreter in native code that gives values, faults and cycles in one run.

    state         the records that Python fills in and the native code works on
    dispatcher    deals blocks to SMs, and advances all SMs through time together
    issue         an SM's warp schedulers and scoreboard
    execute       one instruction of one warp
    alu, lanes    arithmetic on one lane, and on 32
    divergence    the stack of masks
    collectives   barriers, shuffles and votes
    memory        loads, stores and atomics
    races         who else has touched an element
    hierarchy     the coalescer, banks, caches and DRAM

An instruction takes effect when it issues, and only its result's arrival is later. That is sound because any
program that could see the difference has a race, which is a fault.
"""

from __future__ import annotations


def warm_up() -> None:
    """Compile the engine, or load it from Numba's cache. The first launch does this anyway."""
    from labkit.simt.engine import entry

    entry.load()
