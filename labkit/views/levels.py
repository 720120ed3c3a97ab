"""Bytes moved between each pair of memories."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.errors import Location
from labkit.runtime.launch import Launch
from labkit.simt.record import GpuLaunch
from labkit.views import parts
from labkit.views.frame.picture import Picture, blank
from labkit.views.frame.shapes import Drawing
from labkit.views.page import byte_size
from labkit.views.records import total

QUESTION = "How many bytes move between the memories?"
Route = tuple[str, str]
_MAIN = ("GDRAM", "DRAM")


def traffic(launches: Sequence[Launch]) -> Picture:
    moved: Counter[Route] = Counter()
    for launch in launches:
        moved.update(_on_gpu(launch) if isinstance(launch, GpuLaunch) else _on_mlu(launch))
    routes = {route: nbytes for route, nbytes in moved.items() if nbytes}
    if not routes:
        return blank("Traffic", QUESTION, "None: the kernel moves no data.")
    most, rows = max(routes.values()), []
    for route, nbytes in routes.items():
        fill = "sky" if set(route) & set(_MAIN) else "pink"
        rows.append(parts.Bar(" → ".join(route), nbytes / most, byte_size(nbytes), fill, f"{nbytes:,} bytes"))
    drawing = Drawing()
    top = parts.bars(drawing, 0, rows, {0.0: "0", 0.5: byte_size(most / 2), 1.0: byte_size(most)}, "bytes moved")
    meanings = {"sky": "to or from main memory, which is slow", "pink": "on the chip"}
    height = drawing.legend(top, {meanings[row.fill]: row.fill for row in rows})
    read, written = (sum(nbytes for route, nbytes in routes.items() if route[end] in _MAIN) for end in (0, 1))
    summary = f"The kernel reads {byte_size(read)} from main memory, and writes {byte_size(written)} to it."
    note = ""
    if isinstance(launches[0], GpuLaunch):
        note = "Registers get the bytes that lanes ask for. Below L1, whole sectors of 32 bytes move."
    elif any(launch.trace.dropped for launch in launches):
        note = "The trace is full, so each line's bytes are divided among routes as its first copies were."
    lines = [f"{row.label:<28} {row.remark:>22}" for row in rows]
    return Picture("Traffic", QUESTION, summary, height, [drawing], lines=lines, note=note)


def _on_gpu(launch: GpuLaunch) -> dict[Route, int]:
    device: Any = launch.device
    inward = [("DRAM", "L2", "dram_read_bytes"), ("L2", "L1", "l1_read_bytes")]
    outward = [("L1", "L2", "l1_write_bytes"), ("L2", "DRAM", "dram_write_bytes")]
    if not device.l2_bytes:
        inward, outward = [("DRAM", "L1", "dram_read_bytes")], [("L1", "DRAM", "dram_write_bytes")]
    near = [
        ("L1", "registers", "global_load_bytes"),
        ("registers", "shared", "shared_store_bytes"),
        ("shared", "registers", "shared_load_bytes"),
        ("registers", "L1", "global_store_bytes"),
    ]
    return {(source, target): total(launch.counters, name) for source, target, name in (*inward, *near, *outward)}


def _on_mlu(launch: Launch) -> dict[Route, int]:
    """The counters say how much each line moved, and the trace says between which memories."""
    events, units = launch.trace.events, launch.trace.units
    copies = events[np.isin(events["unit"], [units.index("io"), units.index("move")]) & (events["source"] >= 0)]
    seen: dict[Location, Counter[Route]] = defaultdict(Counter)
    for (site, source, target, nbytes), count in Counter(
        copies[["site", "source", "target", "nbytes"]].tolist()
    ).items():
        seen[launch.trace.sites[site][0]][launch.buffers[source].space, launch.buffers[target].space] += count * nbytes
    moved: Counter[Route] = Counter()
    for line in launch.lines:
        near = "scalar unit" if "gdram_scalar_accesses" in line.counters else "the chip"
        for counter, unseen in (
            ("gdram_read_bytes", ("GDRAM", near)),
            ("onchip_copy_bytes", ("the chip", "the chip")),
            ("gdram_write_bytes", (near, "GDRAM")),
        ):
            routes = {route: nbytes for route, nbytes in seen[line.location].items() if nbytes and _like(route, unseen)}
            for route, nbytes in (routes or {unseen: 1}).items():
                moved[route] += round(line.counters.get(counter, 0) * nbytes / (sum(routes.values()) or 1))
    return dict(sorted(moved.items(), key=lambda item: (item[0][1] == "GDRAM") - (item[0][0] == "GDRAM")))


def _like(route: Route, other: Route) -> bool:
    """Whether it has GDRAM at the same end. A copy within GDRAM counts as a read, and again as a write."""
    ends = [end for end in (0, 1) if other[end] == "GDRAM"]
    return route[ends[0]] == "GDRAM" if ends else "GDRAM" not in route
