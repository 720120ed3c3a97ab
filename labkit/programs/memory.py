"""What each of a host program's pointers points to, and copies between them."""

from __future__ import annotations

import bisect
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from labkit.errors import KernelError, Location
from labkit.programs.process import HostProcess, Unreachable
from labkit.programs.toolkit import CallError
from labkit.runtime.memory import Allocation, padded

FIRST_DEVICE_ADDRESS = 0x2000_0000_0000
"""No system puts a program's own memory here, so host code that follows a device pointer is caught."""
_GAP_BYTES = 2**24
"""Between two blocks, so that a pointer that has left one is not taken for a pointer into the next."""

Kind = Literal["device", "managed", "pinned"]


@dataclass(eq=False)
class Block:
    """Memory that kernels can use. All but "device" memory lies in the program, and is copied for each launch."""

    address: int
    nbytes: int
    kind: Kind
    allocated_at: Location | None
    allocation: Allocation | None = None
    is_freed: bool = False
    freed_at: Location | None = None

    def __str__(self) -> str:
        origin = f" from {self.allocated_at}" if self.allocated_at else ""
        end = f", which was freed on {self.freed_at}" if self.is_freed else ""
        return f"the {self.nbytes:,} bytes of {self.kind} memory{origin}{end}"


class Memory:
    def __init__(self, host: HostProcess, capacity: int) -> None:
        self.capacity = capacity
        self._host = host
        self._blocks: list[Block] = []
        """In the order of their addresses. One that is freed stays, to explain a later use."""
        self._next_address = FIRST_DEVICE_ADDRESS

    @property
    def free_bytes(self) -> int:
        return self.capacity - sum(each.nbytes for each in self._blocks if each.allocation)

    def allocate(self, nbytes: int, kind: Kind, location: Location | None) -> Block:
        if kind != "device":
            if nbytes > self.capacity or not (address := self._host.map(nbytes)):
                raise CallError("memory", f"There is no room for {nbytes:,} bytes of {kind} memory.")
            return self.add(Block(address, nbytes, kind, location))
        try:
            allocation = Allocation(nbytes, written=False, capacity=self.capacity)
        except KernelError as error:
            raise CallError("memory", error.detail) from None
        address, self._next_address = self._next_address, self._next_address + padded(nbytes, _GAP_BYTES) + _GAP_BYTES
        return self.add(Block(address, nbytes, kind, location, allocation))

    def add(self, block: Block) -> Block:
        bisect.insort(self._blocks, block, key=lambda each: each.address)
        return block

    def remove(self, block: Block) -> None:
        self._blocks.remove(block)

    def free(self, address: int, kinds: tuple[Kind, ...], location: Location | None) -> None:
        block = self.find(address)
        if block is None or block.address != address or block.is_freed or block.kind not in kinds:
            raise CallError("pointer", f"It frees {kinds[0]} memory, but the pointer is {self.describe(address)}.")
        if block.kind != "device":
            self._host.unmap(address, block.nbytes)
        block.allocation, block.is_freed, block.freed_at = None, True, location

    def find(self, address: int) -> Block | None:
        """The block that an address is in, or for device memory, near."""
        reach = _GAP_BYTES // 2 if FIRST_DEVICE_ADDRESS - _GAP_BYTES <= address < self._next_address else 0
        after = bisect.bisect_right(self._blocks, address + reach, key=lambda each: each.address)
        block = self._blocks[after - 1] if after else None
        return block if block and address < block.address + block.nbytes + max(reach, block.kind == "managed") else None

    def describe(self, address: int) -> str:
        block = self.find(address)
        if block is None:
            return f"{address:#x}, which is not device memory" if address else "NULL"
        offset = address - block.address
        return f"the start of {block}" if offset == 0 else f"at byte {offset:,} of {block}"

    def end_of_copy(self, name: str, address: int, nbytes: int, side: str) -> Block | None:
        """Check that there are so many bytes, on the "host", on the "device" or on either. None for the host's."""
        block = self.find(address)
        if block and (block.is_freed or not 0 <= address - block.address <= block.nbytes - nbytes):
            raise CallError("pointer", f"It needs {nbytes:,} bytes at {name}, which is {self.describe(address)}.")
        is_on_device = block is not None and block.kind == "device"
        if not address or (side == "device" and block is None) or (side == "host" and is_on_device):
            wanted = f"{side} memory".strip()
            raise CallError("pointer", f"{name} must point to {wanted}, but it is {self.describe(address)}.")
        return block if is_on_device else None

    def copy(self, dst: int, src: int, nbytes: int, sides: tuple[str, str]) -> tuple[int, int]:
        """``sides`` are for src and dst. Gives the number of ends on the device, and of unwritten bytes sent back."""
        source, target = self.end_of_copy("src", src, nbytes, sides[0]), self.end_of_copy("dst", dst, nbytes, sides[1])
        if source:
            contents, marks = _window(source, src, nbytes)
        else:
            contents, marks = _window(target, dst, nbytes)[0] if target else self._spare(nbytes), None
            self._on_host("src", self._host.read_into, src, contents)
        if target:
            self._store(target, dst, nbytes, contents if source else None, marks)
        else:
            self._on_host("dst", self._host.write, dst, contents)
        return bool(source) + bool(target), 0 if target or marks is None else int(np.count_nonzero(marks))

    def fill(self, dst: int, value: int, nbytes: int) -> None:
        if target := self.end_of_copy("dst", dst, nbytes, "device"):
            self._store(target, dst, nbytes, value % 256, None)
        else:
            self._on_host("dst", self._host.write, dst, np.full(nbytes, value % 256, np.uint8))

    def _spare(self, nbytes: int) -> np.ndarray:
        if nbytes > self.capacity:
            raise CallError("value", f"{nbytes:,} bytes are too many to copy.")
        return np.empty(nbytes, np.uint8)

    @staticmethod
    def _store(block: Block, address: int, nbytes: int, contents: Any, marks: np.ndarray | None) -> None:
        assert block.allocation
        if marks is None and nbytes == block.nbytes:
            block.allocation.unwritten = None
        elif marks is not None and block.allocation.unwritten is None:
            block.allocation.unwritten = np.zeros(block.nbytes, np.uint8)
        data, unwritten = _window(block, address, nbytes)
        if contents is not None:
            data[:] = contents
        if unwritten is not None:
            unwritten[:] = 0 if marks is None else marks

    @staticmethod
    def _on_host(name: str, transfer: Any, address: int, contents: np.ndarray) -> None:
        try:
            transfer(address, contents)
        except Unreachable:
            detail = f"{name} is {address:#x}, but the program has no {len(contents):,} bytes there that it may use."
            raise CallError("pointer", detail) from None


def _window(block: Block, address: int, nbytes: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Some of a block's bytes, and which of them are unwritten."""
    assert block.allocation
    part, marks = slice(address - block.address, address - block.address + nbytes), block.allocation.unwritten
    return block.allocation.data[part], None if marks is None else marks[part]
