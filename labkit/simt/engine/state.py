"""The state of a launch, as native code sees it. Times are in cycles."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import Any

from labkit.runtime.native.structs import Address, Int32, Struct, dtype_of, numbered
from labkit.simt.backend.code import BUFFER_SHIFT
from labkit.simt.device import BANK_BYTES, BANKS, LINE_BYTES, SECTOR_BYTES, WARP_SIZE, GpuDevice
from labkit.simt.isa import Unit
from labkit.simt.operations import ATOMICS, SPECIALS
from labkit.simt.options import SCHEDULERS
from labkit.simt.record import STALLS


def _enum(name: str, members: Iterable[str]) -> Any:
    words = [each.upper().replace(" ", "_").replace("-", "_") for each in members]
    return numbered(name, words, module=__name__, start=0)


Stall = _enum("Stall", STALLS)
Policy = _enum("Policy", SCHEDULERS)
Atomic = _enum("Atomic", ATOMICS)
Space = _enum("Space", ("global", "shared", "local", "constant"))
Mode = _enum("Mode", ("plain", "count", "and", "or", "index", "up", "down", "xor", "ballot", "all", "any", "eq"))
"""Of a barrier, a shuffle or a vote."""

STALL_COUNT, UNIT_COUNT = len(STALLS), len(Unit)
BORROWED = [dtype_of(GpuDevice), list(STALLS), SCHEDULERS, ATOMICS, SPECIALS, list(Unit), BUFFER_SHIFT]
BORROWED += [BANK_BYTES, BANKS, LINE_BYTES, SECTOR_BYTES]
"""What the native code is built from besides this package, so that its cache can follow."""

ALL_LANES = (1 << WARP_SIZE) - 1
REGISTER_BYTES = 8 * WARP_SIZE
"""A register holds, for each lane, an int64 or the bits of a double."""
NEVER = 1e300
NOWHERE = -1
STEPS_PER_INSTRUCTION = 8
"""What a warp instruction counts for against the step limit, as it takes that much longer than a scalar step."""
TRACED_DEPTH = 48

# An access as the race detector remembers it: the thread, a epoch, whether it was atomic, and the source line.
SITE_BITS, EPOCH_BITS = 11, 20
ATOMIC_FLAG = 1 << SITE_BITS
EPOCH_SHIFT = SITE_BITS + 1
THREAD_SHIFT = EPOCH_SHIFT + EPOCH_BITS
LAST_EPOCH = (1 << EPOCH_BITS) - 1


class Op(IntEnum):
    ENTER = auto()
    COMPUTE = auto()
    DIVIDE = auto()
    """As COMPUTE, but b must not be 0."""
    SHIFT = auto()
    """As COMPUTE, but b must not be negative."""
    RANGE = auto()
    SPECIAL = auto()
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    CHECK = auto()
    ASSERT = auto()
    BRANCH = auto()
    JUMP = auto()
    EXIT = auto()
    LEAVE = auto()
    BARRIER = auto()
    SYNC_WARP = auto()
    SHUFFLE = auto()
    VOTE = auto()
    ACTIVE_MASK = auto()
    FENCE = auto()
    PRINT = auto()


class Status(IntEnum):
    FINISHED = 0
    PAUSED = auto()
    """So that Python can notice Ctrl-C."""
    FAULTED = auto()


class Problem(IntEnum):
    """Why a launch stopped. `labkit.simt.faults` puts each into words."""

    NONE = 0
    INDEX = auto()
    EXTENT = auto()
    WILD = auto()
    MISALIGNED = auto()
    READ_ONLY = auto()
    UNWRITTEN = auto()
    RACE = auto()
    OPERAND = auto()
    ASSERTION = auto()
    BARRIER_SKIPPED = auto()
    BARRIERS_DIFFER = auto()
    LANES_MISSING = auto()
    LANE_NOT_NAMED = auto()
    STACK = auto()
    STEPS = auto()


class Instruction(Struct):
    op: Int32
    operation: Int32
    narrowing: Int32
    """These two are rows of the tables in `alu`."""
    mode: Int32
    """A `Mode`, an `Atomic` or one of `SPECIALS`; for CHECK, whether an index wraps."""
    kind: Int32
    size: Int32
    # Bytes into the warp's registers or, if negative, back from the end of the constants.
    result: Int32
    a: Int32
    b: Int32
    c: Int32
    d: Int32
    # The same as entries of the scoreboard, whose entry 0 is always ready.
    sets: Int32
    awaits_a: Int32
    awaits_b: Int32
    awaits_c: Int32
    awaits_d: Int32
    target: Int32
    """Where lanes go if a is true; for PRINT, where its operands are listed."""
    other: Int32
    """Where the other lanes go; for PRINT, the number of operands."""
    reconvergence: Int32
    unit: Int32
    site: Int32
    pattern: Int32
    """Bytes into the table of patterns."""
    fetch_line: Int32
    is_check: bool
    is_predicated: bool
    is_increment: bool
    """An atomic that adds 1, which shared memory does for all lanes at an address at once."""
    reach: int
    """A bit for each buffer that the address may be in, by its number modulo 64."""
    displacement: int
    issue_cycles: float
    busy_cycles: float
    special_cycles: float
    latency: float


class Stats(Struct):
    """What one instruction did, over the whole launch."""

    warp_instructions: int
    thread_instructions: int
    divergent_branches: int
    global_requests: int
    global_sectors: int
    global_bytes: int
    shared_requests: int
    shared_wavefronts: int
    shared_bytes: int
    local_requests: int
    l1_hit_sectors: int
    l1_read_bytes: int
    l1_write_bytes: int
    l2_hit_sectors: int
    dram_read_bytes: int
    dram_write_bytes: int
    warnings: int
    """Stores of a value that another thread stored too, or shuffles from a lane that took no part."""
    warning_site: int
    shared_cycles: float
    global_cycles: float


class Buffer(Struct):
    space: int
    data: Address
    """For shared or local memory, an offset into the block's or thread's."""
    nbytes: int
    unwritten: Address
    """Global memory's poison, or 0."""
    place: int
    """Its address as the caches and banks see it."""
    shadow: Address
    """For shared memory, an offset. Each granule has a write and, if anything reads the buffer, two reads."""
    shadow_words: int
    """For each granule: 3, 1, or 0 if nothing writes the buffer."""
    granule_shift: int
    read_only: bool
    changed: bool


class StackEntry(Struct):
    """Lanes that wait: on the divergence stack, or parked at a barrier or a warp-wide instruction."""

    mask: int
    pc: Int32
    reconvergence: Int32
    wanted: int
    """The lanes that a parked group waits for."""
    delay: float
    """What it costs to take this path up."""


class ScoreboardEntry(Struct):
    """An entry of the scoreboard."""

    time: float
    stall: int


class WarpSlot(Struct):
    """A warp as its scheduler sees it."""

    ready: float
    unit: Int32
    group: Int32
    age: int
    warp: Address


class Scheduler(Struct):
    slots: Address
    slot_count: int
    group_count: int
    units: Address
    """When each unit is free."""
    clock: float
    last: int
    choice: int
    next_time: float


class Warp(Struct):
    pc: int
    mask: int
    reconvergence: int
    """These three are the top of the divergence stack, whose other entries are at `stack`."""
    live: int
    registers: Address
    scoreboard: Address
    block: Address
    slot: Address
    since: float
    """When it could have issued again, had nothing held it up."""
    not_before: float
    stall: int
    fetch_line: int
    steps: int
    window: Address
    """Where its steps are traced, or 0."""
    number: int
    stack: Address
    depth: int
    parked: Address
    parked_count: int
    is_at_barrier: bool
    released: int
    """Lanes that have just met at different syncwarps."""
    splits: int
    synced: Address
    """For each lane, the block's epoch after its last syncwarp."""
    local: Address
    index: int


class Fault(Struct):
    problem: int
    pc: int
    thread: int
    """Its warp's number times 32, plus its lane."""
    lanes: int
    buffer: int
    first: int
    second: int
    time: float


class Block(Struct):
    number: int
    first_thread: int
    end_thread: int
    epoch: int
    """Counts the block's barriers, syncwarps and fences, from 1."""
    barrier_epoch: int
    has_used_atomics: bool
    shared: Address
    shadow: Address
    warps: Address
    sm: Address
    live_warps: int
    """0 if this slot is free."""
    free_at: float
    started: float
    barrier_pc: int
    barrier_thread: int
    barrier_lanes: int
    arrived_warps: int
    arrived_threads: int
    votes: int
    ended_thread: int
    """One that has run to the kernel's end, or NOWHERE."""
    unwritten_read: Address
    """A `Fault` held back, since a write that races with the read would explain it better."""


class Sm(Struct):
    number: int
    schedulers: Address
    blocks: Address
    resident: int
    next_time: float
    memory_free: float
    """When the load/store unit is."""
    port_in: float
    port_out: float
    l1: Address
    instruction_cache: Address
    warp_cycles: float
    occupied_until: float
    idle_cycles: float


class Line(Struct):
    """Of a cache."""

    tag: int
    """The line's number plus one."""
    used: int
    ready: float
    valid: Int32
    dirty: Int32


class Request(Struct):
    """The part of a warp's access that falls in one line."""

    line: int
    sectors: int
    nbytes: int


class Pattern(Struct):
    """What came of an instruction's last access to shared memory. Each lane's distance from the first follows it."""

    key: int
    """The lanes, and above them the first one's byte within its word."""
    wavefronts: int
    distinct: int


class TraceWindow(Struct):
    """The steps of one warp that are to be traced."""

    warp: int
    first: int
    count: int
    steps: Address
    stacks: Address
    values: Address
    offsets: Address
    total: int
    sm: int


class Step(Struct):
    pc: int
    mask: int
    time: float
    stall: int
    depth: int
    buffer: int
    transactions: int


class Event(Struct):
    start: float
    end: float
    waited: float
    nbytes: int
    core: Int32
    task: Int32
    unit: Int32
    site: Int32
    stall: Int32


class BlockSpan(Struct):
    sm: int
    start: float
    end: float


class Kernel(Struct):
    code: Address
    stats: Address
    stalls: Address
    constants_end: Address
    listed_operands: Address
    buffers: Address
    buffer_count: int
    scoreboard_size: int
    stack_size: int
    shared_shadow_bytes: int
    local_bytes: int
    fences: Address
    """For each block, its epoch after its last fence; 0 if the kernel has none."""


class Grid(Struct):
    x: int
    y: int
    block_x: int
    block_y: int
    block_count: int
    threads_per_block: int
    warps_per_block: int
    blocks_per_sm: int
    next_block: int
    next_sm: int
    dispatch_time: float


class Clock(Struct):
    quantum: float
    """Each SM runs this many cycles, from `now`, before the next has its turn."""
    now: float
    turn: int
    finish_time: float
    instructions: int
    checks: int
    instruction_limit: int
    pause_at: int


class Caches(Struct):
    l1_sets: int
    instruction_sets: int
    l2: Address
    l2_sets: int
    slices: Address
    dram: Address
    lookups: int


class Access(Struct):
    buffer: int
    offsets: Address
    """Each lane's offset, then three times as much room for counting."""
    requests: Address
    transactions: int
    distinct: int
    """The first of the lanes at each word of shared memory."""
    patterns: Address


class Log(Struct):
    windows: Address
    window_count: int
    events: Address
    event_count: int
    event_room: int
    placements: Address
    placement_room: int
    printed: Address
    printed_count: int
    printed_room: int
    prints_dropped: int
    most_splits: int
    most_split_warp: int


class Machine(Struct):
    device: GpuDevice
    kernel: Kernel
    grid: Grid
    clock: Clock
    caches: Caches
    access: Access
    """The memory instruction that is being carried out."""
    log: Log
    fault: Address
    sms: Address
    sm_count: int
    scheduler_count: int
    policy: int
    reconverges: bool
    last_warp: Address


INSTRUCTION, STATS, BUFFER, FAULT = Instruction.dtype, Stats.dtype, Buffer.dtype, Fault.dtype
STACK_ENTRY, SCOREBOARD, WARP_SLOT = StackEntry.dtype, ScoreboardEntry.dtype, WarpSlot.dtype
SCHEDULER, WARP, BLOCK, SM, MACHINE = Scheduler.dtype, Warp.dtype, Block.dtype, Sm.dtype, Machine.dtype
LINE, REQUEST, TRACE_WINDOW, STEP, EVENT = (each.dtype for each in (Line, Request, TraceWindow, Step, Event))
PATTERN, BLOCK_SPAN = Pattern.dtype, BlockSpan.dtype
PATTERN_HEAD = PATTERN.itemsize
PATTERN_BYTES = PATTERN_HEAD + REGISTER_BYTES
