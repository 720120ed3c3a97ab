"""Says, from a launch's profile, which line of an MLU kernel to look at to make it faster."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from labkit.mlu.device import MluDevice
from labkit.runtime.launch import Launch, LineProfile

SMALL_COPY_BYTES = 32 * 1024
"""Below this, starting GDRAM copies takes a noticeable part of their time."""


def speed_advice(launches: Sequence[Launch], roofline_share: float) -> str:
    """The largest thing that holds the longest launch back."""
    if not launches:
        return ""
    launch = max(launches, key=lambda launch: launch.cycles)
    findings = (scalar_work(launch), _idle_cores(launch), _small_copies(launch), _wasted_work(launch, roofline_share))
    return next(filter(None, findings), "") or _lack_of_overlap(launch)


def scalar_work(launch: Launch) -> str:
    for counter, what in (
        ("gdram_scalar_accesses", "reaching GDRAM one element at a time"),
        ("onchip_scalar_accesses", "going through on-chip memory one element at a time"),
    ):
        lines = [line for line in launch.lines if line.counters.get(counter)]
        if _share(launch, lines) > 0.4:
            return f"{_share(launch, lines):.0%} of the kernel's work is {what}. {busiest(lines)}"
    lines = [line for line in launch.lines if _is_scalar(line)]
    if _share(launch, lines) > 0.5:
        return f"{_share(launch, lines):.0%} of the kernel's work is scalar arithmetic. {busiest(lines)}"
    return ""


def _idle_cores(launch: Launch) -> str:
    assert isinstance(launch.device, MluDevice)
    busy = len(np.unique(launch.trace.events["core"]))
    if busy >= launch.device.cores:
        return ""
    return (
        f"The launch [{launch.configuration}] keeps {busy} of the {launch.device.cores} cores busy. "
        f"{busiest(launch.lines)}"
    )


def _small_copies(launch: Launch) -> str:
    def piece_bytes(line: LineProfile) -> float:
        moved = line.counters.get("gdram_read_bytes", 0) + line.counters.get("gdram_write_bytes", 0)
        return moved / line.counters["gdram_pieces"]

    copies = (line for line in launch.lines if line.counters.get("gdram_pieces"))
    lines = [line for line in copies if piece_bytes(line) < SMALL_COPY_BYTES]
    if _share(launch, lines) < 0.4:
        return ""
    return (
        f"{_share(launch, lines):.0%} of the kernel's work is GDRAM copies of at most "
        f"{max(map(piece_bytes, lines)):,.0f} bytes a piece, and each piece has a cost to start. {busiest(lines)}"
    )


def _wasted_work(launch: Launch, roofline_share: float) -> str:
    """The launch's own roofline counts all that it did; the task's counts only what was needed."""
    excess = launch.roofline_share / roofline_share
    if excess < 1.2:
        return ""
    what = "GDRAM traffic" if launch.roofline.bound == "memory" else "arithmetic"
    return f"The kernel's {what} takes {excess:.1f} times as long as the job needs. {busiest(launch.lines)}"


def _lack_of_overlap(launch: Launch) -> str:
    bound_by_memory = launch.roofline.bound == "memory"
    resource, unit = ("GDRAM", "io") if bound_by_memory else ("the compute units", "compute")
    text = f"The kernel is bound by {resource}, which it leaves idle for {1 - launch.roofline_share:.0%} of its time."
    others = [line for line in launch.lines if not line.units.get(unit)]
    starts = launch.trace.events["start"][launch.trace.events["unit"] == launch.trace.units.index(unit)]
    setting_up = [line for line in others if _is_scalar(line)]
    if bound_by_memory and setting_up and len(starts) and starts.min() - _overhead(launch) > 0.02 * launch.cycles:
        return (
            f"{text} The first copy starts only at cycle {starts.min():,.0f}, so nothing overlaps with the work before "
            f"it. {busiest(setting_up, 'The busiest scalar line')}"
        )
    return f"{text} {busiest(others, 'Of the lines that could overlap with it, the busiest')}" if others else text


def _overhead(launch: Launch) -> float:
    """The cycles before a kernel's first instruction."""
    assert isinstance(launch.device, MluDevice)
    return launch.device.launch_cycles + launch.device.task_start_cycles


def _is_scalar(line: LineProfile) -> bool:
    return line.units.get("scalar", 0) > line.cycles / 2


def _share(launch: Launch, lines: Sequence[LineProfile]) -> float:
    return sum(line.cycles for line in lines) / (sum(line.cycles for line in launch.lines) or 1)


def busiest(lines: Sequence[LineProfile], subject: str = "The busiest line") -> str:
    location = max(lines, key=lambda line: line.cycles).location
    return f"{subject} is {location}:\n{location.quoted}"
