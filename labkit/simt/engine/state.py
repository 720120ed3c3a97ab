"""The state of a launch, as native code sees it. Times are in cycles."""

from __future__ import annotations

from labkit.runtime.native.structs import Address, Int8, Int16, Int32, Struct
from labkit.simt.device import WARP_SIZE, GpuDevice
from labkit.simt.engine.codes import COPY_GROUPS, REGISTER_BYTES


class Instruction(Struct):
    op: Int32
    operation: Int32
    narrowing: Int32
    """These two are rows of the tables in `alu`. In a load or store, they convert between memory and a register."""
    shortcut: Int32
    """For a division, a faster row that is right if both operands are positive and fit in 31 bits; otherwise 0."""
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
    """Where lanes go if a is true; for PRINT and MMA, where its operands are listed."""
    other: Int32
    """Where the other lanes go; for PRINT and MMA, the number of operands."""
    reconvergence: Int32
    unit: Int32
    site: Int32
    pattern: Int32
    """Bytes into the table of patterns."""
    fetch_line: Int32
    is_untimed: bool
    """A check, or one element of a wide access. It takes effect as soon as the warp comes to it."""
    in_registers: bool
    """It touches nothing but the warp's registers."""
    only_computes: bool
    """It is arithmetic that cannot fail, and always takes the same time."""
    is_plain_access: bool
    """A load or a store in one buffer, of one element for each lane, with nothing special about its order."""
    moves_data: bool
    """False for a wide access itself, whose elements do that."""
    is_async: bool
    polls: bool
    """It reads memory in a way that a thread may use to wait for another."""
    is_predicated: bool
    """A branch that takes no time, or a load that only the lanes whose c is true carry out."""
    holds_warp: bool
    """The warp's next instruction waits for its end: it is a branch, or a routine with branches in it."""
    is_increment: bool
    """An atomic that adds 1, which shared memory does for all lanes at an address at once."""
    is_aggregated: bool
    """An atomic that takes the time of one lane's."""
    reach: int
    """A bit for each buffer that the address may be in, by its number modulo 64."""
    displacement: int
    stats: Address
    stalls: Address
    issue_cycles: float
    busy_cycles: float
    special_cycles: float
    latency: float
    long_cycles: float
    long_latency: float
    """What `isa.LONG_DIVISION` adds to the issue and to the latency."""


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
    noted: int
    """A bit for each `FaultCode` that has been logged for this instruction."""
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
    """For shared memory, an offset. It has a plane of writes and, if anything reads the buffer, two of reads."""
    planes: int
    """3, 1, or 0 if nothing writes the buffer."""
    plane_bytes: int
    granule_shift: int
    has_atomics: bool
    read_only: bool
    changed: bool


class StackEntry(Struct):
    """Lanes that wait: on the divergence stack, or parked at a barrier or a warp-wide instruction."""

    mask: int
    pc: Int32
    reconvergence: Int32
    wanted: int
    """The lanes that a parked group waits for."""
    turns: int
    """1 if it takes time to take this path up."""


class ScoreboardEntry(Struct):
    """An entry of the scoreboard."""

    time: float
    stall: int


class Scheduler(Struct):
    # Each of these seven has a word for every warp slot.
    ready: Address
    """When both the warp and the unit that it wants are; NEVER for the chosen one, whose time is `chosen_ready`."""
    wanted_units: Address
    ages: Address
    """Negative doubles that rise with the warp's number, and end in the slot's."""
    groups: Address
    warps: Address
    fronts: Address
    scoreboards: Address
    slot_count: int
    group_count: int
    units: Address
    """When each unit is free."""
    clock: float
    last: int
    choice: int
    chosen_warp: Address
    chosen_front: Address
    chosen_ready: float
    next_time: float


class Pending(Struct):
    """An instruction in a warp's queue, with all that its timing depends on."""

    instruction: Address
    turns: Int16
    """The changes of path that come before it."""
    lanes: Int8
    """How many are active."""
    space: Int8
    passes: Int8
    """Of its access: the wavefronts, or the different elements; 0 if it has none."""
    request_count: Int8
    requests: Int16
    """Bytes from the start of the queue."""


class Warp(Struct):
    front: Address
    last: Address
    """The first and the last `Pending` of its queue."""
    instruction: Address
    """That of the first."""
    since: float
    """When it could have issued again, had nothing held it up."""
    not_before: float
    scoreboard: Address
    stall: Int32
    fetch_line: Int32
    slot: Int32
    is_traced: bool
    """It has a window, or the log may have room for its events."""
    is_due: bool
    """The last instruction of its queue is yet to take effect. The others have."""
    is_at_barrier: bool
    is_tainted: bool
    """Whether it has read memory that nothing wrote."""
    sm: Address
    pc: int
    mask: int
    reconvergence: int
    """These three are the top of the divergence stack, whose other entries are at `stack`."""
    turns: int
    """The changes of path that it has yet to pay for."""
    queue: Address
    scheduler: Address
    window: Address
    """Where its steps are traced, or 0."""
    registers: Address
    block: Address
    number: int
    live: int
    stack: Address
    depth: int
    parked: Address
    parked_count: int
    released: int
    """Lanes that have just met at different syncwarps."""
    excused: int
    """Lanes that this barrier does not wait for, since they are at another."""
    splits: int
    arrival: ScoreboardEntry
    """Of the data of its last access."""
    synced: Address
    """For each lane, the block's epoch after its last syncwarp."""
    local: Address
    origins: Address
    """For each register and lane, the read of unwritten memory that its value comes from, or 0."""
    copies: Address
    """See `copies`; 0 if the kernel has none."""
    last_poll: int
    poll_before: int
    idle_polls: Int32
    """How many polls in a row have found what one of the two before them found."""
    index: Int32


class Fault(Struct):
    code: int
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
    shared_epoch: int
    global_epoch: int
    """The epochs after its last barrier, and after the last whose flags named shared and global memory."""
    has_used_atomics: bool
    is_tainted: bool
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
    fetched: Address
    """When each line of code arrived, if it can never be replaced; otherwise NEVER."""
    warp_cycles: float
    occupied_until: float
    idle_cycles: float


class Line(Struct):
    """Of a cache."""

    tag: int
    """The line's number plus one."""
    used: int
    ready: float
    valid: Int16
    dirty: Int16
    copied: Int16
    """The sectors that the far half of L2 holds too."""
    gaps: Int16
    """Bytes of the dirty sectors that have been neither written nor read."""


class Request(Struct):
    """The part of a warp's access that falls in one line."""

    line: int
    sectors: Int32
    nbytes: Int32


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
    lanes: int
    """Those that took part in the access."""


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
    constants_end: Address
    listed_operands: Address
    buffers: Address
    buffer_count: int
    in_turn: int
    """A bit for each buffer whose accesses take effect only when they issue."""
    scoreboard_size: int
    stack_size: int
    shared_shadow_bytes: int
    local_bytes: int
    fences: Address
    """For each block, its epoch after its last fence; 0 if the kernel has none."""
    sites: Address
    """A byte for each site, with bits such as `IS_ATOMIC`."""


class Grid(Struct):
    x: int
    y: int
    thread_indices: Address
    """For each warp of a block, four rows: threadIdx.x, y and z, and the lane."""
    block_count: int
    threads_per_block: int
    warps_per_block: int
    blocks_per_sm: int
    next_block: int
    next_sm: int
    dispatch_time: float
    arrived_blocks: int
    """At a barrier of the whole grid."""
    arrived_warp: Address
    arrival_time: float
    epoch: int
    """Of every block, after the last such barrier."""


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
    holds_all_code: bool
    l2: Address
    l2_sets: int
    slices: Address
    dram: Address
    lookups: int
    dirty_lines: Address
    """A ring of L2's tags, in the order that their lines became dirty."""
    dirty_room: int
    dirtied: int
    last_filled: int
    """The region of the last line whose gaps were read from DRAM."""
    delays: Address
    """`DELAYS` samples of the exponential distribution with mean 1, less 1; or 0 if latencies do not vary."""


class Access(Struct):
    buffer: int
    lanes: int
    is_shared: bool
    is_dense: bool
    """The offsets of all 32 lanes, idle or not, are those of consecutive elements."""
    is_distinct: bool
    """It is known that no two lanes share an element."""
    ordered_epoch: int
    """The block's accesses to this space before this epoch are behind a barrier."""
    transactions: int
    distinct: int
    """The first of the lanes at each word of shared memory."""
    offsets: Address
    """A row of bytes into the buffer, all safe to read. Unless it is dense, idle lanes repeat the first of `lanes`."""
    granules: Address
    """The same, in a plane of shadow memory."""
    values: Address
    """A row of elements, as memory holds them."""
    scratch: Address
    """`SCRATCH_ROWS` rows."""
    patterns: Address


class Log(Struct):
    warnings: Address
    """The faults that did not stop the launch. The last is a spare, for those that are not kept."""
    warning_count: int
    warning_room: int
    windows: Address
    window_count: int
    events: Address
    event_count: int
    possible_events: int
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
    fault: Fault
    fatal: int
    """A bit for each `FaultCode` that stops the launch."""
    sms: Address
    sm_count: int
    scheduler_count: int
    policy: int
    reconverges: bool
    last_warp: Address


INSTRUCTION, STATS, BUFFER, FAULT = Instruction.dtype, Stats.dtype, Buffer.dtype, Fault.dtype
STACK_ENTRY, SCOREBOARD, PATTERN = StackEntry.dtype, ScoreboardEntry.dtype, Pattern.dtype
SCHEDULER, WARP, BLOCK, SM, MACHINE = Scheduler.dtype, Warp.dtype, Block.dtype, Sm.dtype, Machine.dtype
LINE, REQUEST, TRACE_WINDOW, STEP, EVENT = (each.dtype for each in (Line, Request, TraceWindow, Step, Event))
BLOCK_SPAN, PENDING = BlockSpan.dtype, Pending.dtype
INSTRUCTION_BYTES, PENDING_BYTES, REQUEST_BYTES = INSTRUCTION.itemsize, PENDING.itemsize, REQUEST.itemsize
AHEAD_BYTES = 128 * PENDING_BYTES
"""A warp stops running ahead when its queue has this much of instructions, or of the `Request`s that follow them."""
REQUESTS_START = AHEAD_BYTES + 2 * PENDING_BYTES
QUEUE_BYTES = REQUESTS_START + AHEAD_BYTES + 2 * WARP_SIZE * REQUEST_BYTES
PATTERN_HEAD = PATTERN.itemsize
PATTERN_BYTES = PATTERN_HEAD + REGISTER_BYTES
SCRATCH_ROWS = 20
COPIES_BYTES = (2 + COPY_GROUPS) * REGISTER_BYTES + 8 * COPY_GROUPS
