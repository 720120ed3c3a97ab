"""Finding accesses to one element that nothing orders.

Each granule of memory remembers its last write and two of the reads or atomics since. Within a block, barriers and
syncwarps order accesses, and the lanes of a warp are not assumed to keep in step. Between blocks, only a fence by the
earlier one with an atomic by the later one does.
"""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine.bits import lowest
from labkit.simt.engine.state import ATOMIC_FLAG, EPOCH_SHIFT, LAST_EPOCH, THREAD_SHIFT, Block, Machine, Warp

WRITE, FIRST_READ, SECOND_READ = range(3)
GRANULE_BYTES = 3 * 8


@native
def _is_synchronised(machine: Machine, block: Block, warp: Warp, other: int, epoch: int, thread: int) -> bool:
    if warp.synced and other // WARP_SIZE == warp.number:
        synced = pointer(np.int64, warp.synced)
        if epoch < synced[other % WARP_SIZE] and epoch < synced[thread % WARP_SIZE]:
            return True
    if machine.kernel.fences and block.has_used_atomics:
        return epoch < pointer(np.int64, machine.kernel.fences)[other // (machine.grid.warps_per_block * WARP_SIZE)]
    return False


@inlined
def _is_before(machine: Machine, block: Block, warp: Warp, earlier: int, access: int) -> bool:
    other, thread, epoch = earlier >> THREAD_SHIFT, access >> THREAD_SHIFT, earlier >> EPOCH_SHIFT & LAST_EPOCH
    if earlier == 0 or other == thread:
        return True
    if epoch < block.barrier_epoch and block.first_thread <= other < block.end_thread:
        return True
    return (warp.synced | machine.kernel.fences) != 0 and _is_synchronised(machine, block, warp, other, epoch, thread)


@inlined
def _distance(block: Block, earlier: int, later: int) -> int:
    """How many of lane, warp and block differ between an earlier access and another, as far as this block can tell."""
    one, other = earlier >> THREAD_SHIFT, later >> THREAD_SHIFT
    if not (block.first_thread <= one < block.end_thread and block.first_thread <= other < block.end_thread):
        return 3
    return 1 if one // WARP_SIZE == other // WARP_SIZE else 2


@inlined
def on_read(machine: Machine, block: Block, warp: Warp, granule: Address, access: int) -> int:
    """Remember a read or an atomic. Gives an earlier access that it races with, or 0."""
    shadow = pointer(np.int64, granule)
    first, second = shadow[FIRST_READ], shadow[SECOND_READ]
    if not _is_before(machine, block, warp, shadow[WRITE], access):
        return shadow[WRITE]
    if (second ^ access) & ATOMIC_FLAG and not _is_before(machine, block, warp, second, access):
        return second
    if _is_before(machine, block, warp, first, access):
        shadow[FIRST_READ] = access
    elif (first ^ access) & ATOMIC_FLAG:
        return first
    # Of readers that nothing orders, the two furthest apart are the hardest for a later write to follow.
    elif _is_before(machine, block, warp, second, access) or (
        _distance(block, first, access) > _distance(block, first, second)
    ):
        shadow[SECOND_READ] = access
    return 0


@native
def are_well_read(block: Block, shadow: Address, shift: int, offsets: Address, lanes: int) -> bool:
    """Whether two warps have read each of these elements of shared memory since the last barrier.

    If so, a third read can neither race nor need remembering.
    """
    oldest = block.barrier_epoch
    while lanes:
        granule = pointer(np.int64, shadow + (pointer(np.int64, offsets)[lowest(lanes)] >> shift) * GRANULE_BYTES)
        lanes &= lanes - 1
        first, second = granule[FIRST_READ], granule[SECOND_READ]
        is_old = min(first >> EPOCH_SHIFT & LAST_EPOCH, second >> EPOCH_SHIFT & LAST_EPOCH) < oldest
        if is_old or (first ^ second) >> THREAD_SHIFT < WARP_SIZE or first & ATOMIC_FLAG:
            return False
    return True


@inlined
def unordered_read(machine: Machine, block: Block, warp: Warp, granule: Address, access: int) -> int:
    """A read or an atomic that this write races with, or 0."""
    shadow = pointer(np.int64, granule)
    if not _is_before(machine, block, warp, shadow[FIRST_READ], access):
        return shadow[FIRST_READ]
    return 0 if _is_before(machine, block, warp, shadow[SECOND_READ], access) else shadow[SECOND_READ]


@inlined
def on_write(machine: Machine, block: Block, warp: Warp, granule: Address, access: int) -> int:
    """Remember a write. Gives an earlier write that it races with, or 0."""
    shadow = pointer(np.int64, granule)
    earlier = shadow[WRITE]
    shadow[WRITE] = access
    return 0 if _is_before(machine, block, warp, earlier, access) else earlier
