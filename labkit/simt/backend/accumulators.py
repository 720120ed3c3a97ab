"""Keeping in a register an element that a loop updates in every turn, as NVIDIA's compiler does."""

from __future__ import annotations

from typing import Any

from labkit.compiler import ir
from labkit.simt.backend import code, flow


def carry(function: ir.Function) -> None:
    """In ``out[i] += a[k]``, the load moves before the loop. The store moves after it if ``a`` cannot be ``out``."""
    for loop in flow.loops(function):
        work: list[Any] = loop.instructions()
        is_one_block = len(loop.blocks) == 2 and not loop.latch.instructions
        if is_one_block and not any(each.operation in code.SYNCHRONISING for each in work):
            for store in [each for each in work if each.operation == "st" and each.operands[0] not in loop.defined()]:
                _carry(loop, store)


def _carry(loop: flow.Loop, store: Any) -> None:
    body: list[Any] = loop.header.instructions
    near = [each for each in body if each.operation in code.MEMORY and each.detail.may_overlap(store.detail)]
    others = [each for each in near if each is not store and not code.are_apart(each, store)]
    is_spill = store.detail.space == "local" and isinstance(store.operands[0], ir.Constant)
    if is_spill or not store.detail.is_plain or any(each.operation != "ld" for each in others):
        return
    for load in [each for each in others if (each.operands, each.detail) == (store.operands[:2], store.detail)][:1]:
        if body.index(load) > body.index(store) or store.operands[2].type is not load.result.type:
            return
        body.remove(load)
        others.remove(load)
        loop.header.parameters.append(load.result)
        load.result = code.register(load.result.type)
        loop.entry.instructions.append(load)
        for block, value in ((loop.entry, load.result), (loop.latch, store.operands[2])):
            block.terminator.operands += (value,)  # type: ignore[union-attr,misc]
    if not others:
        body.remove(store)
        next(block for block in loop.header.successors if block is not loop.latch).instructions.insert(0, store)
