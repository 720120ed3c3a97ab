"""What stands in a launch's brackets, and how many of its blocks fit on an SM."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labkit.errors import KernelError, Location
from labkit.simt.device import MOST_SHARED_BYTES_PER_BLOCK, MOST_THREADS_PER_BLOCK, WARP_SIZE, GpuDevice
from labkit.simt.record import Triple

MOST_THREADS = 2**31
_LARGEST = {"grid": (2**31 - 1, 65_535, 65_535), "block": (1024, 1024, 64)}
_REGISTER_UNIT = 8
"""A thread's registers are handed out this many at a time."""


@dataclass(frozen=True)
class Configuration:
    grid: Triple
    block: Triple
    dynamic_bytes: int = 0
    axes: int = field(default=3, compare=False)
    """How many sizes the longer of the grid and the block was written with."""

    @classmethod
    def checked(cls, grid: Any, block: Any, dynamic_bytes: Any = 0, location: Location | None = None) -> Configuration:
        axes = max(len(each) if isinstance(each, tuple | list) else 1 for each in (grid, block))
        made = cls(_sizes("grid", grid, location), _sizes("block", block, location), dynamic_bytes, axes)
        if made.threads > MOST_THREADS_PER_BLOCK:
            detail = (
                f"The block has {made.threads:,} threads, but the most is {MOST_THREADS_PER_BLOCK:,}.\n"
                "The brackets take the grid first: kernel[blocks, threads per block]."
            )
        elif made.blocks * made.warps * WARP_SIZE > MOST_THREADS:
            detail = f"The grid has {made.blocks:,} blocks, but at most {MOST_THREADS:,} lanes can be simulated."
        elif not isinstance(dynamic_bytes, int | np.integer) or not 0 <= dynamic_bytes <= MOST_SHARED_BYTES_PER_BLOCK:
            detail = f"Dynamic shared memory is {dynamic_bytes!r}, not 0 to {MOST_SHARED_BYTES_PER_BLOCK:,} bytes."
        else:
            return made
        raise KernelError("launch", detail, location)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        """In a block."""
        return math.prod(self.block)

    @property
    def warps(self) -> int:
        """In a block."""
        return -(-self.threads // WARP_SIZE)

    def __str__(self) -> str:
        grid, block = (" x ".join(map(str, _shortened(sizes, sizes))) for sizes in (self.grid, self.block))
        return f"{grid} block{'s' * (self.blocks != 1)} of {block} thread{'s' * (self.threads != 1)}"

    def block_of(self, warp: int) -> Triple:
        return _coordinates(warp // self.warps, self.grid)

    def thread_of(self, warp: int, lane: int) -> Triple:
        return _coordinates(warp % self.warps * WARP_SIZE + lane, self.block)

    def describe(self, thread: int) -> str:
        """A thread as the engine numbers it, in the student's terms."""
        warp, lane = divmod(thread, WARP_SIZE)
        parts = (_shortened(self.thread_of(warp, lane), self.block), _shortened(self.block_of(warp), self.grid))
        return "thread {} of block {}".format(*(each if len(each) > 1 else each[0] for each in parts))

    def blocks_allowed(self, device: GpuDevice, registers: int, shared_bytes: int) -> dict[str, int]:
        """How many blocks an SM could hold, by each of its limits."""
        per_block = -(-registers // _REGISTER_UNIT) * _REGISTER_UNIT * self.warps * WARP_SIZE
        return {
            "warps": int(device.warps_per_sm // self.warps),
            "blocks": int(device.blocks_per_sm),
            # A real compiler spills registers rather than make a block that cannot run.
            "registers": max(int(device.registers_per_sm // per_block), 1),
            "shared memory": int(device.shared_bytes_per_sm // shared_bytes if shared_bytes else device.blocks_per_sm),
        }


def _sizes(what: str, given: Any, location: Location | None) -> Triple:
    sizes = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, int | np.integer) for size in sizes):
        hint = " To round up, write (n + threads - 1) // threads." if any(isinstance(x, float) for x in sizes) else ""
        raise KernelError("launch", f"The {what} is {given!r}, but it must be one to three integers.{hint}", location)
    x, y, z = map(int, (*sizes, 1, 1)[:3])
    if what == "grid" or x * y * z <= MOST_THREADS_PER_BLOCK or min(x, y, z) < 1:
        for axis, size, largest in zip("xyz", (x, y, z), _LARGEST[what], strict=True):
            if not 1 <= size <= largest:
                detail = f"The {what}'s {axis} is {size:,}, but it must be from 1 to {largest:,}."
                raise KernelError("launch", detail + " Round the number of blocks up." * (size == 0), location)
    return x, y, z


def _shortened(values: Triple, sizes: Triple) -> tuple[int, ...]:
    """Without the last axes, if they have size 1."""
    return values[: 3 if sizes[2] > 1 else 2 if sizes[1] > 1 else 1]


def _coordinates(number: int, sizes: Triple) -> Triple:
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])
