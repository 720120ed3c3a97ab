"""The GPU's engine: an interpreter in native code that gives values, faults and cycles in one run.

    codes, state  the numbers and the records that Python fills in and the native code works on
    rows, bits    the host's vector and bit instructions
    dispatcher    deals blocks to SMs, and advances all SMs through time together
    ahead         running a warp ahead of its timing
    scheduling    which warp issues next, with slots beneath it
    issue         issuing it: the scoreboard and the stalls
    execute       one instruction of one warp
    alu, lanes    arithmetic on one lane, and on 32
    tensor        the tensor core
    divergence    the stack of masks
    collectives   barriers, shuffles and votes
    memory        loads and stores, with atomics and copies beside it
    races         who else has touched an element
    taint         where a value that nothing wrote goes
    lsu           banks and coalescing
    hierarchy     caches and DRAM

An instruction takes effect before or when it issues, and its result's arrival is only timed. That is sound because
any program that could see the difference has a race, which is a fault.
"""

from __future__ import annotations


def warm_up() -> None:
    """Compile the engine, or load it from Numba's cache. The first launch does this anyway."""
    from labkit.simt.engine import entry

    entry.load()
