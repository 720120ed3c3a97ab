"""The vector intrinsics that reduce: max, min, counts, sums and pools."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import VECTOR_BYTES
from labkit.mlu.engine import lanes, memory, streams
from labkit.mlu.engine.lanes import LEFT
from labkit.mlu.engine.state import WIDE_INDEX, Core, Machine, Operation, Problem
from labkit.mlu.engine.tables import (
    argument,
    charge,
    data_of,
    excused,
    fault,
    instruction_of,
    is_series_300,
    offset_of,
    operand,
    poison_of,
    scratch,
)
from labkit.mlu.intrinsics import Variant
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import copy_bytes, fill_bytes, native, pointer

EXTREME_MULTIPLE = 64
"""Elements, for half and float alike."""
_NOT_FOUND = 0xFFFFFFFF


@native
def read_written(machine: Machine, core: Core, position: int, count: int) -> bool:
    """Widen an operand that must hold no poison into the scratch part LEFT."""
    if not (memory.check_source(machine, core, position, count) and charge(machine, count / 3)):
        return False
    shadow = poison_of(machine, core, position)
    byte = memory.first_poisoned(shadow, count * operand(machine, core, position).size)
    if byte >= 0 and not excused(
        machine, core, Problem.POISON_REDUCTION.value, position, pointer(np.uint8, shadow)[byte], byte
    ):
        return False
    lanes.read_floats(machine, core, position, count, scratch(machine, LEFT))
    return True


@native
def non_zeros(machine: Machine, count: int) -> int:
    total = 0
    for i in range(count):
        total += pointer(np.float32, scratch(machine, LEFT))[i] != 0
    return total


@native
def extreme(machine: Machine, core: Core, largest: bool) -> bool:
    count, size = argument(machine, core, 2), int(operand(machine, core, 0).size)
    if count == 0:
        return fault(machine, Problem.SHAPE.value, 2, 0, 1 if is_series_300(machine) else EXTREME_MULTIPLE)
    if not (memory.is_length(machine, core, 2, EXTREME_MULTIPLE) and read_written(machine, core, 1, count)):
        return False
    index_bytes = 4 if is_series_300(machine) else size
    if not memory.check_target(machine, core, 1 + index_bytes // size):
        return False
    floats = pointer(np.float32, scratch(machine, LEFT))
    sign = np.float32(1 if largest else -1)
    best, best_value = 0, sign * floats[0]
    for i in range(1, count):
        # NaN never wins over a number.
        if sign * floats[i] > best_value or (best_value != best_value and floats[i] == floats[i]):
            best, best_value = i, sign * floats[i]
    target = data_of(machine, core, 0)
    copy_bytes(target, data_of(machine, core, 1) + best * size, size)
    numbers.write_bits(target + size, best, index_bytes)
    memory.mark_target(machine, core, size + index_bytes, 0)
    if index_bytes == 2 and best > 0xFFFF:
        fill_bytes(poison_of(machine, core, 0) + size, WIDE_INDEX, size)
    return memory.finish(machine, core, 1 + index_bytes // size, count)


@native
def count_non_zeros(machine: Machine, core: Core) -> bool:
    count, room = argument(machine, core, 2), 4 / operand(machine, core, 0).size
    if not memory.is_length(machine, core, 2, VECTOR_BYTES // operand(machine, core, 1).size):
        return False
    if not (read_written(machine, core, 1, count) and memory.check_target(machine, core, room)):
        return False
    numbers.write_bits(data_of(machine, core, 0), non_zeros(machine, count), 4)
    memory.mark_target(machine, core, 4, 0)
    return memory.finish(machine, core, max(int(room), 1), count)


@native
def to_scalar(machine: Machine, core: Core) -> bool:
    source, count, variant = (
        operand(machine, core, 0),
        argument(machine, core, 1),
        instruction_of(machine, core).variant,
    )
    if not (memory.is_length(machine, core, 1, VECTOR_BYTES // source.size) and read_written(machine, core, 0, count)):
        return False
    floats, total, result = pointer(np.float32, scratch(machine, LEFT)), 0.0, _NOT_FOUND
    for i in range(count):
        total += floats[i]
        if floats[i] != 0 and (variant == Variant.LAST or result == _NOT_FOUND):
            result = i
    if variant == Variant.COUNT:
        result = non_zeros(machine, count)
    elif variant == Variant.PLAIN:
        result = numbers.double_bits(numbers.rounded(total, source.kind))
    memory.run_vector_unit(machine, core, count * source.size, 1, argument(machine, core, 0))
    streams.hold(machine, core, argument(machine, core, 0), offset_of(machine, core, 0), count * source.size, False)
    memory.give_result(machine, core, result)
    return True


@native
def reduce_sum(machine: Machine, core: Core) -> bool:
    """The other elements of each 128 bytes become zero, but the 300 series leaves them as they are."""
    target, count = operand(machine, core, 0), argument(machine, core, 2)
    group = VECTOR_BYTES // target.size
    if not (memory.is_multiple(machine, core, 2, group) and memory.check_source(machine, core, 1, count)):
        return False
    if not (memory.check_target(machine, core, count) and charge(machine, 6.0 * count)):
        return False
    for start in range(0, count, group):
        total, poison = 0, 0
        for i in range(start, min(start + group, count)):
            total = lanes.combine(Operation.ADD.value, target.kind, total, lanes.element(machine, core, 1, i))
            poison = max(poison, lanes.mark(machine, core, 1, i))
            if is_series_300(machine):
                lanes.put(machine, core, i, lanes.element(machine, core, 0, i), lanes.mark(machine, core, 0, i))
            else:
                lanes.put(machine, core, i, 0, 0)
        lanes.put(machine, core, start, total, poison)
    lanes.commit(machine, core, count)
    return memory.finish(machine, core, count, count)


@native
def _pool_window(machine: Machine, core: Core, output: int, corner: int) -> None:
    instruction, kind = instruction_of(machine, core), operand(machine, core, 0).kind
    channels, width, kh, kw = (
        argument(machine, core, 2),
        argument(machine, core, 4),
        argument(machine, core, 5),
        argument(machine, core, 6),
    )
    value, poison = lanes.element(machine, core, 1, corner), lanes.mark(machine, core, 1, corner)
    for step in range(1, kh * kw):
        index = corner + (step // kw * width + step % kw) * channels
        value = lanes.combine(instruction.operation, kind, value, lanes.element(machine, core, 1, index))
        poison = max(poison, lanes.mark(machine, core, 1, index))
    if instruction.variant == Variant.AVERAGE and numbers.is_float(kind):
        value = numbers.double_bits(numbers.double_from(value) / (kh * kw))
    elif instruction.variant == Variant.AVERAGE:
        value = numbers.truncated_quotient(value, kh * kw)
    lanes.put(machine, core, output, value, poison)


@native
def pool(machine: Machine, core: Core) -> bool:
    size, given = operand(machine, core, 0).size, instruction_of(machine, core).count
    if not (memory.are_positive(machine, core, 2, given) and memory.is_length(machine, core, 2, VECTOR_BYTES // size)):
        return False
    channels, height, width = argument(machine, core, 2), argument(machine, core, 3), argument(machine, core, 4)
    kh, kw = argument(machine, core, 5), argument(machine, core, 6)
    stride_x, stride_y = (argument(machine, core, 7), argument(machine, core, 8)) if given > 7 else (kw, kh)
    if not (memory.at_least(machine, core, 3, kh) and memory.at_least(machine, core, 4, kw)):
        return False
    count = memory.capped(float(height) * width * channels)
    if not memory.check_source(machine, core, 1, count):
        return False
    rows, columns = (height - kh) // stride_y + 1, (width - kw) // stride_x + 1
    outputs = rows * columns * channels
    if not (memory.check_target(machine, core, outputs) and charge(machine, 4.0 * outputs * kh * kw)):
        return False
    for output in range(outputs):
        pixel, channel = divmod(output, channels)
        corner = pixel // columns * stride_y * width + pixel % columns * stride_x
        _pool_window(machine, core, output, corner * channels + channel)
    lanes.commit(machine, core, outputs)
    memory.run_vector_unit(machine, core, outputs * kh * kw * size, 1, argument(machine, core, 1))
    memory.occupy(machine, core, 0, outputs)
    memory.occupy(machine, core, 1, count)
    return True
