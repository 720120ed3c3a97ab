"""A launch's trace in the Trace Event format, which Perfetto opens."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from labkit.runtime.launch import Launch
from labkit.simt.record import STALLS, GpuLaunch
from labkit.views.frame.view import write
from labkit.views.mlu.streams import core_name
from labkit.views.records import described, launches_of

Event = dict[str, Any]


def perfetto(launch: Any, path: str | os.PathLike[str]) -> Path:
    """Write a JSON trace, with simulated times. Several launches follow one another."""
    launches, events, began = launches_of(launch), [], 0.0
    tracks: dict[str, dict[str, int]] = {}
    for each in launches:
        microseconds = 1e6 * each.seconds / (each.cycles or 1)
        whole = ("launches", "kernel", each.kernel, 0, each.cycles, {"configuration": each.configuration})
        for group, track, name, start, end, facts in [
            whole,
            *(_warps(each) if isinstance(each, GpuLaunch) else _cores(each)),
        ]:
            thread = tracks.setdefault(group, {}).setdefault(track, sum(map(len, tracks.values())) + 1)
            # Whole nanoseconds, which are Perfetto's own unit: rounding there could make neighbours overlap.
            first, last = (round(began + cycle * microseconds, 3) for cycle in (start, end))
            where = {"pid": list(tracks).index(group) + 1, "tid": thread}
            events.append({"ph": "X", "name": name, "ts": first, "dur": round(last - first, 3), **where, "args": facts})
        began += each.seconds * 1e6
    for process, (group, threads) in enumerate(tracks.items(), start=1):
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": group}})
        events += [
            {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": track}}
            for track, thread in threads.items()
        ]
    about = {
        "version": 1,
        "launch": described(launches),
        "events_dropped": sum(each.trace.dropped for each in launches),
    }
    content = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}
    return write(Path(path).expanduser(), json.dumps(content, separators=(",", ":")).encode())


Slice = tuple[str, str, str, float, float, dict[str, Any]]
"""Its group of tracks, its track, its name, its first and last cycle, and facts about it."""


def _cores(launch: Launch) -> Iterator[Slice]:
    trace = launch.trace
    free: dict[tuple[int, int], float] = {}
    for start, end, nbytes, core, task, unit, site, source, target in trace.events[
        ["start", "end", "nbytes", "core", "task", "unit", "site", "source", "target"]
    ].tolist():
        (place, instruction), stream = trace.sites[site], trace.units[unit]
        ends = {role: launch.buffers[each].name for role, each in (("from", source), ("to", target)) if each >= 0}
        facts = {"line": place.line, "source": place.text.strip(), "task": task, "bytes": nbytes, **ends}
        start = max(start, free.get((core, unit), 0))  # The slices of one track may not overlap.
        free[core, unit] = end = max(start, end)
        yield (
            core_name(launch, core),
            stream,
            stream if stream in ("scalar", "wait") else instruction,
            start,
            end,
            facts,
        )


def _warps(launch: GpuLaunch) -> Iterator[Slice]:
    reasons = list(STALLS)
    free: dict[int, float] = {}
    for start, slot, warp, pc, stall, waited in launch.trace.events[
        ["start", "core", "task", "site", "stall", "waited"]
    ].tolist():
        instruction, track = launch.listing.instructions[pc], f"warp slot {slot}"
        facts = {"line": instruction.location.line, "source": instruction.location.text.strip(), "warp": warp}
        if stall >= 0 and (since := max(start - waited, free.get(slot, 0))) < start:
            yield "SM 0", track, f"stall: {reasons[stall]}", since, start, facts
        free[slot] = start + 1
        yield "SM 0", track, instruction.text, start, start + 1, facts
    ends: dict[int, list[float]] = {}
    for block in np.argsort(launch.placements["start"], kind="stable").tolist():
        sm, start, end = launch.placements[["sm", "start", "end"]][block].tolist()
        rows = ends.setdefault(sm, [])
        row = next((number for number, until in enumerate(rows) if until <= start), len(rows))
        rows[row : row + 1] = [end]
        yield f"SM {sm}", f"block slot {row}", f"block {block}", start, max(start, end), {}
