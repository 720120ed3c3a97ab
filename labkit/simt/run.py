"""One launch on the engine: building its state, and driving it to the end."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.compiler import ir
from labkit.errors import KernelError, interruptible
from labkit.runtime.arguments import Argument, register_bits
from labkit.runtime.memory import Tensor, padded
from labkit.runtime.native.structs import address_of
from labkit.simt.backend import code, lowering
from labkit.simt.configuration import Configuration
from labkit.simt.device import GB, LINE_BYTES, WARP_SIZE, GpuDevice
from labkit.simt.encoding import Program
from labkit.simt.engine import codes, state
from labkit.simt.engine.codes import NEVER, REGISTER_BYTES, FaultCode, Mode, Op, Status
from labkit.simt.options import SCHEDULERS, Options
from labkit.simt.placing import Placement
from labkit.simt.workspace import Workspace

TRACE_EVENTS = 10_000
PLACEMENTS = 4_096
PRINTED_WORDS = 20_000
WARNINGS = 500
MOST_STATE_BYTES = 2 * GB
"""Of this computer's memory, for the registers and the local and shared memory of the resident threads."""
_QUANTUM_CYCLES = (32, 512)
_INSTRUCTIONS_BETWEEN_PAUSES = 1_000_000
_DELAYS = np.round(-64 * np.log((np.arange(codes.DELAYS) + 0.5) / codes.DELAYS)) / 64 - 1
"""Rounded, so that they are the same on every computer."""
_FATAL = "WILD MISALIGNED READ_ONLY ASSERTION LANES_MISSING GRID_SKIPPED WARP_INCOMPLETE STACK STEPS"
"""A real card would stop or hang at these."""
_FATAL_IF_STRICT = (
    "INDEX EXTENT UNWRITTEN UNSET RACE COPY_IN_FLIGHT OPERAND BARRIER_SKIPPED BARRIERS_DIFFER LANE_NOT_NAMED"
)
"""It would run through these. The other codes are only ever warnings."""


@dataclass(frozen=True)
class Job:
    """Everything that decides a launch, apart from its arguments."""

    program: Program
    device: GpuDevice
    options: Options
    configuration: Configuration
    step_limit: int
    warn_only: bool = False
    in_turn: bool = False
    """No access to memory runs ahead of its time."""


class TraceBuffer:
    """Room for some steps of one warp."""

    def __init__(self, first: int, count: int) -> None:
        self.first = first
        self.steps = state.Step.table(count)
        self.stacks = np.empty((count, codes.TRACED_DEPTH), state.STACK_ENTRY)
        self.values = np.empty((count, WARP_SIZE), np.int64)
        self.offsets = np.empty((count, WARP_SIZE), np.int64)
        self.row: Any = None


class Run:
    def __init__(
        self, job: Job, arguments: Sequence[Argument], windows: Mapping[int, TraceBuffer], events: int = TRACE_EVENTS
    ) -> None:
        self.job, self.windows = job, windows
        program, device, shape = job.program, job.device, job.configuration
        self._kept: list[np.ndarray] = []
        self._machine = state.Machine.table(1)
        self.machine: Any = self._machine[0]
        self.code = program.timed_for(device).copy()
        self._workspace = Workspace()
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        self.placement = Placement(program, tensors, shape.dynamic_bytes, self._workspace)
        self.shared_bytes = self.placement.used["shared"]
        self.blocks_allowed = shape.blocks_allowed(device, program.listing.registers, self.shared_bytes)
        self._check_device()
        self.stats = state.Stats.table(len(self.code))
        self.stalls = np.zeros((len(self.code), codes.STALL_COUNT))
        self.code["stats"], self.code["stalls"] = self._addresses(self.stats), self._addresses(self.stalls, rows=True)
        self.events = state.Event.table(events)
        self.placements = state.BlockSpan.table(min(shape.blocks, PLACEMENTS))
        self.printed = np.zeros(PRINTED_WORDS, np.int64)
        self.fault: Any = self.machine["fault"]
        self.warnings = state.Fault.table(WARNINGS + 1)
        constants = self._constants(arguments)
        self.machine["device"] = tuple(row.value for row in device.parameters())
        fatal = _FATAL.split() + ([] if job.warn_only else _FATAL_IF_STRICT.split())
        self._set(fatal=sum(1 << FaultCode[name] for name in fatal), policy=SCHEDULERS.index(job.options.scheduler))
        self._set(reconverges=job.options.reconvergence == "post-dominator")
        self._set("kernel", code=self.code, stats=self.stats)
        self._set("kernel", constants_end=self._keep(constants) + constants.nbytes)
        self._set("kernel", listed_operands=np.array(program.listed_operands, np.int64))
        self._set("kernel", buffers=self.placement.table, buffer_count=len(self.placement.table))
        self._set("kernel", in_turn=self._buffers_in_turn())
        self.runs_accesses_ahead = self.machine["kernel"]["in_turn"] != -1
        self._set("kernel", fences=np.zeros(shape.blocks, np.int64) if Op.FENCE in self.code["op"] else 0)
        self._set(
            "kernel", sites=np.array([*(bits for _, _, bits in list(program.sites)[: codes.LAST_SITE]), 0], np.uint8)
        )
        self._set("grid", x=shape.grid[0], y=shape.grid[1], thread_indices=_thread_indices(shape))
        self._set("grid", block_count=shape.blocks, threads_per_block=shape.threads, warps_per_block=shape.warps)
        # A block that ends in one quantum can be replaced in the next with no delay beyond the device's own.
        self._set("clock", quantum=np.clip(device.block_start_cycles, *_QUANTUM_CYCLES))
        self._set("clock", instruction_limit=job.step_limit // codes.STEPS_PER_INSTRUCTION)
        rows = self._pieces(3 + state.SCRATCH_ROWS, REGISTER_BYTES, zeroed=True)
        self._set("access", offsets=rows[0], granules=rows[1], values=rows[2], scratch=rows[3])
        self._set("log", warnings=self.warnings, warning_room=WARNINGS)
        self._set("access", patterns=np.zeros(program.access_count * state.PATTERN_BYTES, np.uint8))
        self._set("log", events=self.events, event_room=events, printed=self.printed, printed_room=PRINTED_WORDS)
        self._set("log", placements=self.placements, placement_room=len(self.placements))
        self._build_sms()
        self._open_windows()

    def finish(self) -> bool:
        """Run to the end, and say whether that came with no fault."""
        from labkit.simt.engine import entry

        advance, status = entry.load(), int(Status.PAUSED)
        with interruptible(lambda: self.job.program.steps[int(self.stats["warp_instructions"].argmax())].location):
            while status == Status.PAUSED:
                self.machine["clock"]["pause_at"] += _INSTRUCTIONS_BETWEEN_PAUSES
                status = advance(address_of(self._machine))
        self._workspace.close()
        self.placement.note_changes()
        return status == Status.FINISHED

    def _check_device(self) -> None:
        device, blocks, steps = self.job.device, self.job.configuration.blocks, self.job.program.steps
        lacking = min(self.blocks_allowed, key=self.blocks_allowed.__getitem__)
        resident = int(device.sms) * self.blocks_allowed[lacking]
        if not resident:
            raise KernelError("capacity", f"One block needs more {lacking} than an SM of the {device.name} has.")
        for pc in np.flatnonzero((self.code["op"] == Op.MMA) & (not device.tensor_flops)):
            detail = f'The {device.name} has no tensor cores.\nThe h100 has them: launch inside labkit.device("h100").'
            raise KernelError("launch", detail, steps[pc].location)
        for pc in np.flatnonzero(
            (self.code["op"] == Op.BARRIER) & (self.code["mode"] == Mode.GRID) & (blocks > resident)
        ):
            detail = (
                f"A barrier of the whole grid needs all {blocks:,} blocks to run at once, but the {device.name} "
                f"holds only {resident:,} of them.\n"
                "Launch at most that many, and let each thread loop over its share of the work."
            )
            raise KernelError("launch", detail, steps[pc].location)

    def _buffers_in_turn(self) -> int:
        """A bit for each in which a launch could see the order of the accesses and still run to its end."""
        buffers, job = self.placement.table, self.job
        has_volatile = any(bits & codes.IS_VOLATILE for _, _, bits in job.program.sites)
        if job.in_turn or job.warn_only or has_volatile or Op.FENCE in self.code["op"] or len(buffers) >= 64:
            return -1
        return sum(1 << int(number) for number in np.flatnonzero(buffers["has_atomics"]))

    def _keep(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return address_of(array)

    def _set(self, part: str = "", **fields: Any) -> None:
        record = self.machine[part] if part else self.machine
        for name, value in fields.items():
            record[name] = self._keep(value) if isinstance(value, np.ndarray) else value

    def _pieces(self, shape: Any, nbytes: int, **wishes: bool) -> np.ndarray:
        """The addresses of so many pieces of memory, each starting on a cache line of the host."""
        count, step = int(np.prod(shape)), padded(nbytes, codes.HOST_LINE)
        return (address_of(self._workspace.take(count * step, **wishes)) + step * np.arange(count)).reshape(shape)

    def _zeros(self, dtype: Any, *shape: int) -> np.ndarray:
        return self._workspace.take(math.prod(shape) * np.dtype(dtype).itemsize, zeroed=True).view(dtype).reshape(shape)

    def _addresses(self, table: np.ndarray, *, rows: bool = False) -> np.ndarray:
        """Of each item of the table, or of each of its ``rows`` along the last axis."""
        shape, step = (table.shape[:-1], table.itemsize * table.shape[-1]) if rows else (table.shape, table.itemsize)
        return (self._keep(table) + step * np.arange(math.prod(shape))).reshape(shape)

    def _constants(self, arguments: Sequence[Argument]) -> np.ndarray:
        program, shape = self.job.program, self.job.configuration
        values = {lowering.DYNAMIC_BYTES: shape.dynamic_bytes}
        for name, sizes in (("gridDim", shape.grid), ("blockDim", shape.block)):
            values |= {f"{name}.{axis}": size for axis, size in zip("xyz", sizes, strict=True)}
        number = 0
        for name, argument in zip(program.machine_code.argument_names, arguments, strict=True):
            if isinstance(argument, ir.Constant):
                values[name] = register_bits(argument.type, argument.value)
                continue
            parts = (code.buffer_address(number) + argument.offset, argument.size, *argument.shape, *argument.strides)
            values |= zip(lowering.part_names(name, argument.ndim), parts, strict=True)
            number += 1
        passed = {register: values[name] for name, register in program.function.parameters.items()}
        words = np.array([passed.get(key, key) for key in reversed(program.uniforms)], np.int64)
        rows = self._zeros(np.int64, len(words), WARP_SIZE)
        rows[...] = words[:, None]
        return rows

    def _build_sms(self) -> None:
        program, device, shape = self.job.program, self.job.device, self.job.configuration
        count = min(int(device.sms), shape.blocks)
        resident = min(*self.blocks_allowed.values(), -(-shape.blocks // count))
        local_bytes = padded(self.placement.used["local"], 8)
        per_warp = program.register_count * REGISTER_BYTES + 2 * WARP_SIZE * local_bytes
        if count * resident * (shape.warps * per_warp + self.placement.shared_shadow_bytes) > MOST_STATE_BYTES:
            detail = f"Simulating the resident threads would take over {MOST_STATE_BYTES // GB} GB of this computer."
            raise KernelError("capacity", f"{detail}\nUse smaller local arrays, or fewer blocks.")
        self.sms, self.blocks = state.Sm.table(count), state.Block.table(count, resident)
        warps = self._zeros(state.WARP, count, resident * shape.warps)
        sm_addresses, block_addresses, warp_addresses = map(self._addresses, (self.sms, self.blocks, warps))
        stack_size = 2 * WARP_SIZE + len(program.listing.blocks)
        self._set(sms=self.sms, sm_count=count)
        self._set("grid", blocks_per_sm=resident)
        self._set("kernel", scoreboard_size=program.register_count, stack_size=stack_size, local_bytes=local_bytes)
        self._set("kernel", shared_shadow_bytes=self.placement.shared_shadow_bytes)
        self.sms["number"], self.sms["next_time"], self.sms["blocks"] = np.arange(count), NEVER, block_addresses[:, 0]
        self.unwritten_reads = state.Fault.table(count, resident)
        self.blocks["sm"], self.blocks["warps"] = sm_addresses[:, None], warp_addresses[:, :: shape.warps]
        self.blocks["shared"] = self._pieces(self.blocks.shape, self.shared_bytes, zeroed=True)
        self.blocks["shadow"] = self._pieces(self.blocks.shape, self.placement.shared_shadow_bytes)
        self.blocks["unwritten_read"] = self._addresses(self.unwritten_reads)
        warps["block"], warps["index"] = np.repeat(block_addresses, shape.warps, axis=1), np.arange(warps.shape[1])
        warps["sm"] = sm_addresses[:, None]
        warps["registers"] = self._pieces(warps.shape, program.register_count * REGISTER_BYTES)
        warps["origins"] = self._pieces(warps.shape, program.register_count * REGISTER_BYTES, rarely_used=True)
        has_copies = self.code["is_async"].any() or Op.COMMIT in self.code["op"] or Op.WAIT_COPIES in self.code["op"]
        warps["copies"] = self._pieces(warps.shape, state.COPIES_BYTES) if has_copies else 0
        warps["scoreboard"] = self._pieces(warps.shape, program.register_count * state.SCOREBOARD.itemsize)
        warps["queue"] = self._pieces(warps.shape, state.QUEUE_BYTES)
        warps["stack"] = self._pieces(warps.shape, stack_size * state.STACK_ENTRY.itemsize)
        warps["parked"] = self._pieces(warps.shape, WARP_SIZE * state.STACK_ENTRY.itemsize, rarely_used=True)
        warps["local"] = self._pieces(warps.shape, 2 * WARP_SIZE * local_bytes)
        warps["synced"] = self._pieces(warps.shape, REGISTER_BYTES) if Op.SYNC_WARP in self.code["op"] else 0
        self._assign_slots(warps, warp_addresses)
        self._build_caches(resident)

    def _assign_slots(self, warps: np.ndarray, warp_addresses: np.ndarray) -> None:
        """Deal an SM's warps round its schedulers, and those of each scheduler into fetch groups."""
        device, (count, resident) = self.job.device, warps.shape
        per_sm = min(int(device.schedulers), resident)
        per_scheduler = -(-resident // per_sm)
        schedulers, (slot, which) = (
            state.Scheduler.table(count, per_sm),
            np.divmod(np.arange(resident), per_sm),
        )
        groups = -(-per_scheduler // int(device.fetch_group))
        fields = ("ready", "wanted_units", "ages", "groups", "warps", "fronts", "scoreboards")
        words = self._zeros(np.int64, *schedulers.shape, len(fields), padded(per_scheduler, codes.SLOTS_AT_ONCE))
        for name, addresses in zip(fields, np.moveaxis(self._addresses(words, rows=True), 2, 0), strict=True):
            schedulers[name] = addresses
        rows = dict(zip(fields, np.moveaxis(words, 2, 0), strict=True))
        rows["ready"].view(np.float64)[...] = NEVER
        # The prefetch-aware scheduler parts neighbouring warps, so that one can fetch for the other.
        is_parted = self.job.options.scheduler == "prefetch-aware"
        rows["groups"][:, which, slot] = np.arange(resident) % groups if is_parted else slot // int(device.fetch_group)
        rows["warps"][:, which, slot], rows["scoreboards"][:, which, slot] = warp_addresses, warps["scoreboard"]
        warps["scheduler"], warps["slot"] = self._addresses(schedulers)[:, which], slot
        schedulers["slot_count"], schedulers["group_count"] = per_scheduler, groups
        schedulers["units"] = self._pieces(schedulers.shape, 8 * codes.UNIT_COUNT, zeroed=True)
        schedulers["next_time"] = schedulers["chosen_ready"] = NEVER
        self.sms["schedulers"] = self._addresses(schedulers, rows=True)
        self._set(scheduler_count=per_sm)

    def _build_caches(self, resident: int) -> None:
        device, buffers = self.job.device, self.placement.table
        data_lines = int((buffers["place"] + buffers["nbytes"]).max(initial=0)) // LINE_BYTES + 2
        l1_bytes = device.l1_bytes - device.l1_gives_shared * resident * self.shared_bytes
        code_lines, count = int(self.code["fetch_line"].max()) + 1, len(self.sms)
        l1_sets = max(_sets(l1_bytes / LINE_BYTES, device.l1_ways, data_lines), 1)
        code_sets = device.instruction_bytes / device.instruction_line_bytes
        code_sets = max(_sets(code_sets, device.instruction_ways, code_lines), 1)
        l2_sets = _sets(device.l2_bytes / LINE_BYTES, device.l2_ways, data_lines)

        def caches(count: int, sets: int, ways: float) -> np.ndarray:
            return self._pieces(count, sets * int(ways) * state.LINE.itemsize, zeroed=True)

        self.sms["l1"] = caches(count, l1_sets, device.l1_ways)
        self.sms["instruction_cache"] = caches(count, code_sets, device.instruction_ways)
        self.sms["fetched"] = self._addresses(np.full((count, code_lines), NEVER), rows=True)
        self._set("caches", l1_sets=l1_sets, instruction_sets=code_sets, l2_sets=l2_sets, dram=np.zeros(1))
        self._set("caches", l2=caches(1, l2_sets, device.l2_ways)[0], slices=np.zeros(int(device.slices)))
        self._set(
            "caches", holds_all_code=code_sets.bit_count() == 1 and code_lines <= code_sets * device.instruction_ways
        )
        dirty_room = int(min(device.l2_dirty_bytes // LINE_BYTES, data_lines))
        self._set("caches", dirty_lines=np.zeros(dirty_room, np.int64), dirty_room=dirty_room)
        varies = device.dram_latency_spread or device.l2_latency_spread or device.far_l2_latency
        self._set("caches", delays=_DELAYS if varies else 0)

    def _open_windows(self) -> None:
        table = state.TraceWindow.table(len(self.windows))
        for row, (warp, window) in zip(table, self.windows.items(), strict=True):
            window.row = row
            row["warp"], row["first"], row["count"] = warp, window.first, len(window.steps)
            for name in ("steps", "stacks", "values", "offsets"):
                row[name] = address_of(getattr(window, name))
        self._set("log", windows=table, window_count=len(table))


def _sets(entries: float, ways: float, lines: int) -> int:
    """Of a cache. A line's set is below the next power of two after its number, so a small launch needs only those."""
    return min(int(entries // ways), 1 << lines.bit_length())


def _thread_indices(shape: Configuration) -> np.ndarray:
    numbers, (x, y, _) = np.arange(shape.warps * WARP_SIZE, dtype=np.int64).reshape(-1, WARP_SIZE), shape.block
    return np.stack([numbers % x, numbers // x % y, numbers // (x * y), numbers % WARP_SIZE], axis=1)
