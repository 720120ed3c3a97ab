"""The GPU's device tables. Fitted figures come from the probes, teaching kernels and units.cu of benchmarks/h100."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from labkit.errors import LabkitError
from labkit.runtime import devices
from labkit.runtime.devices import Device, parameter

KB = 1024
MB = 1024 * KB
GB = 1024 * MB

# The programming rules, which are the same on every preset.
WARP_SIZE = 32
SECTOR_BYTES = 32
LINE_BYTES = 128
BANKS = 32
BANK_BYTES = 4
ALLOCATION_ALIGNMENT = 256
MOST_THREADS_PER_BLOCK = 1024
MOST_SHARED_BYTES_PER_BLOCK = 48 * KB
MOST_LOCAL_BYTES_PER_THREAD = 64 * KB
MOST_CONSTANT_BYTES = 64 * KB
MOST_REGISTERS_PER_THREAD = 255

_MAY_BE_ZERO: tuple[str, ...] = (
    "l2_bytes",
    "partial_write_cycles",
    "early_write_share",
    "l1_gives_shared",
    "tensor_flops",
)
_MAY_BE_ZERO += ("dram_latency_spread", "l2_latency_spread", "far_l2_latency", "write_latency", "l2_dirty_bytes")
_MAY_BE_ZERO += (
    "dram_turn_cycles",
    "slice_read_cycles",
    "overwrite_cycles",
    "port_write_cycles",
    "writes_local_through",
    "shared_retry_latency",
    "compiles_as_nvidia",
)
_COUNTS = {"sms": 1024, "warps_per_sm": 256, "blocks_per_sm": 256, "schedulers": 16, "simd_width": WARP_SIZE}
_COUNTS |= {"l1_ways": 64, "l2_ways": 64, "instruction_ways": 64, "slices": 1024, "fetch_group": 256}
_COUNTS |= {"slice_bytes": MB, "instruction_size": 64, "instruction_line_bytes": KB}
"""Parameters that are whole numbers, each with the most that can be simulated."""


@dataclass(frozen=True, kw_only=True)
class GpuDevice(Device):
    """Everything that the timing model and the capacity checks know about one GPU."""

    machine: ClassVar[str] = "simt"
    timing_model: ClassVar[int] = 4

    clock_hz: float = parameter("Hz", "published", "clock of the SMs")
    sms: int = parameter("", "published", "streaming multiprocessors")
    warps_per_sm: int = parameter("", "published", "warps that an SM can hold")
    blocks_per_sm: int = parameter("", "published", "blocks that an SM can hold")
    simd_width: int = parameter("lanes", "published", "lanes that a scheduler issues in a cycle")
    schedulers: int = parameter("", "published", "warp schedulers of an SM")
    registers_per_sm: int = parameter("", "published", "32-bit registers of an SM")
    shared_bytes_per_sm: int = parameter("B", "published", "shared memory of an SM")
    l1_bytes: int = parameter("B", "published", "L1 data cache of an SM")
    l1_gives_shared: float = parameter("", "published", "1 if shared memory in use is taken out of L1")
    l1_ways: int = parameter("", "published", "its associativity")
    instruction_bytes: int = parameter("B", "published", "L1 instruction cache of an SM")
    instruction_ways: int = parameter("", "published", "its associativity")
    instruction_line_bytes: int = parameter("B", "published", "its line")
    l2_bytes: int = parameter("B", "published", "L2 cache; 0 for none")
    dram_bytes: int = parameter("B", "published", "device memory")
    host_link_rate: float = parameter("B/s", "published", "PCIe, one way")

    launch_cycles: float = parameter("cycles", "fitted", "starting and ending a kernel")
    dispatch_cycles: float = parameter("cycles", "fitted", "between one block's dispatch and the next")
    block_start_cycles: float = parameter("cycles", "fitted", "from a block's dispatch to its first instruction")
    fetch_latency: float = parameter("cycles", "fitted", "a miss in the instruction cache, after prefetching")
    arithmetic_latency: float = parameter("cycles", "fitted", "an integer or float32 result")
    double_latency: float = parameter("cycles", "fitted", "a float64 result")
    special_latency: float = parameter("cycles", "fitted", "a result of the special-function unit")
    branch_latency: float = parameter("cycles", "fitted", "from a branch to the warp's next instruction")
    divergence_latency: float = parameter("cycles", "fitted", "extra for each change of path in a split warp")
    barrier_latency: float = parameter("cycles", "fitted", "a barrier, after the last warp arrives")
    barrier_warp_cycles: float = parameter("cycles", "fitted", "extra for each warp that it lets go")
    integer_interval: float = parameter("issues", "fitted", "how long an integer instruction holds its unit")
    double_interval: float = parameter("issues", "published", "the same for float64")
    special_interval: float = parameter("issues", "published", "the same for the special-function unit")
    shared_latency: float = parameter("cycles", "fitted", "a load from shared memory, or a shuffle")
    shared_atomic_cycles: float = parameter("cycles", "fitted", "each pass of an atomic in shared memory")
    l1_latency: float = parameter("cycles", "fitted", "a load that hits L1")
    l1_lines_per_cycle: float = parameter("", "fitted", "lines of one request that L1 looks up in a cycle")
    l2_latency: float = parameter("cycles", "fitted", "a load that hits L2")
    dram_latency: float = parameter("cycles", "fitted", "a load from DRAM")
    port_sector_cycles: float = parameter("cycles", "fitted", "a sector between an SM and the rest, each way")
    port_request_cycles: float = parameter("cycles", "fitted", "each line that an SM asks for or writes")
    slice_sector_cycles: float = parameter("cycles", "fitted", "a sector at one slice of the memory system")
    slice_write_cycles: float = parameter("cycles", "fitted", "each written line at a slice, besides its sectors")
    partial_write_cycles: float = parameter("cycles", "fitted", "extra there for a sector that is only partly written")
    early_write_share: float = parameter(
        "", "fitted", "the share of what is written to L2 that goes on to DRAM at once"
    )
    atomic_cycles: float = parameter("cycles", "fitted", "each pass of an atomic over a sector, at a slice")
    float_atomic_factor: float = parameter("x", "fitted", "an atomic on floats, against one on integers")
    slice_bytes: int = parameter("B", "fitted", "consecutive bytes that belong to one slice")
    dram_rate: float = parameter("B/cycle", "fitted", "DRAM bandwidth, shared by all SMs")
    dram_fetch_bytes: int = parameter("B", "fitted", "the least that a read takes from DRAM")

    slices: int = parameter("", "assumed", "slices of L2, or memory controllers where there is none")
    l2_ways: int = parameter("", "assumed", "associativity of L2")
    instruction_size: int = parameter("B", "assumed", "one machine instruction")
    memory_queue_cycles: float = parameter("cycles", "assumed", "work that can wait at the load/store unit")
    write_queue_cycles: float = parameter("cycles", "assumed", "how far writes can fall behind before they block it")
    fetch_group: int = parameter("warps", "assumed", "a group of the two-level and prefetch-aware schedulers")
    host_link_latency: float = parameter("s", "assumed", "starting one copy between host and card")

    tensor_flops: float = parameter("flop/cycle", "fitted", "of a scheduler's tensor core; 0 for none", default=0)
    tensor_latency: float = parameter("cycles", "fitted", "a result of the tensor core", default=25)
    grid_barrier_latency: float = parameter("cycles", "fitted", "extra for a barrier of the whole grid", default=2150)
    dram_latency_spread: float = parameter("cycles", "fitted", "the standard deviation of `dram_latency`", default=0)
    l2_latency_spread: float = parameter("cycles", "fitted", "the same for `l2_latency`", default=0)
    region_bytes: int = parameter("B", "fitted", "consecutive bytes that have the same latency", default=1024)
    far_l2_latency: float = parameter("cycles", "fitted", "extra for a first hit in the far half of L2", default=0)
    write_latency: float = parameter("cycles", "fitted", "from a launch's last write to its end", default=0)
    l2_dirty_bytes: int = parameter("B", "fitted", "written lines that L2 keeps from DRAM; 0 for all", default=0)
    dram_turn_cycles: float = parameter(
        "cycles", "fitted", "to complete a partly written line in a new region", default=0
    )
    slice_read_cycles: float = parameter("cycles", "fitted", "the least that a read takes at a slice", default=0)
    shared_retry_latency: float = parameter(
        "cycles", "fitted", "each pass of a float atomic in shared memory", default=0
    )
    overwrite_cycles: float = parameter(
        "cycles", "assumed", "a write at a slice to what L2 has; 0 for no less", default=0
    )
    port_write_cycles: float = parameter("cycles", "fitted", "extra at an SM's port for each written line", default=0)
    writes_local_through: float = parameter("", "fitted", "1 if a store to local memory goes on to L2", default=0)
    compiles_as_nvidia: float = parameter("", "published", "1 if the code is to be like that of ptxas", default=0)

    def __post_init__(self) -> None:
        for row in self.parameters():
            least = row.value >= 0 if row.name in _MAY_BE_ZERO else row.value > 0
            if not (least and row.value < math.inf):
                raise LabkitError(f"{row.name} is {row.value}, but it must be a finite number above 0.")
            if row.name in _COUNTS and row.value not in range(1, _COUNTS[row.name] + 1):
                raise LabkitError(
                    f"{row.name} is {row.value}, but it must be a whole number up to {_COUNTS[row.name]}."
                )

    @property
    def issue_cycles(self) -> float:
        """How long a scheduler takes over one instruction of one warp."""
        return WARP_SIZE / self.simd_width

    @property
    def peak_flops(self) -> float:
        """In a cycle, in float32, with a multiply-add as two."""
        return 2.0 * self.sms * self.schedulers * self.simd_width

    @property
    def peak_tensor_flops(self) -> float:
        """In a cycle, on float16 operands."""
        return self.sms * self.schedulers * self.tensor_flops

    def host_copy_seconds(self, nbytes: int) -> float:
        return self.host_link_latency + nbytes / self.host_link_rate


H100 = devices.register(
    GpuDevice(
        name="h100",
        assumed=frozenset({"l1_ways", "instruction_bytes", "instruction_ways", "instruction_line_bytes"}),
        clock_hz=1.98e9,
        sms=132,
        warps_per_sm=64,
        blocks_per_sm=32,
        simd_width=32,
        schedulers=4,
        registers_per_sm=65_536,
        shared_bytes_per_sm=228 * KB,
        l1_bytes=256 * KB,
        l1_gives_shared=1,
        l1_ways=8,
        instruction_bytes=128 * KB,
        instruction_ways=4,
        instruction_line_bytes=128,
        l2_bytes=50 * MB,
        dram_bytes=80 * GB,
        host_link_rate=63e9,
        launch_cycles=3600,
        dispatch_cycles=1.2,
        block_start_cycles=512,
        fetch_latency=24,
        arithmetic_latency=4.2,
        double_latency=8,
        special_latency=18,
        branch_latency=14,
        divergence_latency=14,
        barrier_latency=12,
        barrier_warp_cycles=1.2,
        integer_interval=1.5,
        double_interval=2,
        special_interval=8,
        shared_latency=27,
        shared_atomic_cycles=1,
        l1_latency=30,
        l1_lines_per_cycle=4,
        l2_latency=266,
        dram_latency=680,
        port_sector_cycles=0.5,
        port_request_cycles=1,
        slice_sector_cycles=0.8,
        slice_write_cycles=1.4,
        partial_write_cycles=0.4,
        early_write_share=0.5,
        atomic_cycles=1.35,
        float_atomic_factor=2.5,
        slice_bytes=512,
        dram_rate=1540,
        dram_fetch_bytes=64,
        slices=80,
        l2_ways=16,
        instruction_size=16,
        memory_queue_cycles=32,
        write_queue_cycles=512,
        fetch_group=8,
        host_link_latency=10e-6,
        tensor_flops=672,
        dram_latency_spread=125,
        l2_latency_spread=18,
        far_l2_latency=200,
        write_latency=280,
        l2_dirty_bytes=7680 * KB,
        dram_turn_cycles=0.2,
        slice_read_cycles=1.3,
        shared_retry_latency=180,
        overwrite_cycles=2.2,
        port_write_cycles=1.3,
        writes_local_through=1,
        compiles_as_nvidia=1,
    )
)

_ROWS = frozenset(row.name for row in H100.parameters())
_PUBLISHED_FOR_FPGA = {"clock_hz", "sms", "warps_per_sm", "simd_width", "l1_bytes", "l1_ways"}
_PUBLISHED_FOR_CASLAB = {"blocks_per_sm", "instruction_bytes", "instruction_ways", "instruction_line_bytes"}

CASLAB = devices.register(
    GpuDevice(
        name="caslab",
        assumed=_ROWS - _PUBLISHED_FOR_FPGA - _PUBLISHED_FOR_CASLAB,
        clock_hz=1.3e9,
        sms=8,
        warps_per_sm=48,
        blocks_per_sm=8,
        simd_width=32,
        schedulers=2,
        registers_per_sm=65_536,
        shared_bytes_per_sm=48 * KB,
        l1_bytes=16 * KB,
        l1_gives_shared=0,
        l1_ways=4,
        instruction_bytes=16 * KB,
        instruction_ways=2,
        instruction_line_bytes=64,
        l2_bytes=0,
        dram_bytes=4 * GB,
        host_link_rate=15.75e9,
        launch_cycles=1000,
        dispatch_cycles=4,
        block_start_cycles=128,
        fetch_latency=40,
        arithmetic_latency=6,
        double_latency=12,
        special_latency=20,
        branch_latency=12,
        divergence_latency=8,
        barrier_latency=12,
        barrier_warp_cycles=1,
        integer_interval=1,
        double_interval=4,
        special_interval=8,
        shared_latency=24,
        shared_atomic_cycles=4,
        l1_latency=30,
        l1_lines_per_cycle=1,
        l2_latency=200,
        dram_latency=400,
        port_sector_cycles=1,
        port_request_cycles=1,
        slice_sector_cycles=1,
        slice_write_cycles=1,
        partial_write_cycles=0,
        early_write_share=0,
        atomic_cycles=4,
        float_atomic_factor=2,
        slice_bytes=256,
        dram_rate=59.08,  # four 64-bit channels at 2400 MHz
        dram_fetch_bytes=32,
        slices=4,
        l2_ways=8,
        instruction_size=8,
        memory_queue_cycles=32,
        write_queue_cycles=512,
        fetch_group=8,
        host_link_latency=10e-6,
    )
)

CASLAB_FPGA = devices.register(
    replace(
        CASLAB,
        name="caslab-fpga",
        assumed=_ROWS - _PUBLISHED_FOR_FPGA,
        clock_hz=100e6,
        sms=1,
        warps_per_sm=32,
        simd_width=4,
        schedulers=1,
        l1_ways=2,
        dram_bytes=1 * GB,
        dram_latency=60,
        dram_rate=16,
        slices=1,
    )
)

PRESETS = {table.name: table for table in (CASLAB, CASLAB_FPGA, H100)}


def current() -> GpuDevice:
    """The table that a launch made now would use."""
    return devices.chosen(CASLAB)
