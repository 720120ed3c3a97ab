"""Advice, worked out from a launch's counters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.runtime.launch import Launch, LineProfile
from labkit.simt.device import BANK_BYTES, BANKS, SECTOR_BYTES
from labkit.simt.record import GpuLaunch
from labkit.text import counted
from labkit.views.mlu.streams import team
from labkit.views.page import byte_size, percent
from labkit.views.parts import Window
from labkit.views.records import total

WAVEFRONT_BYTES = BANKS * BANK_BYTES
SMALL_PIECE_BYTES = 8 * 1024
WORTH_SAYING = 0.08
_REMEDIES = {
    "global": ("on global memory", "load each value once, and share it through shared memory"),
    "shared": ("on shared memory", "keep values that are used again in registers"),
    "issue": ("issuing instructions", "give each thread several elements, so that indexing is paid for less often"),
    "io": ("copying to and from GDRAM", "move fewer bytes, in longer runs"),
    "move": ("copying on the chip", "lay the data out as it is needed when it is loaded"),
    "compute": ("vector and matrix arithmetic", "make fewer passes over each tile"),
    "scalar": ("scalar", "move it out of the loops"),
}


@dataclass(frozen=True)
class Finding:
    weight: float
    """Roughly the share of the time that is at stake."""
    sentence: str
    tab: str
    """The picture that shows it."""
    line: LineProfile | None = None
    """The one to look at, if it is about one."""


def findings(launch: Launch) -> list[Finding]:
    """At most three, the most important first."""
    if not any(line.cycles for line in launch.lines):
        return []
    found = [*_of_gpu(launch)] if isinstance(launch, GpuLaunch) else [*_of_mlu(launch)]
    if (share := launch.roofline_share) >= 0.75:
        limit, way = ("memory", "move fewer bytes") if launch.roofline.bound == "memory" else ("arithmetic", "do less")
        sentence = f"The launch reaches {share:.0%} of the device's {limit} limit, so to gain much it must {way}."
        found.append(Finding(1 - share + WORTH_SAYING, sentence, "Roofline"))
    important = sorted((each for each in found if each.weight >= WORTH_SAYING), key=lambda each: -each.weight)
    return important[:3] or [_busiest_unit(launch)]


def _busiest_unit(launch: Launch) -> Finding:
    """For a launch with none of the usual mistakes."""
    unit = max(_REMEDIES, key=lambda unit: sum(line.units.get(unit, 0) for line in launch.lines))
    share, line, name = _worst(launch, lambda line: line.units.get(unit, 0))
    work, remedy = _REMEDIES[unit]
    return Finding(share, f"{share:.0%} of the work is {work}, most of all at {name}: {remedy}.", "Profile", line)


def _worst(launch: Launch, lost: Callable[[Any], float]) -> tuple[float, Any, str]:
    """The share of all work that the lines lose in this way, the line that loses most, and its name."""
    line = max(launch.lines, key=lost)
    several = len({each.location.function for each in launch.lines}) > 1
    name = f"line {line.line}" + (f" of {line.location.function}" if several else "")
    return sum(map(lost, launch.lines)) / sum(each.cycles for each in launch.lines), line, name


def _of_mlu(launch: Launch) -> Iterator[Finding]:
    device: Any = launch.device
    overhead = (device.launch_cycles + device.task_start_cycles) / launch.cycles
    if overhead > 0.5:
        yield Finding(
            2, f"Starting the kernel takes {min(overhead, 1):.0%} of the time: there is little work.", "Timeline"
        )
        return
    slack = 1 - launch.roofline_share

    yield from scalar_work(launch)

    share, line, name = _worst(launch, lambda line: line.units["io"] * (0 < _piece_bytes(line) < SMALL_PIECE_BYTES))
    words = (
        f"GDRAM is copied in pieces of {byte_size(_piece_bytes(line))} at {name}, and each has a price: "
        "copy longer runs."
    )
    yield Finding(1.5 * share * slack * (share > 0.3), words, "Memory", line)

    events, units = launch.trace.events, launch.trace.units
    working = events[(events["unit"] != units.index("wait")) & (events["core"] < device.cores)]
    time = np.bincount(working["core"], working["end"] - working["start"])
    busy = int(np.count_nonzero(time > 0.05 * time.max(initial=0)))
    task = launch.source[0].wording.name("taskId")
    words = f"The work falls on {busy} of the {device.cores} cores: share it out by {task}."
    yield Finding((1 - busy / device.cores) * slack, words, "Timeline")

    first_copy = events["start"][events["unit"] == units.index("io")].min(initial=launch.cycles) / launch.cycles
    _, line, name = _worst(launch, lambda line: line.units["scalar"] * (not line.units["io"]))
    words = (
        f"The first copy starts only after {first_copy:.0%} of the time, so nothing overlaps with {name}: copy first."
    )
    is_late = launch.roofline.bound == "memory" and first_copy - overhead > 0.02 and first_copy < 0.5
    yield Finding((WORTH_SAYING + slack + first_copy) * is_late * (busy == device.cores), words, "Timeline", line)

    hidden, lesser = _overlap(launch)
    words = "Copying and computing take turns: with two buffers, one can be copied while the other is computed on."
    yield Finding(lesser * (hidden < 0.5), words, "Timeline")

    waits = sum(line.waiting for line in launch.lines if "barriers" in line.counters)
    share = waits / (launch.cycles * max(launch.counters["cores"], 1))
    words = f"Cores spend {min(share, 1):.0%} of their time at barriers: even out their work, or meet less often."
    yield Finding(min(share, 1) * slack * (share > 0.25), words, "Timeline")


def scalar_work(launch: Launch) -> Iterator[Finding]:
    """On the MLU."""
    share, line, name = _worst(launch, lambda line: line.units["io"] * ("gdram_scalar_accesses" in line.counters))
    words = f"{share:.0%} of the work reaches GDRAM one element at a time, most of all at {name}: copy tiles to NRAM."
    yield Finding(2 * share, words, "Profile", line)

    share, line, name = _worst(launch, lambda line: line.units["scalar"])
    kind = (
        "goes through on-chip memory one element at a time"
        if line.counters.get("onchip_scalar_accesses")
        else "is scalar"
    )
    words = f"{share:.0%} of the work {kind}, most of all at {name}: let vector instructions do whole tiles."
    yield Finding(2 * share * (share > 0.3), words, "Profile", line)


def _piece_bytes(line: LineProfile) -> float:
    if "copies" not in line.counters:
        return 0
    return total(line.counters, "gdram_read_bytes", "gdram_write_bytes") / line.counters.get("gdram_pieces", 1)


def _overlap(launch: Launch) -> tuple[float, float]:
    """On core 0 and its helper: how much of the lesser of io and compute is hidden, and its share of the time."""
    events, units = launch.trace.events, launch.trace.units
    own = events[np.isin(events["core"], team(launch, 0))]
    io, compute = (own["unit"] == units.index(name) for name in ("io", "compute"))
    if not (io.any() and compute.any()):
        return 1, 0
    window = Window(0, float(own["end"].max()), 0, 1)
    *times, either = (
        window.covered(own["start"][chosen], own["end"][chosen]) for chosen in (io, compute, io | compute)
    )
    return (sum(times) - either) / (min(times) or 1), min(times)


def bytes_used(counters: Any) -> float:
    """Of the sectors that global loads and stores moved, the share that lanes asked for."""
    moved = SECTOR_BYTES * total(counters, "global_load_sectors", "global_store_sectors")
    return min(total(counters, "global_load_bytes", "global_store_bytes") / moved, 1) if moved else 1


def conflict_factor(counters: Any) -> float:
    """Passes through shared memory, against those that the same requests would need without bank conflicts."""
    requests = total(counters, "shared_load_requests", "shared_store_requests")
    needed = max(requests, total(counters, "shared_load_bytes", "shared_store_bytes") / WAVEFRONT_BYTES)
    return max(total(counters, "shared_load_wavefronts", "shared_store_wavefronts") / needed, 1) if needed else 1


def lane_use(counters: Any) -> float:
    return counters.get("thread_instructions", 0) / (32 * counters.get("warp_instructions", 0) or 1)


def _of_gpu(launch: GpuLaunch) -> Iterator[Finding]:
    device: Any = launch.device
    occupancy, blocks, slack = launch.occupancy, launch.counters["blocks"], 1 - launch.roofline_share
    stalled = {reason: cycles / (sum(launch.stalls.values()) or 1) for reason, cycles in launch.stalls.items()}

    def unless_for_the_warp(lost: Callable[[Any], float]) -> Callable[[Any], float]:
        diverges = launch.counters.get("divergent_branches")
        voting = {line.location.function for line in launch.lines if "ballot" in line.location.text}
        return lambda line: 0 if diverges and _stores_for_its_warp(line, voting) else lost(line)

    share, line, name = _worst(
        launch, unless_for_the_warp(lambda line: line.units.get("global", 0) * (1 - bytes_used(line.counters)))
    )
    words = (
        f"At {name}, lanes use only {percent(bytes_used(line.counters))} of the bytes that are moved for them: "
        "give neighbouring lanes neighbouring addresses."
    )
    yield Finding(2 * share * (bytes_used(line.counters) < 0.7), words, "Memory", line)

    share, line, name = _worst(
        launch, lambda line: line.units.get("shared", 0) * (1 - 1 / conflict_factor(line.counters))
    )
    words = (
        f"At {name}, bank conflicts make shared memory take {conflict_factor(line.counters):.1f} times the passes it "
        "needs: pad the rows, or change the index."
    )
    yield Finding(2 * share, words, "Memory", line)

    share, line, name = _worst(
        launch, unless_for_the_warp(lambda line: line.units.get("issue", 0) * (1 - line.lane_use))
    )
    if launch.counters.get("divergent_branches"):
        words = (
            f"Warps diverge, and {name} runs with {32 * line.lane_use:.1f} of 32 lanes: "
            "make a warp's lanes branch alike."
        )
    else:
        words = f"A block of {counted(int(np.prod(launch.block)), 'thread')} leaves lanes empty: use a multiple of 32."
    yield Finding(1.5 * share * (line.lane_use < 0.85), words, "Divergence", line)

    share, _, name = _worst(launch, lambda line: line.cycles * _has_atomics(line))
    yield Finding(
        share * (share > 0.3),
        f"{share:.0%} of the work is on lines with atomics, most of all at {name}: combine values first.",
        "Profile",
    )

    words = f"A grid of {counted(blocks, 'block')} leaves some of the {device.sms} SMs idle: launch more blocks."
    yield Finding(0.3 * (1 - blocks / device.sms), words, "Occupancy")

    waiting = stalled.get("global memory", 0)
    if occupancy.theoretical <= 0.5:
        words = (
            f"The limit on {occupancy.limit} keeps the SMs {occupancy.theoretical:.0%} full, "
            "too few warps to hide memory's latency."
        )
        yield Finding(waiting * slack * (1 - occupancy.theoretical), words, "Occupancy")
    else:
        words = (
            f"{waiting:.0%} of the warps' waiting is for global memory: reuse what is loaded, "
            "or have more loads under way."
        )
        yield Finding(0.25 * waiting * slack * (waiting > 0.5), words, "Stalls")

    share = stalled.get("barrier", 0)
    words = f"{share:.0%} of the warps' waiting is at barriers: do more between them, or use shuffles within a warp."
    yield Finding(0.4 * share * (share > 0.3), words, "Stalls")


def _stores_for_its_warp(line: Any, voting_functions: set[str]) -> bool:
    """One lane stores what the warp has worked out, or the lanes that a ballot chose store theirs, as they should."""
    requests = total(line.counters, "global_store_requests", "shared_store_requests")
    stored = total(line.counters, "global_store_bytes", "shared_store_bytes")
    loads = total(line.counters, "global_load_requests", "shared_load_requests")
    packs = line.location.function in voting_functions and not loads and line.lane_use < 1 / 2
    return stored > 0 and (packs or (stored <= 8 * requests and line.lane_use < 1 / 8))


def _has_atomics(line: LineProfile) -> bool:
    return bool(total(line.counters, "global_atomic_requests", "shared_atomic_requests"))


def sentences(found: Sequence[Finding]) -> list[str]:
    return [finding.sentence for finding in found]


def quoting(launch: Launch, found: Sequence[Finding]) -> list[str]:
    """For a report, which shows no source: the sentences, and then the line that the first is about."""
    line = found[0].line if found else None
    return [*sentences(found), busiest([line], "Look at") if line else busiest(launch.lines)]


def busiest(lines: Sequence[LineProfile], subject: str = "The busiest line is") -> str:
    location = max(lines, key=lambda line: line.cycles).location
    return f"{subject} {location}:\n{location.quoted}"
