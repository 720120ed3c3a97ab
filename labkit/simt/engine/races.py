"""Finding accesses to one element that nothing orders.

For each granule of memory, shadow memory holds its last write and two of the reads or atomics since. Within a block,
barriers and syncwarps order accesses, and the lanes of a warp are not assumed to keep in step. Between blocks, only a
barrier of the grid orders them, or a fence in the earlier block together with an atomic in the later one.

A whole row of lanes is checked at once against the common case, which is that a barrier or the same thread orders them.
The lanes that are left over are then checked one by one.
"""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address
from labkit.simt.device import BANK_BYTES, WARP_SIZE
from labkit.simt.engine import copies
from labkit.simt.engine.bits import count_ones, lowest
from labkit.simt.engine.codes import (
    ATOMIC_FLAG,
    EPOCH_SHIFT,
    IN_FLIGHT,
    IS_ATOMIC,
    IS_GATE,
    IS_GUESS,
    IS_VOLATILE,
    LAST_EPOCH,
    LAST_SITE,
    REGISTER_BYTES,
    SILENT_FLAG,
    SITE_BITS,
    THREAD_SHIFT,
    FaultCode,
    Op,
    Space,
)
from labkit.simt.engine.rows import (
    Row,
    fill,
    gather,
    lane_numbers,
    load,
    negative,
    repeated,
    scatter,
    shifted,
    store,
    union,
    where,
)
from labkit.simt.engine.state import BLOCK, Block, Buffer, Instruction, Machine, Warp
from labkit.simt.engine.stopping import note_access

_ALL_OFFSETS = ~IN_FLIGHT
"""Dropping the sign, which no offset has, lets the host use a cheaper shift."""
_WARP_SHIFT = THREAD_SHIFT + 5
_ONE_THREAD = 1 << THREAD_SHIFT


@inlined
def _is_in(block: Block, thread: int) -> bool:
    return block.first_thread <= thread < block.end_thread


@inlined
def _epoch_of(access: int) -> int:
    return access >> EPOCH_SHIFT & LAST_EPOCH


@native
def _is_synchronised(machine: Machine, block: Block, warp: Warp, earlier: int, thread: int) -> bool:
    other, epoch = earlier >> THREAD_SHIFT, _epoch_of(earlier)
    if other < 0 or epoch < machine.grid.epoch:
        return other >= 0
    if warp.synced and other // WARP_SIZE == warp.number:
        synced = pointer(np.int64, warp.synced)
        if epoch < synced[other % WARP_SIZE] and epoch < synced[thread % WARP_SIZE]:
            return True
    if machine.kernel.fences and block.has_used_atomics:
        fenced = pointer(np.int64, machine.kernel.fences)[other // (machine.grid.warps_per_block * WARP_SIZE)]
        return epoch < fenced or (0 < fenced == epoch and earlier & ATOMIC_FLAG != 0)  # the atomic that tells of it
    return False


@inlined
def _has_other_orders(machine: Machine, warp: Warp) -> bool:
    return (warp.synced | machine.kernel.fences | machine.grid.epoch) != 0


@inlined
def _is_before(machine: Machine, block: Block, warp: Warp, earlier: int, access: int) -> bool:
    other, thread, epoch = earlier >> THREAD_SHIFT, (access & ~IN_FLIGHT) >> THREAD_SHIFT, _epoch_of(earlier)
    if earlier == 0 or other == thread or (epoch < machine.access.ordered_epoch and _is_in(block, other)):
        return True
    return _has_other_orders(machine, warp) and _is_synchronised(machine, block, warp, earlier, thread)


@inlined
def _behind_barrier(machine: Machine, block: Block, earlier: Row) -> Row:
    """Negative in the lanes that have no earlier access, or one of this block from before a barrier.

    A difference's sign stands for a comparison here, since the host combines rows faster than it makes masks.
    """
    is_old = (earlier & _ONE_THREAD - 1) - (machine.access.ordered_epoch << EPOCH_SHIFT)
    if machine.access.is_shared:
        return is_old & (earlier ^ -1)
    is_ours = repeated(block.first_thread * _ONE_THREAD - 1) - earlier & earlier - block.end_thread * _ONE_THREAD
    return is_old & is_ours | earlier - 1


@native
def _before(machine: Machine, block: Block, plane: Address, warp_number: int) -> int:
    """The lanes in which `_is_before` holds without `_is_synchronised`, for a row of earlier accesses."""
    earlier = load(plane)
    difference = earlier ^ (lane_numbers() << THREAD_SHIFT | warp_number << _WARP_SHIFT)
    is_own = difference - _ONE_THREAD & (difference ^ -1)
    return negative(is_own | _behind_barrier(machine, block, earlier))


@native
def _report(machine: Machine, warp: Warp, instruction: Instruction, lane: int, earlier: int, code: int) -> None:
    """Two accesses conflict. If the caller knows of no excuse, and so says RACE, their sites may have one."""
    block, sites = record(BLOCK, warp.block, 0), pointer(np.uint8, machine.kernel.sites)
    mine, theirs = int(sites[instruction.site]), int(sites[earlier & LAST_SITE])
    if code == FaultCode.RACE:
        if earlier < 0:
            code = FaultCode.COPY_IN_FLIGHT.value
        elif _epoch_of(earlier) < block.barrier_epoch and _is_in(block, earlier >> THREAD_SHIFT):
            code = FaultCode.BARRIER_FLAGS.value
        elif (mine | theirs) & IS_ATOMIC and (mine | theirs) & IS_GUESS:
            return
        elif (mine | theirs) & IS_ATOMIC and (mine | theirs) & IS_GATE:
            code = FaultCode.GATE.value
        elif mine & (IS_ATOMIC | IS_VOLATILE) and theirs & (IS_ATOMIC | IS_VOLATILE):
            code = FaultCode.VOLATILE.value
    note_access(machine, warp, code, 1 << lane, earlier & ~IN_FLIGHT)


@inlined
def _distance(block: Block, one: int, other: int) -> int:
    """How many of lane, warp and block differ between two accesses, as far as this block can tell."""
    if one >> _WARP_SHIFT == other >> _WARP_SHIFT:
        return 1
    return 2 if _is_in(block, one >> THREAD_SHIFT) and _is_in(block, other >> THREAD_SHIFT) else 3


@inlined
def _read(machine: Machine, warp: Warp, instruction: Instruction, granule: Address, step: int, access: int) -> None:
    """One lane's read or atomic. ``step`` is the words from one plane to the next."""
    block, shadow, lane = record(BLOCK, warp.block, 0), pointer(np.int64, granule), access >> THREAD_SHIFT & 31
    if shadow[0] < 0:
        shadow[0] = copies.landed(block, shadow[0])
    write, first, second = shadow[0], shadow[step], shadow[2 * step]
    if not _is_before(machine, block, warp, write, access):
        is_silent = write & SILENT_FLAG and not access & ATOMIC_FLAG
        _report(machine, warp, instruction, lane, write, FaultCode.SILENT_STORE if is_silent else FaultCode.RACE)
    follows_second = _is_before(machine, block, warp, second, access)
    if (second ^ access) & ATOMIC_FLAG and not follows_second:
        _report(machine, warp, instruction, lane, second, FaultCode.RACE)
    if _is_before(machine, block, warp, first, access):
        shadow[step] = access
        return
    if (first ^ access) & ATOMIC_FLAG:
        _report(machine, warp, instruction, lane, first, FaultCode.RACE)
    # Of readers that nothing orders, an atomic and then the two furthest apart are the hardest to follow.
    mine, theirs = _distance(block, first, access), _distance(block, first, second)
    if follows_second or (access & ATOMIC_FLAG) + mine > (second & ATOMIC_FLAG) + theirs:
        shadow[2 * step] = access


@inlined
def _write(
    machine: Machine, warp: Warp, instruction: Instruction, granule: Address, step: int, access: int, unchanged: int
) -> None:
    """One lane's write. ``unchanged`` has the lanes whose value was in memory before the instruction."""
    block, shadow, lane = record(BLOCK, warp.block, 0), pointer(np.int64, granule), access >> THREAD_SHIFT & 31
    write = copies.landed(block, shadow[0]) if shadow[0] < 0 else shadow[0]
    is_same = unchanged >> lane & 1 != 0 and (write != 0 or not machine.access.is_shared)
    for plane in range(1, 3 if step else 1):
        read = shadow[plane * step]
        if not _is_before(machine, block, warp, read, access):
            is_silent = is_same and not read & ATOMIC_FLAG
            _report(machine, warp, instruction, lane, read, FaultCode.SILENT_STORE if is_silent else FaultCode.RACE)
    if not _is_before(machine, block, warp, write, access):
        other, agrees = write >> THREAD_SHIFT & 31, is_same
        offsets, values = pointer(np.int64, machine.access.offsets), pointer(np.int64, machine.access.values)
        is_this_instruction = (write ^ access) >> _WARP_SHIFT == 0 and machine.access.lanes >> other & 1 != 0
        if is_this_instruction and other < lane and offsets[other] == offsets[lane]:
            agrees = values[other] == values[lane]
        _report(machine, warp, instruction, lane, write, FaultCode.SAME_VALUE if agrees else FaultCode.RACE)
    # A store is silent for a later reader only if that reader is sure to follow the write that set the value.
    is_old = _epoch_of(write) < machine.access.ordered_epoch and _is_in(block, write >> THREAD_SHIFT)
    is_silent = is_same and access > 0 and (write == 0 or is_old or write & SILENT_FLAG != 0)
    shadow[0] = access | (SILENT_FLAG if is_silent else 0)


@inlined
def _row(machine: Machine, start: Address, step: int, plane: int, is_dense: bool) -> Address:
    """Where the lanes' words of a plane lie side by side."""
    if is_dense:
        return start + plane * step + pointer(np.int64, machine.access.granules)[0]
    row = machine.access.scratch + (1 + plane) * REGISTER_BYTES
    gather(row, start + plane * step, machine.access.granules, 8, False)
    return row


@inlined
def _remember(machine: Machine, plane: Address, is_dense: bool, lanes: int, accesses: Row) -> None:
    if lanes:
        if is_dense:
            fill(plane + pointer(np.int64, machine.access.granules)[0], lanes, accesses)
        else:
            store(machine.access.scratch, accesses)
            scatter(machine.access.scratch, plane, machine.access.granules, 8, False, lanes)


@inlined
def _granule(machine: Machine, buffer: Buffer, lane: int) -> int:
    return pointer(np.int64, machine.access.offsets)[lane] >> buffer.granule_shift << 3


@inlined
def _begin(machine: Machine, block: Block, buffer: Buffer, is_dense: bool) -> Address:
    """Find each lane's granule, or only the first if they are dense, and give the plane of writes."""
    if is_dense:
        pointer(np.int64, machine.access.granules)[0] = _granule(machine, buffer, 0)
    else:
        store(machine.access.granules, (load(machine.access.offsets) & _ALL_OFFSETS) >> buffer.granule_shift << 3)
    is_shared = buffer.space == Space.SHARED
    machine.access.ordered_epoch = block.shared_epoch if is_shared else block.global_epoch
    machine.access.is_shared = is_shared
    return buffer.shadow + (block.shadow if is_shared else 0)


@inlined
def _mark(block: Block, warp: Warp, instruction: Instruction) -> int:
    """Lane 0's access, as shadow memory holds it."""
    flag = ATOMIC_FLAG if instruction.op == Op.ATOMIC else 0
    return warp.number << _WARP_SHIFT | min(block.epoch, LAST_EPOCH) << EPOCH_SHIFT | flag | instruction.site


@inlined
def _are_well_read(machine: Machine, block: Block, firsts: Address, step: int) -> bool:
    """Whether two warps have read each element since the last barrier, so that a third read can tell nothing new."""
    lanes, granules = machine.access.distinct, pointer(np.int64, machine.access.granules)
    while lanes:
        reads = pointer(np.int64, firsts + granules[lowest(lanes)])
        first, second, lanes = reads[0], reads[step], lanes & (lanes - 1)
        is_old = min(_epoch_of(first), _epoch_of(second)) < block.barrier_epoch
        if is_old or (first ^ second) >> _WARP_SHIFT == 0 or (first | second) & ATOMIC_FLAG:
            return False
    return True


@native
def _read_rows(
    machine: Machine, warp: Warp, buffer: Buffer, writes: Address, is_dense: bool, lanes: int, mark: int, written: int
) -> int:
    """Note the reads that need no closer look, and give the others. The ``written`` lanes follow their last write."""
    block, step = record(BLOCK, warp.block, 0), buffer.plane_bytes
    left, firsts = ~written, _row(machine, writes, step, 1, is_dense)
    after_first, new_second = _before(machine, block, firsts, warp.number), 0
    if lanes & ~after_first or buffer.has_atomics:
        seconds = _row(machine, writes, step, 2, is_dense)
        after_second, first, second = _before(machine, block, seconds, warp.number), load(firsts), load(seconds)
        left |= ~after_first if _has_other_orders(machine, warp) else 0
        if buffer.has_atomics:
            left |= ((first ^ mark) & ATOMIC_FLAG != 0) & ~after_first
            left |= ((second ^ mark) & ATOMIC_FLAG != 0) & ~after_second
        is_further = (first >> _WARP_SHIFT == second >> _WARP_SHIFT) & (first >> _WARP_SHIFT != warp.number)
        new_second = ~after_first & (after_second | is_further)
    left = lanes & (left if machine.access.is_distinct else left | after_first | new_second)
    accesses = lane_numbers() << THREAD_SHIFT | mark
    _remember(machine, writes + step, is_dense, lanes & ~left & after_first, accesses)
    _remember(machine, writes + 2 * step, is_dense, lanes & ~left & new_second, accesses)
    return left


@native
def check_reads(machine: Machine, warp: Warp, instruction: Instruction, buffer: Buffer) -> int:
    """A load or an atomic. Gives the lanes that read shared memory that nothing has written."""
    block, access, step = record(BLOCK, warp.block, 0), machine.access, buffer.plane_bytes
    parts = instruction.size >> buffer.granule_shift
    is_shared, is_dense, lanes = buffer.space == Space.SHARED, access.is_dense and parts == 1, access.lanes
    start = _begin(machine, block, buffer, is_dense)
    if not access.is_distinct:
        is_simple = is_shared and parts == 1 and instruction.size >= BANK_BYTES and instruction.op == Op.LOAD
        if is_simple and not block.is_tainted and _are_well_read(machine, block, start + step, step >> 3):
            return 0
        repeats = (load(access.offsets) == shifted(load(access.offsets))) & lanes & lanes << 1
        lanes &= ~(repeats & repeats << 1)  # Two lanes stand for all in a run that reads one element.
    mark, unwritten = _mark(block, warp, instruction), 0
    for writes in range(start, start + 8 * parts, 8):
        left, has_blanks = lanes, False
        if access.is_distinct or count_ones(lanes) > 4:
            write = _row(machine, writes, step, 0, is_dense)
            has_blanks = union(load(write) - 1) < 0
            written = _before(machine, block, write, warp.number)
            left = _read_rows(machine, warp, buffer, writes, is_dense, lanes, mark, written)
        while left:
            lane, left = lowest(left), left & (left - 1)
            granule = writes + _granule(machine, buffer, lane)
            has_blanks |= pointer(np.int64, granule)[0] == 0
            _read(machine, warp, instruction, granule, step >> 3, mark | lane << THREAD_SHIFT)
        if has_blanks and is_shared:
            unwritten |= load(_row(machine, writes, step, 0, is_dense)) == 0
    return unwritten & access.lanes


@native
def check_writes(machine: Machine, warp: Warp, instruction: Instruction, buffer: Buffer, unchanged: int) -> None:
    """A store, before its values reach memory. ``unchanged`` has the lanes whose values are there already."""
    block, access, step = record(BLOCK, warp.block, 0), machine.access, buffer.plane_bytes if buffer.planes > 1 else 0
    parts, accesses = (
        instruction.size >> buffer.granule_shift,
        lane_numbers() << THREAD_SHIFT | _mark(block, warp, instruction),
    )
    is_dense = access.is_dense and parts == 1
    start = _begin(machine, block, buffer, is_dense)
    is_async = instruction.is_async and access.is_shared
    if is_async:
        accesses = accesses & ~(LAST_EPOCH << EPOCH_SHIFT) | copies.marks(warp)
    for writes in range(start, start + 8 * parts, 8):
        left = access.lanes
        if access.is_distinct:
            ordered = left
            for plane in range(buffer.planes):
                row = _row(machine, writes, step, plane, is_dense)
                ordered &= _before(machine, block, row, warp.number) if union(load(row)) else ordered
            write = load(_row(machine, writes, step, 0, is_dense))
            silent = 0 if is_async or not unchanged & ordered else unchanged & ~(write == 0 if access.is_shared else 0)
            if silent:
                silent &= negative(_behind_barrier(machine, block, write) | write << 63 - SITE_BITS)
            marks = where(silent, accesses | SILENT_FLAG, accesses) if silent else accesses
            _remember(machine, writes, is_dense, ordered, marks)
            left &= ~ordered
        if left:
            store(access.scratch, accesses)
        while left:
            lane, left = lowest(left), left & (left - 1)
            granule, mark = writes + _granule(machine, buffer, lane), pointer(np.int64, access.scratch)[lane]
            _write(machine, warp, instruction, granule, step >> 3, mark, unchanged)
