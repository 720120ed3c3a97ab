"""The back end's entry point: the passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace

from labkit.compiler import ir, passes
from labkit.errors import CompileError
from labkit.simt.backend import (
    accumulators,
    addresses,
    costs,
    flow,
    idioms,
    layout,
    loops,
    lowering,
    predication,
    ranges,
    registers,
    scalars,
    schedule,
    unset,
    widening,
)
from labkit.simt.backend.simplify import simplify, straighten
from labkit.simt.device import MOST_REGISTERS_PER_THREAD
from labkit.simt.operations import Declaration

MOST_INSTRUCTIONS = 20_000
MOST_BLOCKS = 2_000
MOST_UNROLLED_LEVELS = 6
MOST_FLATTENED_LEVELS = 8


@dataclass(frozen=True, eq=False)
class MachineCode:
    function: ir.Function
    """Its parameters are the values that a launch passes, and its jumps have no arguments."""
    argument_names: list[str]
    buffers: list[Declaration]
    pricing: costs.Pricing
    allocation: registers.Allocation
    post_dominators: dict[ir.Block, ir.Block | None]
    predicated: set[ir.Block]
    guesses: dict[ir.Instruction, bool]
    """See `idioms.guesses`."""


@dataclass(frozen=True)
class Nvidia:
    """What a kernel is compiled with, to have the habits of NVIDIA's compiler that change its time the most."""

    restricted: tuple[str, ...] = ()
    """The parameters whose arrays no other parameter reaches."""
    registers: int = MOST_REGISTERS_PER_THREAD
    """A thread's. What does not fit in them spills."""


def generate(
    source: ir.Function, contiguous: Sequence[bool], *, optimise: bool, like: Nvidia | None = None
) -> MachineCode:
    """``contiguous`` says for each parameter whether its last axis is known to have no gaps."""
    like_nvidia = like is not None
    _check_size(source)
    function = _copied(source)
    unset.add_checks(function)
    function, buffers = lowering.lower(function, contiguous, like.restricted if like else ())
    _check_size(function)
    straighten(function)
    loops.mark_ranges(function, always=like_nvidia)
    lowering.contract(function)
    passes.remove_dead_code(function)
    if optimise and like:
        _optimise_like_nvidia(function, buffers, like.registers)
    elif optimise:
        _optimise(function, buffers)
    pricing = costs.Pricing(function, optimise, like_nvidia=like_nvidia and optimise)
    if optimise:
        schedule.schedule(function, pricing, like_nvidia=like_nvidia)
    guesses = idioms.guesses(function)
    costs.add_entry(function)
    allocation = registers.allocate(function, pricing)
    registers.insert_moves(function, pricing, allocation.slots)
    layout.bypass_empty_blocks(function)
    post_dominators = layout.post_dominators(function)
    predicated = layout.predicated_blocks(function, post_dominators, pricing) if optimise else set()
    return MachineCode(
        function, list(source.parameters), buffers, pricing, allocation, post_dominators, predicated, guesses
    )


def _optimise(function: ir.Function, buffers: list[Declaration]) -> None:
    _repeat(function, loops.unroll_fully, MOST_UNROLLED_LEVELS)
    if scalars.promote(function, buffers):
        simplify(function)
    ranges.exploit(function)
    loops.rotate(function)
    simplify(function)
    loops.hoist(function)
    loops.unroll_partly(function)
    simplify(function)
    costs.fuse(function)
    loops.sink_counters(function)
    widening.widen(function)


def _optimise_like_nvidia(function: ir.Function, buffers: list[Declaration], most_registers: int) -> None:
    costs.mark_divisions(function)
    _repeat(function, loops.unroll_eagerly, MOST_UNROLLED_LEVELS)
    if scalars.promote(function, buffers, most_registers):
        simplify(function)
    ranges.exploit(function, sees_counters=False)
    addresses.displace(function)
    _repeat(function, predication.flatten, MOST_FLATTENED_LEVELS)
    ranges.exploit(function, sees_counters=False)
    costs.narrow_doubles(function)
    loops.rotate(function)
    simplify(function)
    loops.hoist(function)
    accumulators.carry(function)
    if loops.unroll_partly(function, deeply=True):
        simplify(function)
    loops.unroll_partly(function, counts_turns=True)
    addresses.displace(function)
    simplify(function)
    costs.fuse(function)
    costs.fuse_scalings(function)
    loops.sink_counters(function)
    addresses.drop_idle_stores(function)
    addresses.find_alignments(function, buffers)
    widening.widen(function)


def _repeat(function: ir.Function, step: Callable[[ir.Function], bool], most: int) -> None:
    """Simplify, and again after each step that changes something."""
    simplify(function)
    for _ in range(most):
        if not step(function):
            return
        simplify(function)


def _check_size(function: ir.Function) -> None:
    size = sum(len(block.instructions) + len(block.parameters) for block in function.blocks)
    if size > MOST_INSTRUCTIONS or len(function.blocks) > MOST_BLOCKS:
        limits = f"{MOST_INSTRUCTIONS:,} instructions and {MOST_BLOCKS:,} basic blocks"
        raise CompileError(
            f"With its helpers inlined the kernel is too large: the limits are {limits}.", function.location
        )


def _copied(source: ir.Function) -> ir.Function:
    """The passes work in place, and the front end's result may be compiled again with other options."""
    twins = {
        block: ir.Block(
            block.label, list(block.parameters), list(map(copy, block.instructions)), copy(block.terminator)
        )
        for block in source.blocks
    }
    for twin in twins.values():
        flow.retarget(twin, twins)
    function = replace(source, blocks=list(twins.values()), variables=dict(source.variables))
    flow.put_in_order(function)
    return function
