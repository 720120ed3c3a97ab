"""A program's kernels: finding the one that a launch means, reading its arguments, and running it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from labkit.compiler import ir
from labkit.compiler.c.functions import CDefinition, Translation, spread
from labkit.compiler.c.tree import CType, Function, Prototype
from labkit.compiler.types import Scalar
from labkit.errors import CompileError, KernelError, Location
from labkit.programs.memory import Block, Memory
from labkit.programs.process import HostProcess, Unreachable
from labkit.programs.toolkit import CallError, Toolkit
from labkit.runtime import devices
from labkit.runtime.arguments import Argument
from labkit.runtime.launch import Launch
from labkit.runtime.launchable import Launchable
from labkit.runtime.memory import Allocation, Tensor

_REPEATS_KEPT = 64


@dataclass(frozen=True)
class Stub:
    """What the host's function for a kernel says of itself."""

    file: int
    line: int
    name: str
    signature: str
    """The host compiler's ``__PRETTY_FUNCTION__``."""
    template_count: int

    @cached_property
    def instance(self) -> str:
        """The template's arguments, as ``"<float, 4>"``.

        g++ ends a signature with ``[with T = float; int N = 4]``, and clang with ``[T = float, N = 4]``.
        """
        if not self.template_count:
            return ""
        listed = re.search(r" \[(?:with )?((?!abi:).*)\]$", self.signature)
        assert listed, self.signature
        bindings = re.split(r"; " if " [with " in self.signature else r", (?=\w+ = )", listed[1])
        given = [each.partition(" = ")[2] for each in bindings[: self.template_count]]
        without_packs = (re.sub(r"^\{(?!anonymous)(.*)\}$|^<(?!lambda)(.*)>$", r"\1\2", each) for each in given)
        arguments = re.sub(r"(\{anonymous\}|\(anonymous namespace\))::", "", ", ".join(filter(None, without_packs)))
        return f"<{arguments}>"


@dataclass
class _Repeat:
    """A launch that has been seen before. The simulator is deterministic, so a timing loop need not run it again."""

    digest: bytes = b""
    """Of memory that the launch leaves as it finds it."""
    launch: Launch | None = None


@dataclass
class Kernels:
    toolkit: Toolkit
    files: Mapping[int, Translation]
    host: HostProcess
    memory: Memory
    warn: Callable[[str, Location | None], None]
    managed_variables: list[Block] = field(default_factory=list)
    _found: dict[Stub, tuple[Launchable, Function]] = field(default_factory=dict)
    _repeats: dict[object, _Repeat] = field(default_factory=dict)

    def find(self, stub: Stub, location: Location | None) -> tuple[Launchable, Function]:
        if stub not in self._found:
            if "lambda" in stub.instance:
                detail = "A lambda cannot be passed from host code to a kernel. Pass a struct with an operator()."
                raise CompileError(detail, location)
            translation = self.files[stub.file]
            prototype = _prototype(translation, stub, location)
            if prototype.error:
                raise prototype.error
            kernel = self.toolkit.kernel(translation, prototype, stub.instance, True)
            assert isinstance(kernel.definition, CDefinition)
            self._found[stub] = kernel, kernel.definition.function()[1]
        return self._found[stub]

    def launch(
        self,
        stub: Stub,
        brackets: Sequence[int],
        given: Sequence[bytes],
        location: Location,
        show: Callable[[str], object],
    ) -> Launch:
        """``given`` holds the bytes of each argument."""
        kernel, function = self.find(stub, location)
        used: dict[Block, Allocation] = {}
        for block in self.managed_variables:
            self._use(block, used)
        parts = (
            (kind, contents[offset : offset + kind.size])
            for parameter, contents in zip(function.parameters, given, strict=True)
            for _, kind, offset in spread("", parameter.type.decayed)
        )
        named = zip(kernel.parameters, parts, strict=True)
        arguments = [self._argument(name, *part, used, location) for name, part in named]
        key = stub, *brackets, *given
        repeat = self._repeats.get(key)
        reached = [*used.values(), *(each.allocation for each in self.files[stub.file].variables.values())]
        digest = _digest(reached) if repeat else b""
        if repeat and repeat.launch and repeat.digest == digest:
            show(repeat.launch.printed)
            return repeat.launch
        limit = devices.step_limit()
        launch = kernel.launch_from_host(brackets, arguments, location, step_limit=limit, detailed=True, show=show)
        for block, allocation in used.items():
            if block.kind != "device" and allocation.changed:
                self.host.write(block.address, allocation.data)
        if len(self._repeats) == _REPEATS_KEPT:
            del self._repeats[next(iter(self._repeats))]
        self._repeats[key] = _Repeat(digest, launch) if repeat and _digest(reached) == digest else _Repeat()
        return launch

    def read_arguments(self, function: Function, table: int, sizes: Sequence[int] | None) -> list[bytes]:
        """``table`` is the address of the arguments' addresses, and ``sizes`` what the program says of them."""
        wanted = [each.type.decayed.size for each in function.parameters]
        if sizes is not None and list(sizes) != wanted:
            declared = ", ".join(f"{each.type} {each.detail.name}" for each in function.parameters)
            detail = f"{function.name}({declared}) takes parameters of {wanted} bytes, but it is given {list(sizes)}."
            if len(sizes) != len(wanted) or any(map(int.__lt__, sizes, wanted)):
                raise CallError("value", detail)
            self.warn(f"{detail} The first bytes of each are used.", None)
        try:
            addresses = self.host.read_words(table, len(wanted))
            return [bytes(self.host.read(*each)) for each in zip(addresses, wanted, strict=True)]
        except Unreachable:
            detail = f"The list of arguments must hold the address of each of the {len(wanted)} of {function.name}."
            raise CallError("pointer", detail) from None

    def _argument(
        self, name: str, kind: CType, contents: bytes, used: dict[Block, Allocation], location: Location
    ) -> Argument:
        if kind.kind == "number":
            return ir.Constant(kind.scalar, np.frombuffer(contents, kind.scalar.dtype)[0].item())
        if kind.kind == "pointer":
            return self._pointer(name, kind.item.element, int(np.frombuffer(contents, np.uint64)[0]), used, location)
        return Tensor.holding(np.frombuffer(contents, np.uint8), read_only=True)

    def _pointer(
        self, name: str, element: Scalar, address: int, used: dict[Block, Allocation], location: Location
    ) -> Argument:
        if not address:
            return ir.Constant(Scalar.INT64, 0)
        dtype = element.dtype if element in self.toolkit.element_types else np.dtype(np.uint8)
        block = self.memory.find(address)
        if block is None or block.is_freed or not 0 <= address - block.address <= block.nbytes:
            detail = f"The kernel's {name} is {self.memory.describe(address)}. The kernel can reach nothing through it."
            self.warn(detail + " Copy the data to the device, and pass that pointer." * (block is None), location)
            return Tensor.empty(0, dtype)
        self._use(block, used)
        offset = address - block.address
        return Tensor(used[block], offset, ((block.nbytes - offset) // dtype.itemsize,), dtype)

    def _use(self, block: Block, used: dict[Block, Allocation]) -> None:
        if block not in used:
            used[block] = block.allocation or Allocation(block.nbytes, written=True)
            if block.kind != "device":
                used[block].changed = False
                self.host.read_into(block.address, used[block].data)


def _prototype(translation: Translation, stub: Stub, location: Location | None) -> Prototype:
    """Of several kernels with one name, the last that starts before the stub's body."""
    name = stub.name.partition("<")[0]
    named = [each for each in translation.unit().prototypes if each.name == name and "entry" in each.marks]
    if not named:
        raise KernelError("launch", f"{name} is not defined when its file is compiled for the device.", location)
    return max(named, key=lambda each: (each.location.line <= stub.line, each.location.line))


def _digest(allocations: Sequence[Allocation]) -> bytes:
    digest = hashlib.sha1(usedforsecurity=False)
    for allocation in allocations:
        digest.update(allocation.data.data)
        digest.update(b"" if allocation.unwritten is None else np.packbits(allocation.unwritten).data)
    return digest.digest()
