"""Where a launch's buffers lie, and what the race detector must remember of each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.errors import KernelError
from labkit.runtime.launch import Buffer
from labkit.runtime.memory import Allocation, Tensor, padded
from labkit.runtime.native.structs import address_of
from labkit.simt import device
from labkit.simt.backend import code
from labkit.simt.encoding import Program
from labkit.simt.engine import state
from labkit.simt.engine.codes import Space
from labkit.simt.workspace import Workspace

_LIMITS = {
    "shared": (device.MOST_SHARED_BYTES_PER_BLOCK, "a block", "Use smaller tiles."),
    "local": (device.MOST_LOCAL_BYTES_PER_THREAD, "a thread", "Use a global array, or work in pieces."),
    "constant": (device.MOST_CONSTANT_BYTES, "a kernel", "Pass the array as an argument."),
}


class Placement:
    def __init__(self, program: Program, tensors: Sequence[Tensor], dynamic_bytes: int, workspace: Workspace) -> None:
        declarations = program.machine_code.buffers
        self.table = state.Buffer.table(len(declarations))
        self.buffers: list[Buffer] = []
        self.used = dict.fromkeys(_LIMITS, 0)
        """Bytes of each space that the kernel declares."""
        self.shared_shadow_bytes = 0
        self.tensors = tensors
        self._kept: list[np.ndarray] = []
        self._accesses: list[list[Any]] = [[] for _ in declarations]
        for step in program.steps:
            if step.operation in code.MEMORY:
                for number in step.detail.buffers:  # type: ignore[attr-defined]
                    self._accesses[number].append(step)
        self._place_arguments(tensors, workspace)
        for declaration, tensor in zip(declarations, tensors, strict=False):
            self.buffers.append(Buffer(declaration.name, "global", tensor.dtype, tensor.nbytes, None))
        for number, declaration in list(enumerate(declarations))[len(tensors) :]:
            nbytes = dynamic_bytes if declaration.shape is None else declaration.nbytes
            self._place_declared(number, declaration, nbytes)
            self.buffers.append(
                Buffer(declaration.name, declaration.space, declaration.element.dtype, nbytes, declaration.location)
            )

    def _place_arguments(self, tensors: Sequence[Tensor], workspace: Workspace) -> None:
        """Arguments that share an allocation share its shadow too."""
        numbers: dict[Allocation, list[int]] = {}
        for number, tensor in enumerate(tensors):
            numbers.setdefault(tensor.allocation, []).append(number)
        place = 0
        for allocation, sharing in numbers.items():
            accesses = [step for number in sharing for step in self._accesses[number]]
            planes, shift = _shadow_shape(accesses)
            plane_bytes = _plane_bytes(allocation.data.size, shift)
            try:
                shadow = address_of(workspace.take(planes * plane_bytes, zeroed=True))
            except MemoryError:
                raise KernelError(
                    "capacity", "This computer has no room to check so large an array for races."
                ) from None
            for row in (self.table[number] for number in sharing):
                row["space"], row["data"], row["nbytes"] = (
                    Space.GLOBAL,
                    address_of(allocation.data),
                    allocation.data.size,
                )
                row["unwritten"] = 0 if allocation.unwritten is None else address_of(allocation.unwritten)
                row["place"], row["read_only"] = place, allocation.read_only
                row["shadow"], row["planes"], row["granule_shift"] = shadow, planes, shift
                row["plane_bytes"], row["has_atomics"] = plane_bytes, _has_atomics(accesses)
            place += padded(allocation.data.size, device.ALLOCATION_ALIGNMENT)

    def _place_declared(self, number: int, declaration: Any, nbytes: int) -> None:
        row, space, accesses = self.table[number], declaration.space, self._accesses[number]
        if space == "local" and not accesses:  # It is kept in registers.
            nbytes = 0
        start = padded(self.used[space], 8)
        self.used[space] = start + nbytes
        most, owner, advice = _LIMITS[space]
        if self.used[space] > most:
            detail = f"With {declaration.name}, {space} memory comes to {self.used[space]:,} bytes"
            raise KernelError("capacity", f"{detail}, but {owner} has {most:,}.\n{advice}", declaration.location)
        row["space"], row["data"], row["place"], row["nbytes"] = Space[space.upper()], start, start, nbytes
        if space == "constant":
            self._kept.append(np.ascontiguousarray(declaration.contents))
            row["data"], row["read_only"] = address_of(self._kept[-1]), True
        elif space == "shared":
            shift = _shadow_shape(accesses)[1]
            row["shadow"], row["planes"], row["granule_shift"] = self.shared_shadow_bytes, 3, shift
            row["plane_bytes"], row["has_atomics"] = _plane_bytes(nbytes, shift), _has_atomics(accesses)
            self.shared_shadow_bytes += 3 * _plane_bytes(nbytes, shift)

    def note_changes(self) -> None:
        for tensor, row in zip(self.tensors, self.table, strict=False):
            tensor.allocation.changed |= bool(row["changed"])


def _has_atomics(accesses: Sequence[Any]) -> bool:
    return any(step.operation == "atom" for step in accesses)


def _plane_bytes(nbytes: int, shift: int) -> int:
    return padded(8 * ((nbytes >> shift) + 1), 64)


def _shadow_shape(accesses: Sequence[Any]) -> tuple[int, int]:
    """The number of planes, and the logarithm of a granule's bytes."""
    kinds = {step.operation for step in accesses}
    planes = 0 if kinds <= {"ld"} else 1 if kinds == {"st"} else 3
    return planes, min((step.detail.element.size for step in accesses), default=8).bit_length() - 1
