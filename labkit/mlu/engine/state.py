"""The state of a launch, as native code sees it."""

from __future__ import annotations

from enum import IntEnum, auto

from labkit.compiler.arithmetic import OPERATIONS
from labkit.runtime.native.structs import Address, Int32, Struct, numbered

Operation = numbered("Operation", [name.upper() for name in OPERATIONS], module=__name__)

# A pointer takes four registers in a row. All but the first count bytes from the start of the buffer.
BUFFER, OFFSET, LOW, HIGH = range(4)
POINTER_SLOTS = 4
NULL_OFFSET = -(1 << 47)
"""Where C's null pointer points, in buffer 0. Any offset under half of this was worked out from it."""
BUFFER_SPACING = 1 << 40
"""Between the buffers' addresses, when C takes a pointer as an integer."""

# A poisoned byte or register holds where the poison came from: a buffer's number plus one, or one of these.
NO_NRAM, WIDE_INDEX, UNSET_VARIABLE = 255, 254, 253
MOST_BUFFERS = 240

COPIES_IN_FLIGHT = 1024
"""A core that issues more asynchronous copies than this first waits for the earlier ones (assumed)."""
RECENT_EXTENTS = 64
"""How many operands the compute stream's queue holds before the core stalls (assumed)."""

ACTORS_PER_CLUSTER = 5
ACTORS_PER_JOB = 40
"""An *actor* numbers a core within the whole launch: by job, then cluster, then core with the memory core last."""

SCRATCH_PARTS = 6
"""The matrix unit's sums take the last two."""
NO_OPERATION = NO_RESULT = -1
EVERY_CORE, ORDINARY_CORES = -1, -2
"""The barriers that have no number."""


class Op(IntEnum):
    INTEGER = auto()
    C_INTEGER = auto()
    """On a type other than int64, or one of C's divisions."""
    FLOAT = auto()
    COMPARE_FLOATS = auto()
    CAST = auto()
    IN_RANGE = auto()
    PICK = auto()
    OFFSET = auto()
    WINDOW = auto()
    LENGTH = auto()
    ADDRESS = auto()
    CLOCK = auto()
    LOAD = auto()
    STORE = auto()
    JUMP = auto()
    BRANCH = auto()
    ASSERT = auto()
    PRINT = auto()
    CALL = auto()
    RETURN = auto()


class Stream(IntEnum):
    SCALAR = 0
    COMPUTE = 1
    MOVE = 2
    IO = 3
    WAIT = 4
    """Not a stream: in the trace, time that the core stood still."""


class Use(IntEnum):
    """Two accesses to a byte conflict unless both read, or both are atomic."""

    READ = 0
    WRITE = auto()
    ATOMIC = auto()


class Status(IntEnum):
    IDLE = 0
    RUNNING = auto()
    AWAITING_IO = auto()
    AT_CLUSTER_BARRIER = auto()
    AT_GLOBAL_BARRIER = auto()
    RETURNED = auto()


class ExitReason(IntEnum):
    FINISHED = 0
    PAUSED = auto()
    """So that Python can notice Ctrl-C, or make the history larger."""
    FAULTED = auto()


class Problem(IntEnum):
    """Why a launch stopped. `labkit.mlu.faults` puts each into words."""

    NONE = 0
    INDEX = auto()
    PICK = auto()
    EXTENT = auto()
    NEGATIVE = auto()
    SHAPE = auto()
    LENGTH = auto()
    SEGMENT = auto()
    PIECES = auto()
    ADDRESS = auto()
    MISALIGNED_SCALAR = auto()
    SPACE = auto()
    DIRECTION = auto()
    NO_SRAM = auto()
    WRAM_SCALAR = auto()
    WRAM_STRIDED = auto()
    READ_ONLY = auto()
    POISON_BRANCH = auto()
    POISON_ADDRESS = auto()
    POISON_STORE = auto()
    POISON_COPY = auto()
    POISON_REDUCTION = auto()
    RACE_CORES = auto()
    RACE_COPY = auto()
    IN_PLACE = auto()
    SAME_VALUE = auto()
    OVERLAP = auto()
    """These two are only ever warnings."""
    DEADLOCK = auto()
    ARITHMETIC = auto()
    ZERO_STEP = auto()
    ASSERTION = auto()
    STEP_LIMIT = auto()


class Instruction(Struct):
    op: Int32
    code: Int32
    """An `Operation`, an intrinsic's `Family`, or for a cast the `Kind` that it starts from.

    For a load or store, whether the index may be negative.
    """
    kind: Int32
    """The `Kind` of the result, or of the elements behind the pointer."""
    size: Int32
    """The bytes of one such element."""
    result: Int32
    a: Int32
    b: Int32
    c: Int32
    """Registers. A jump goes to ``result``; a branch to ``b`` if true and ``c`` if false."""
    first: Int32
    count: Int32
    """A run of `Operand` records: a call's arguments, or the pairs of registers that a jump moves."""
    element: Int32
    passes: Int32
    operation: Int32
    variant: Int32
    """From the intrinsic's row. For `Op.C_INTEGER`, ``element`` is the `Kind` of the operands."""
    cycles: float
    """Time on the scalar stream."""
    executions: int
    excused: int
    """A bit for each `Problem` that has been reported here, and that the launch now runs through."""


class Operand(Struct):
    slot: Int32
    kind: Int32
    size: Int32
    is_pointer: Int32
    is_data: Int32
    """Whether it is a scalar that an intrinsic computes with, so that its poison only spreads."""


class Counters(Struct):
    """What one instruction has cost so far, over all cores. The integer fields become counters."""

    scalar: float
    compute: float
    move: float
    io: float
    waiting: float
    gdram_read_bytes: int
    gdram_write_bytes: int
    gdram_bus_bytes: int
    gdram_pieces: int
    gdram_scalar_accesses: int
    onchip_copy_bytes: int
    onchip_scalar_accesses: int
    copies: int
    vector_instructions: int
    vector_bytes: int
    int8_multiply_adds: int
    int16_multiply_adds: int
    half_multiply_adds: int
    float_multiply_adds: int
    barriers: int
    half_overflows: int


class Region(Struct):
    """One buffer as one core sees it."""

    space: int
    nbytes: int
    margin: int
    """Spare bytes before and after the data and the poison, for an excused overrun to land in."""
    data: Address
    poison: Address
    """A byte for each byte of data; 0 for an array that came from the host and so has no poison."""
    history: Address
    """For each 64 bytes, the first `Access` of a list; 0 where no other core can reach."""
    in_flight: int
    """How many of the core's unfinished copies involve the buffer."""
    on_stack: bool
    """Whether it is a C function's plain local array, which the memory core has too."""
    read_only: bool
    written: bool


class Extent(Struct):
    """Bytes that an unfinished instruction uses: ``pieces`` runs of ``size`` bytes, ``stride`` apart."""

    buffer: int
    start: int
    size: int
    stride: int
    pieces: int
    write: bool
    stream: int
    site: int
    until: float


class Access(Struct):
    """A read or write of some of the bytes of one 64-byte line."""

    mask: int
    next: Int32
    actor: Int32
    phase: Int32
    """The actor's phase at the time."""
    site: Int32
    use: Int32


class Transfer(Struct):
    """A copy that is queued on a core's IO stream."""

    ready: float
    started: float
    """Negative until it starts."""
    remaining: float
    """Cycles that it would still take with the bus to itself."""
    demand: float
    """The share of the bus that it uses at full speed."""
    blocking: bool
    site: int
    nbytes: int
    source: int
    target: int


class Event(Struct):
    start: float
    end: float
    nbytes: int
    core: Int32
    task: Int32
    unit: Int32
    site: Int32
    source: Int32
    target: Int32


class Core(Struct):
    number: int
    """Its place on the card. Memory cores come after all the others."""
    place: int
    """Its actor number within its job."""
    is_memory_core: bool
    leader: int
    """The index of the first core of the group that takes jobs together."""

    status: int
    actor: int
    task: int
    pc: int
    site: int
    """The instruction that it is carrying out or waiting at."""
    phases: Address
    """A vector clock over the places of its job. A core's own phase rises at each barrier, and what another core did
    in a phase below its entry here is known to have happened before."""
    barrier: int
    barrier_cores: int
    """The number of the barrier that it waits at, and for a numbered one how many cores that needs."""

    time: float
    """The scalar stream's clock."""
    compute_free: float
    move_free: float
    move_done: float
    io_done: float
    scalar_since: float
    scalar_site: int

    registers: Address
    poison: Address
    regions: Address
    in_flight: Address
    in_flight_count: int
    recent: Address
    recent_count: int
    transfers: Address
    first_transfer: int
    queued: int
    events: Address
    event_count: int
    """Including those that did not fit."""


class Machine(Struct):
    device: Address
    code: Address
    operands: Address
    counters: Address
    initial_registers: Address
    initial_poison: Address
    register_count: int
    buffer_count: int
    cores: Address
    core_count: int

    task_type: int
    task_count: int
    tasks_x: int
    tasks_y: int
    group_size: int
    """The cores that take a job together, memory cores included. A job is ``task_type`` tasks."""
    next_job: int
    in_time_order: bool
    """Whether a job's cores reach shared memory in the order of their clocks. Only an excused race can tell."""

    steps: int
    step_limit: int
    pause_at: int
    bus_time: float
    finish_time: float

    accesses: Address
    access_capacity: int
    access_count: int
    """Records ever handed out. Number 0 ends a list."""
    free_access: int
    accesses_wanted: int

    scratch: Address
    scratch_bytes: int
    """The size of each of its parts."""
    event_capacity: int
    printed: Address
    printed_capacity: int
    printed_count: int
    prints_dropped: int

    problem: int
    excusable: bool
    problem_core: int
    problem_operand: int
    problem_value: int
    problem_detail: int
    other_site: int
    other_actor: int
    other_write: bool
