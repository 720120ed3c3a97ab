"""What one instruction costs, in cycles.

The engine compiles these same functions to native code, and the pricing of stock operators calls them
from Python, so both follow one model. They must therefore stay plain arithmetic and not call each other.

A copy keeps its stream busy for the cycles given here and completes one latency later
(``gdram_latency_cycles`` or ``move_latency_cycles``). Asynchronous copies in a row overlap their latencies.
While the cores together ask GDRAM for more than ``gdram_rate * gdram_efficiency``, all their copies slow down in
proportion. Memory cores take turns instead: one starts its copy only while the others leave some of the bus free.
"""

from __future__ import annotations

from labkit.mlu.device import GDRAM_UNIT, VECTOR_BYTES, MluDevice


def gdram_traffic(piece_bytes: int, pieces: int, write: bool) -> int:
    """Bytes that cross the GDRAM bus for pieces that start on a unit's boundary."""
    units = (piece_bytes + GDRAM_UNIT - 1) // GDRAM_UNIT
    read_back = 2 if write and piece_bytes < GDRAM_UNIT else 1
    return pieces * units * GDRAM_UNIT * read_back


def gdram_copy_cycles(
    device: MluDevice, piece_bytes: int, pieces: int, write: bool, memory_core: bool = False
) -> float:
    """The IO stream's time for separate pieces of GDRAM, with the bus to itself. Contiguous data is one piece."""
    if piece_bytes < GDRAM_UNIT:
        return pieces * (device.gdram_access_cycles + (device.read_modify_write_cycles if write else 0.0))
    rate = device.memory_core_gdram_rate if memory_core else device.core_gdram_rate
    return pieces * (device.gdram_piece_cycles + piece_bytes / rate)


def move_cycles(device: MluDevice, piece_bytes: int, pieces: int, memory_core: bool = False) -> float:
    """The time to read or write separate pieces of on-chip memory. SRAM keeps up with its memory core."""
    rate = max(device.move_rate, device.memory_core_gdram_rate) if memory_core else device.move_rate
    return pieces * (device.move_piece_cycles + piece_bytes / rate)


def vector_cycles(device: MluDevice, nbytes: int, passes: int) -> float:
    """The compute stream's time for ``passes`` trips through the vector unit over ``nbytes`` of each operand."""
    padded = (nbytes + VECTOR_BYTES - 1) // VECTOR_BYTES * VECTOR_BYTES
    return passes * (device.compute_startup_cycles + padded / device.vector_rate)


def matrix_cycles(device: MluDevice, multiply_adds: int, operand_bytes: int, floats: bool = False) -> float:
    """The compute stream's time for a product of int8 or int16 operands, or else of half or float ones."""
    if floats:
        rate = device.half_mac_rate if operand_bytes == 2 else device.float_mac_rate
    else:
        rate = device.int8_mac_rate if operand_bytes == 1 else device.int16_mac_rate
    return device.compute_startup_cycles + multiply_adds / rate


def host_copy_seconds(device: MluDevice, nbytes: int) -> float:
    """One copy between the host and the card."""
    return device.host_link_latency + nbytes / device.host_link_rate
