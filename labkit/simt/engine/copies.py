"""Asynchronous copies to shared memory.

The data moves at once, but shadow memory marks it as in flight until its thread has waited for its group. A warp's
`copies` hold a row of the groups that each lane has committed, a row of those that it has waited for, a row for each
of the last `COPY_GROUPS` groups with the epoch of that wait, and then the time at which each of those groups arrives.
"""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import divergence
from labkit.simt.engine.bits import lowest
from labkit.simt.engine.codes import (
    COPY_GROUPS,
    EPOCH_SHIFT,
    IN_FLIGHT,
    LAST_EPOCH,
    REGISTER_BYTES,
    THREAD_SHIFT,
    Stall,
)
from labkit.simt.engine.rows import Row, fill, load
from labkit.simt.engine.state import BLOCK, WARP, Block, Warp

_COMMITTED, _COMPLETED, _EPOCHS = 0, REGISTER_BYTES, 2 * REGISTER_BYTES
_ARRIVALS = _EPOCHS + COPY_GROUPS * REGISTER_BYTES


@inlined
def marks(warp: Warp) -> Row:
    """What each lane's write has in place of an epoch."""
    return (load(warp.copies + _COMMITTED) & LAST_EPOCH) << EPOCH_SHIFT | IN_FLIGHT


@inlined
def note_arrival(warp: Warp) -> None:
    group = pointer(np.int64, warp.copies + _COMMITTED)[lowest(warp.mask)] % COPY_GROUPS
    arrivals = pointer(np.float64, warp.copies + _ARRIVALS)
    arrivals[group] = max(arrivals[group], warp.arrival.time)


@inlined
def commit(warp: Warp) -> None:
    fill(warp.copies + _COMMITTED, warp.mask, load(warp.copies + _COMMITTED) + 1)


@native
def wait(warp: Warp, spared: Address) -> None:
    """Each lane waits for all the groups that it has committed but the last few, whose number is in ``spared``."""
    committed, completed = pointer(np.int64, warp.copies + _COMMITTED), pointer(np.int64, warp.copies + _COMPLETED)
    for lane in range(WARP_SIZE):
        while warp.mask >> lane & 1 and completed[lane] < committed[lane] - max(pointer(np.int64, spared)[lane], 0):
            group = completed[lane] % COPY_GROUPS
            pointer(np.int64, warp.copies + _EPOCHS)[group * WARP_SIZE + lane] = record(BLOCK, warp.block, 0).epoch
            divergence.hold(warp, pointer(np.float64, warp.copies + _ARRIVALS)[group], Stall.GLOBAL_MEMORY)
            completed[lane] += 1


@native
def landed(block: Block, write: int) -> int:
    """If its thread has waited for this write, the same as an ordinary write at the time of the wait."""
    thread, group = ((write ^ IN_FLIGHT) >> THREAD_SHIFT) - block.first_thread, write >> EPOCH_SHIFT & LAST_EPOCH
    state, lane = record(WARP, block.warps, thread // WARP_SIZE).copies, thread % WARP_SIZE
    since = pointer(np.int64, state + _COMPLETED)[lane] - group
    if since <= 0:
        return write
    epoch = pointer(np.int64, state + _EPOCHS)[group % COPY_GROUPS * WARP_SIZE + lane] if since <= COPY_GROUPS else 1
    return write ^ IN_FLIGHT ^ (group ^ min(epoch, LAST_EPOCH)) << EPOCH_SHIFT
