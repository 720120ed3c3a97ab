"""A file's ``__device__`` and ``__constant__`` variables. They keep their values from one launch to the next."""

from __future__ import annotations

import numpy as np

from labkit.compiler.builder import Budget, Builder
from labkit.compiler.c.functions import Translation
from labkit.compiler.c.places import DataFlowFacts, Storage
from labkit.compiler.c.statements import Statements, globals_of
from labkit.compiler.c.target import CONSTANT
from labkit.compiler.c.tree import CType, Function, Node, Unit
from labkit.compiler.types import Scalar
from labkit.errors import CompileError, KernelError
from labkit.languages.cuda_c.target import CudaTarget, space_of_variable
from labkit.runtime.memory import Tensor
from labkit.simt import device, runtime
from labkit.simt.operations import GpuDialect


def used_by(unit: Unit, function: Function) -> list[Node]:
    declarations = (unit.globals[number] for number in globals_of(unit, function))
    found = [each for each in declarations if space_of_variable(each) in ("global", CONSTANT)]
    for position, each in enumerate(found):
        if key_of(each) in map(key_of, found[:position]):
            raise CompileError(f"Two variables on the device are named {key_of(each)}. Rename one.", each.location)
    return found


def key_of(declaration: Node) -> str:
    """A function's static variable has no qualifier, and its name need not be its own."""
    name = str(declaration.detail.name)
    return name if declaration.detail.marks else f"{name} of {declaration.location}"


def memory_of(translation: Translation, unit: Unit, declaration: Node) -> Tensor:
    """It is made, with its first value, when it is first needed."""
    kind, name, key = declaration.type, declaration.detail.name, key_of(declaration)
    is_constant = space_of_variable(declaration) == CONSTANT
    if kind.problem or kind.holds("pointer") or kind.holds("other"):
        detail = f"{name} is {kind}, but a variable on the device can hold only numbers. Pass a pointer as an argument."
        raise CompileError(detail, declaration.location)
    if translation.is_answer and not is_constant and not (declaration.detail.constant and declaration.children):
        detail = f"An answer cannot keep {name} from one launch to the next. Pass an array from the launcher."
        raise CompileError(detail, declaration.location)
    most = device.MOST_CONSTANT_BYTES if is_constant else device.current().dram_bytes
    if kind.size > most:
        raise KernelError(
            "capacity", f"{name} takes {kind.size:,} bytes, but there are {most:,}.", declaration.location
        )
    if key not in translation.variables:
        translation.variables[key] = runtime.place(_first_value(unit, declaration), name)
    memory = translation.variables[key]
    shape, element = _layout(kind)
    return runtime.DeviceNDArray(memory.allocation, 0, shape, element.dtype)


def _layout(kind: CType) -> tuple[tuple[int, ...], Scalar]:
    element, item = kind.only_scalar or Scalar.UINT8, kind
    shape: list[int] = []
    while item.kind == "array":
        shape, item = [*shape, item.count], item.item
    inner = item.size // element.size
    return (*shape, *[inner] * (inner > 1 or not shape)), element


def _first_value(unit: Unit, declaration: Node) -> np.ndarray:
    if not declaration.children or declaration.children[0].kind == "unset":
        return np.zeros(declaration.type.size, np.uint8)
    builder = Builder(GpuDialect(), declaration.location, Budget())
    nothing = Function("", declaration.type, (), None, "", None, ())
    return Statements(Storage(builder, CudaTarget(builder), DataFlowFacts()), unit, nothing).image(declaration)
