"""A GPU that is small enough to read: it runs a kernel's machine code in plain NumPy.

A *warp* is 32 threads, called its *lanes*, which run one instruction together. So each register is an array of 32
values, and a *mask* of 32 truth values says which lanes take part. The file has four parts:

1. `ARITHMETIC`: what an instruction computes, for all the lanes at once.
2. `Memory`, `sectors` and `wavefronts`: loads and stores, and how many transactions they take.
3. `Warp`: the registers, the divergence stack, and the effect of each instruction.
4. `run_block`: the barrier.

It keeps no time and looks for no races. The engine does both, and the tests check the engine against this file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.compiler import ir
from labkit.errors import KernelError, LabkitError
from labkit.runtime.memory import Tensor
from labkit.simt import options
from labkit.simt.backend import code, lowering
from labkit.simt.backend.pipeline import MachineCode
from labkit.simt.configuration import Configuration
from labkit.simt.device import BANK_BYTES, BANKS, SECTOR_BYTES, WARP_SIZE
from labkit.simt.kernel import GpuKernel

LANES = np.arange(WARP_SIZE)
MOST_STEPS = 200_000
"""Of one warp. A loop that never ends is stopped there."""


# 1. Arithmetic. The operands are 64 bits wide, and `Warp.write` rounds the result to the instruction's own type.

ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    "mov": lambda a: a,
    "cvt": lambda a: a,
    "select": np.where,
    "add": np.add,
    "next": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "quot": lambda a, b: (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "mad": lambda a, b, c: a * b + c,
    "fma": lambda a, b, c: a * b + c,  # A card rounds once and this rounds twice, so the last bit can differ.
    "fms": lambda a, b, c: a * b - c,
    "fnma": lambda a, b, c: c - a * b,
    "wrap": lambda index, length: np.where(index < 0, index + length, index),
    "in_range": lambda i, stop, step: np.where(step > 0, i < stop, i > stop),
    "shl": np.left_shift,
    "shr": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.fmin,
    "max": np.fmax,
    "neg": np.negative,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    **{name: getattr(np, name) for name in ("abs", "floor", "ceil", "trunc", "rint", "sqrt", "pow", "copysign")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "log", "log2", "log10", "sin", "cos", "tan", "tanh")},
}

ATOMICS: dict[str, Callable[..., Any]] = {
    **{name: ARITHMETIC[name] for name in ("add", "sub", "and", "or", "xor", "min", "max")},
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


# 2. Memory


def sectors(offsets: np.ndarray) -> int:
    """Coalescing. Global memory moves whole sectors of 32 bytes, so the lanes that want the same sector share it."""
    return len(np.unique(offsets // SECTOR_BYTES))


def wavefronts(offsets: np.ndarray, itemsize: int) -> int:
    """Bank conflicts. Each of shared memory's 32 banks gives one word at a time, so the busiest bank decides."""
    word_bytes = max(itemsize, BANK_BYTES)  # An element of 8 bytes takes two banks.
    words = np.unique(offsets // word_bytes)  # The lanes that want the same word share it.
    banks = words % (BANKS * BANK_BYTES // word_bytes)
    return int(np.bincount(banks).max())


@dataclass(frozen=True)
class Memory:
    """One array of the kernel, as bytes."""

    space: str
    """"global", "shared", "local" or "constant"."""
    data: np.ndarray
    """For local memory, a row for each lane. The other spaces have one row, which all the lanes share."""

    def elements(self, lanes: np.ndarray, offsets: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, Any]:
        """The bytes seen as elements of this type, and the index of each lane's element among them."""
        whole = self.data.shape[1] // dtype.itemsize * dtype.itemsize
        if np.any((offsets < 0) | (offsets >= whole) | (offsets % dtype.itemsize != 0)):
            raise KernelError("out-of-bounds", f"An address is not that of an element of its {self.space} array.")
        return self.data[:, :whole].view(dtype), (lanes if self.space == "local" else 0, offsets // dtype.itemsize)

    def transactions(self, offsets: np.ndarray, itemsize: int) -> int:
        if self.space == "global":
            return sectors(offsets)
        return wavefronts(offsets, itemsize) if self.space == "shared" else len(np.unique(offsets))


# 3. A warp


@dataclass
class Entry:
    """A row of the divergence stack."""

    mask: np.ndarray
    block: Any
    """The basic block that these lanes are in."""
    reconvergence: ir.Block | None
    """Where they are to stop, and wait for the others. None is the kernel's end."""
    position: int = 0
    """Which instruction of `block` comes next. Together, the two are the program counter."""


@dataclass(frozen=True)
class Step:
    """One instruction that a warp ran. A mask is a number here, whose bit i stands for lane i."""

    warp: int
    line: int
    operation: str
    stack: tuple[int, ...]
    """The mask of each entry, from the bottom. The lanes of the last one ran."""
    transactions: int = 0
    """Of a load or a store: sectors of global memory, or wavefronts of the other spaces."""

    @property
    def mask(self) -> int:
        return self.stack[-1]

    def __str__(self) -> str:
        lanes = "".join("#" if self.mask >> lane & 1 else "." for lane in range(WARP_SIZE))
        row = f"warp {self.warp}  line {self.line:>2}  {self.operation:<8}  {lanes}  stack {len(self.stack)}"
        return row + (f"  transactions {self.transactions}" if self.transactions else "")


def as_number(mask: np.ndarray) -> Any:
    return mask @ (1 << LANES)


class Warp:
    def __init__(self, number: int, program: MachineCode, given: dict[str, Any], memory: list[Memory]) -> None:
        """`given` has the launch's parameters and the threads' numbers, by name."""
        self.number, self.program, self.given, self.memory = number, program, given, memory
        self.parameters = {register: given[name] for name, register in program.function.parameters.items()}
        self.registers = {slot: np.zeros(WARP_SIZE, np.int64) for slot in program.allocation.slots.values()}
        self.stack = [Entry(given["is a thread"], program.function.blocks[0], None)]
        self.barrier: Any = None
        """The barrier at which it waits, if any."""
        self.steps: list[Step] = []

    @property
    def mask(self) -> np.ndarray:
        """The active lanes."""
        return self.stack[-1].mask

    def read(self, operand: Any) -> np.ndarray:
        """A value for each lane. A constant or a parameter is the same in all of them."""
        wide = np.float64 if operand.type.is_float else np.int64
        if operand in self.program.allocation.slots:
            return self.registers[self.program.allocation.slots[operand]].view(wide).copy()
        value = operand.value if isinstance(operand, ir.Constant) else self.parameters[operand]
        return np.full(WARP_SIZE, value).astype(wide)

    def write(self, register: Any, values: Any) -> None:
        """Only the active lanes change. That is all that a mask does."""
        wide = np.float64 if register.type.is_float else np.int64
        rounded = np.asarray(values).astype(register.type.dtype).astype(wide)
        np.copyto(self.registers[self.program.allocation.slots[register]].view(wide), rounded, where=self.mask)

    def step(self) -> None:
        """Run one instruction, for the lanes on top of the stack."""
        top = self.stack[-1]
        if top.position < len(top.block.instructions):
            top.position += 1
            self.execute(top.block.instructions[top.position - 1])
        elif isinstance(end := top.block.terminator, ir.Branch):
            self.record("bra", end)
            self.branch(self.read(end.condition) != 0, end)
        elif isinstance(end, ir.Jump):
            self.record("jump", end)
            top.block, top.position = end.target, 0
        else:  # These threads end, so they leave every entry.
            self.record("exit", end)
            for entry in self.stack:
                entry.mask = entry.mask & ~top.mask
        # An entry is popped when it has no lanes, or when they have come to the block where they are to stop.
        self.stack = [entry for entry in self.stack if entry.mask.any() and entry.block is not entry.reconvergence]

    def branch(self, condition: np.ndarray, branch: ir.Branch) -> None:
        top = self.stack[-1]
        targets = {False: branch.if_false, True: branch.if_true}
        ways = np.unique(condition[top.mask]).tolist()
        if len(ways) == 1:  # The active lanes agree.
            top.block, top.position = targets[ways[0]], 0
            return
        # The warp diverges. Its entry waits at the post-dominator, and each side is pushed above it.
        post_dominator = self.program.post_dominators[top.block] or top.reconvergence
        if options.current().reconvergence == "exit":
            post_dominator = None
        top.block, top.position = post_dominator, 0
        for way in ways:
            self.stack.append(Entry(top.mask & (condition == way), targets[way], post_dominator))

    def execute(self, instruction: Any) -> None:
        name, detail, transactions = instruction.operation, instruction.detail, 0
        operands = [self.read(each) for each in instruction.operands]
        if name in ARITHMETIC:
            self.write(instruction.result, self.compute(instruction, operands))
        elif name in ("ld", "st") or (name == "atom" and detail.atomic in ATOMICS):
            transactions = self.access(instruction, operands[0] + operands[1], operands[2:])
        elif name == "sreg":
            self.write(instruction.result, self.given[detail])
        elif name == "activemask":
            self.write(instruction.result, as_number(self.mask))
        elif name in ("shfl", "vote", "syncwarp"):
            self.exchange(instruction, *operands)
        elif name == "bar":
            self.require(np.ones(WARP_SIZE, bool), instruction)
            self.barrier = instruction
        elif name == "check":
            index, length = operands
            if np.any(self.mask & ((index >= length) | (index < -length * detail.wraps))):
                raise KernelError("out-of-bounds", f"An index is outside {detail.array}.", instruction.location)
        elif name in ("assert", "assert_set") and operands[0][self.mask].all():
            pass
        elif name not in ("enter", "range", "turns", "fence"):
            place = instruction.location
            raise LabkitError(f"The interpreter cannot go past the {name} at {place}. Launch the kernel as usual.")
        if self.program.pricing.is_real(instruction):  # The checks are labkit's own, and a card does not run them.
            self.record(name, instruction, transactions)

    def compute(self, instruction: Any, operands: list[np.ndarray]) -> np.ndarray:
        if code.kind_of(instruction).dtype == np.uint64:
            operands = [each.view(np.uint64) for each in operands]
        active = ARITHMETIC[instruction.operation](*(each[self.mask] for each in operands))
        results = np.zeros(WARP_SIZE, active.dtype)
        results[self.mask] = active
        return results

    def access(self, instruction: Any, addresses: np.ndarray, values: list[np.ndarray]) -> int:
        """A load, a store or an atomic. Each lane has its own address, whose high bits say which array it is in."""
        dtype, transactions = instruction.detail.element.dtype, 0
        arrays, loaded = (addresses >> code.BUFFER_SHIFT) - 1, np.zeros(WARP_SIZE, dtype)
        for array in np.unique(arrays[self.mask]):
            memory, lanes = self.memory[array], LANES[self.mask & (arrays == array)]
            offsets = addresses[lanes] - code.buffer_address(array)
            if instruction.operation == "atom":  # The lanes take turns, so that no update is lost.
                update = ATOMICS[instruction.detail.atomic]
                for lane, offset in zip(lanes, offsets, strict=True):
                    elements, index = memory.elements(lane, offset, dtype)
                    loaded[lane] = elements[index]
                    elements[index] = update(loaded[lane], *(each[lane].astype(dtype) for each in values))
                continue
            elements, index = memory.elements(lanes, offsets, dtype)
            if instruction.operation == "st":
                elements[index] = values[0][lanes].astype(dtype)
            loaded[lanes] = elements[index]
            transactions += memory.transactions(offsets, dtype.itemsize)
        if instruction.result:
            self.write(instruction.result, loaded)
        return transactions

    def exchange(self, instruction: Any, members: np.ndarray, values: Any = None, given: Any = None) -> None:
        """A shuffle, a vote or a syncwarp. Each lane names the lanes that must take part, and reads their registers."""
        named = (members[:, None] >> LANES & 1) == 1  # a row for each lane
        self.require(named[self.mask].any(axis=0), instruction)
        present = named & self.mask
        if instruction.operation == "shfl":
            given = given % WARP_SIZE
            source = {"index": given, "xor": LANES ^ given, "up": LANES - given, "down": LANES + given}
            lanes = source[instruction.detail]
            lanes = np.where((lanes >= 0) & (lanes < WARP_SIZE), lanes, LANES)
            self.write(instruction.result, np.where(present[LANES, lanes], values[lanes], 0))
        elif instruction.operation == "vote":
            ballot, everyone = as_number(present & (values != 0)), as_number(present)
            verdicts = {"ballot": ballot, "any": ballot != 0, "all": ballot == everyone}
            verdicts["eq"] = verdicts["all"] | ~verdicts["any"]
            self.write(instruction.result, verdicts[instruction.detail])

    def require(self, lanes: np.ndarray, instruction: ir.Instruction) -> None:
        """As on the first GPUs, lanes that work together must have reconverged. Those that have ended do not count."""
        if any((lanes & entry.mask & ~self.mask).any() for entry in self.stack):
            detail = "Some lanes that must take part are elsewhere, and the interpreter cannot wait for them."
            raise KernelError("barrier", detail, instruction.location)

    def record(self, operation: str, instruction: Any, transactions: int = 0) -> None:
        if len(self.steps) == MOST_STEPS:
            raise KernelError("step-limit", f"A warp has run {MOST_STEPS:,} instructions.", instruction.location)
        masks = tuple(int(as_number(entry.mask)) for entry in self.stack)
        self.steps.append(Step(self.number, instruction.location.line, operation, masks, transactions))


# 4. A block of threads


def run_block(warps: list[Warp]) -> Iterator[Step]:
    """Each warp runs until it ends or reaches a barrier. When none can go on, the barrier lets them all pass."""
    while warps:
        for warp in warps:
            first = len(warp.steps)
            while warp.stack and not warp.barrier:
                warp.step()
            yield from warp.steps[first:]
        warps = [warp for warp in warps if warp.barrier]
        if len({warp.barrier for warp in warps}) > 1:
            raise KernelError("barrier", "The warps wait at different barriers.", warps[0].barrier.location)
        if warps and warps[0].barrier.result:
            count_votes(warps, warps[0].barrier)
        for warp in warps:
            warp.barrier = None


def count_votes(warps: list[Warp], barrier: Any) -> None:
    """For syncthreads_count, syncthreads_and and syncthreads_or."""
    votes = np.concatenate([warp.read(barrier.operands[0])[warp.mask] != 0 for warp in warps])
    for warp in warps:
        warp.write(barrier.result, {"count": votes.sum(), "and": votes.all(), "or": votes.any()}[barrier.detail])


def interpret(kernel: GpuKernel, grid: Any, block: Any, *arguments: object, shared_bytes: int = 0) -> list[Step]:
    """Does what ``kernel[grid, block](*arguments)`` does to the arrays, and gives every step of every warp."""
    shape = Configuration.checked(grid, block, shared_bytes)
    program, placed = kernel.machine_code(*arguments)
    given: dict[str, Any] = {lowering.DYNAMIC_BYTES: shared_bytes, "laneid": LANES}
    given |= _by_axis("gridDim", shape.grid) | _by_axis("blockDim", shape.block)
    arrays: list[Memory] = []
    for name, value in zip(program.argument_names, placed.values, strict=True):
        if isinstance(value, Tensor):
            parts = (code.buffer_address(len(arrays)) + value.offset, value.size, *value.shape, *value.strides)
            given |= zip(lowering.part_names(name, value.ndim), parts, strict=True)
            arrays.append(Memory("global", value.allocation.data[None]))
            value.allocation.changed = not value.allocation.read_only
        else:
            given[name] = value.value

    def allocate(array: Any) -> Memory:
        if array.space == "constant":
            return Memory("constant", np.frombuffer(array.contents.tobytes(), np.uint8)[None])
        rows = WARP_SIZE if array.space == "local" else 1
        return Memory(array.space, np.zeros((rows, array.nbytes or shared_bytes), np.uint8))

    steps: list[Step] = []
    for number in range(shape.blocks):
        memory = [*arrays, *map(allocate, program.buffers[len(arrays) :])]  # Each block has its own shared arrays.
        warps: list[Warp] = []
        for first in range(0, shape.threads, WARP_SIZE):
            threads = first + LANES
            own = {"is a thread": threads < shape.threads}
            own |= _by_axis("threadIdx", np.unravel_index(threads % shape.threads, shape.block, order="F"))
            own |= _by_axis("blockIdx", np.unravel_index(number, shape.grid, order="F"))
            seen = [allocate(b) if b.space == "local" else m for b, m in zip(program.buffers, memory, strict=True)]
            warps.append(Warp(number * shape.warps + len(warps), program, given | own, seen))
        with np.errstate(all="ignore"):  # On a GPU, numbers overflow with no warning.
            steps += run_block(warps)
    placed.copy_back()
    return steps


def _by_axis(name: str, values: Any) -> dict[str, Any]:
    return {f"{name}.{axis}": value for axis, value in zip("xyz", values, strict=True)}
