"""The roofline: how fast a launch computed, against what memory and the arithmetic units allow."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from labkit.runtime.launch import Launch
from labkit.simt.record import GpuLaunch
from labkit.views.frame import style
from labkit.views.frame.picture import Picture, blank
from labkit.views.frame.shapes import Drawing, Point
from labkit.views.page import percent
from labkit.views.records import total

QUESTION = "Is it limited by memory, or by arithmetic?"
_LEFT, _RIGHT, _TOP, _BOTTOM = 96, 940, 14, 340


@dataclass(frozen=True)
class Effort:
    """A launch's main kind of arithmetic, and the device's limits for it."""

    operations: float
    kind: str
    peak: float
    """Operations a cycle."""
    nbytes: float
    bandwidth: float
    """Bytes a cycle."""
    cycles: float

    @property
    def intensity(self) -> float:
        return self.operations / self.nbytes

    @property
    def rate(self) -> float:
        return self.operations / self.cycles

    @property
    def roof(self) -> float:
        return min(self.peak, self.intensity * self.bandwidth)

    @property
    def bound(self) -> str:
        return "memory" if self.roof < self.peak else "arithmetic"


def effort(launch: Launch) -> Effort:
    device: Any = launch.device
    counters = launch.counters
    if isinstance(launch, GpuLaunch):
        kind, operations = "floating point", counters.get("flops", 0)
        if not operations:
            kind, operations = "all instructions", counters["thread_instructions"]
        peak = device.peak_flops if counters.get("flops") else device.peak_flops / 2  # A fused multiply-add is two.
        traffic = total(counters, "dram_read_bytes", "dram_write_bytes")
        return Effort(operations, kind, peak, traffic, device.dram_rate, launch.cycles)
    floats = (each.dtype.itemsize for each in launch.buffers if each.space == "NRAM" and each.dtype.kind == "f")
    element = min(floats, default=4)
    kinds = {  # operations, and how many one core does in a cycle
        "int8 multiply-adds": (counters["int8_multiply_adds"], device.int8_mac_rate),
        "int16 multiply-adds": (counters["int16_multiply_adds"], device.int16_mac_rate),
        "half multiply-adds": (counters["half_multiply_adds"], device.half_mac_rate),
        "float multiply-adds": (counters["float_multiply_adds"], device.float_mac_rate),
        "vector elements": (counters["vector_bytes"] / element, device.vector_rate / element),
    }
    if not any(operations for operations, _ in kinds.values()):
        kinds = {"scalar instructions": (counters["scalar_instructions"], 1 / device.integer_cycles)}
    kind = max(kinds, key=lambda name: kinds[name][0] / kinds[name][1])
    traffic = total(counters, "gdram_read_bytes", "gdram_write_bytes")
    return Effort(kinds[kind][0], kind, kinds[kind][1] * device.cores, traffic, device.gdram_rate, launch.cycles)


def roofline(launches: Mapping[str, Launch]) -> Picture:
    efforts = {name: each for name, launch in launches.items() if (each := effort(launch)).operations and each.nbytes}
    if not efforts:
        return blank("Roofline", QUESTION, "A roofline needs both arithmetic and traffic to the card's main memory.")
    across = _decades([value for each in efforts.values() for value in (each.intensity, each.peak / each.bandwidth)])
    up = _decades([value for each in efforts.values() for value in (each.rate, each.peak)])

    def place(intensity: float, rate: float) -> Point:
        x, y = ((math.log10(value) - axis[0]) / (len(axis) - 1) for value, axis in ((intensity, across), (rate, up)))
        return _LEFT + x * (_RIGHT - _LEFT), _BOTTOM - y * (_BOTTOM - _TOP)

    drawing = Drawing()
    for power in up[:: 1 + len(up) // 10]:
        _, y = place(1, 10.0**power)
        drawing.line([(_LEFT, y), (_RIGHT, y)], opacity=0.4)
        drawing.text(_LEFT - 8, y, _power(power), 14, "soft", "end")
    drawing.text(14, (_TOP + _BOTTOM) / 2, "operations each cycle (log scale)", 15, "soft", "middle", turned=True)
    ticks = {number / (len(across) - 1): _power(power) for number, power in enumerate(across)}
    height = drawing.axis(_LEFT, _RIGHT - _LEFT, _BOTTOM, ticks, "operations for each byte of main memory (log scale)")

    for kind, peak, bandwidth in dict.fromkeys((each.kind, each.peak, each.bandwidth) for each in efforts.values()):
        low = max(10.0 ** across[0], 10.0 ** up[0] / bandwidth)
        foot, ridge = place(low, low * bandwidth), place(peak / bandwidth, peak)
        drawing.line([foot, ridge], "sky", 4)
        drawing.line([ridge, (_RIGHT, ridge[1])], "green", 4)
        drawing.text(_RIGHT, ridge[1] - 14, f"{kind}: {peak:,.0f} a cycle", 15, anchor="end")
    lines, labels = [], []
    for number, (name, each) in enumerate(efforts.items()):
        (x, y), (_, roof) = place(each.intensity, each.rate), place(each.intensity, each.roof)
        lines.append(
            f"{name}: {each.intensity:.3g} {each.kind} a byte; "
            f"{percent(each.rate / each.roof)} of the {each.bound} roof"
        )
        drawing.line([(x, y), (x, roof)], "soft", 1.5, dashed=True)
        drawing.dot(x, y, 8, "orange", tip=lines[-1], launch=number)
        labels.append((y, x, f"{name}: {percent(each.rate / each.roof)} of the roof"))
    _label(drawing, labels)
    rates = " or ".join(dict.fromkeys(f"{each.bandwidth:,.4g}" for each in efforts.values()))
    height = drawing.legend(height, {f"memory roof: {rates} bytes a cycle": "sky", "arithmetic roof": "green"}, _LEFT)

    summary = "Each dot is a launch. Higher is faster, and no dot can rise above its roof."
    if len(efforts) == 1:
        (each,) = efforts.values()
        summary = (
            f"At {each.intensity:.3g} operations a byte, the limit above this launch is {each.bound}. "
            f"It reaches {percent(each.rate / each.roof)} of that."
        )
    note = "Under the slope, move right by reusing data. Far below the roof, something else holds the launch back."
    return Picture("Roofline", QUESTION, summary, height, [drawing], lines=lines, note=note)


def _label(drawing: Drawing, labels: list[tuple[float, float, str]]) -> None:
    """Beside each dot, moved down where they would collide."""
    below = -math.inf
    for y, x, text in sorted(labels):
        below = max(y + 8, below + 20)
        text = style.fitted(text, 400, 16, bold=True)
        width = style.measure(text, 16, bold=True) + 6
        box = x + 12 if x + 12 + width < _RIGHT else x - 12 - width, below - 10, width, 20
        drawing.box(*box, "paper", opacity=0.85)
        drawing.label(box, text, 16, "ink", bold=True)


def _decades(values: list[float]) -> range:
    return range(math.floor(math.log10(min(values) / 2)), math.ceil(math.log10(max(values) * 2)) + 1)


def _power(power: int) -> str:
    return f"{10.0**power:,.{max(-power, 0)}f}" if -5 < power < 7 else f"1e{power}"
