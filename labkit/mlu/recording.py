"""From a finished run to its `Launch` record."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from labkit.compiler.types import Scalar
from labkit.mlu.engine.state import Counters, Op, Stream
from labkit.mlu.run import Run
from labkit.runtime.launch import Launch, LineProfile, Notice, Roofline, Trace

UNITS = ("scalar", "compute", "move", "io")
_COUNTED = tuple(name for name in Counters.dtype.names if Counters.dtype[name].kind == "i")
_UNFINISHED_SHOWN = 16
_OVERFLOW = (
    "A half overflowed here and became infinity: the largest half is 65,504. That does no harm in padding that is "
    "never stored. In real data, scale the values down, or use float32."
)


def launch_record(run: Run, *, faulted: bool = False, notices: Iterable[Notice] = ()) -> Launch:
    """After a fault, the record ends at the clock of the core that had got furthest."""
    counts = {name: run.counters[name] for name in _COUNTED}
    is_scalar = ~np.isin(run.code["op"], (Op.CALL, Op.JUMP, Op.RETURN))
    counts["scalar_instructions"] = run.code["executions"] * is_scalar
    counters = {name: int(column.sum()) for name, column in counts.items()}
    counters["tasks"] = run.task_count
    counters["cores"] = int(np.count_nonzero(~run.cores["is_memory_core"]))
    counters["steps"] = int(run.machine["steps"])
    cycles = math.ceil(round(float(run.cores["time"].max() if faulted else run.machine["finish_time"]), 3))
    lines = _lines(run, counts)
    return Launch(
        kernel=run.program.function.name,
        device=run.device,
        configuration=f"{run.task_type.name}, {run.task_count} task{'s' * (run.task_count != 1)}",
        cycles=cycles,
        seconds=cycles / run.device.clock_hz,
        counters=counters,
        lines=lines,
        source=run.program.function.source,
        buffers=tuple(run.buffers),
        trace=_trace(run),
        roofline=_roofline(run, counters),
        warnings=(*notices, *(Notice(line.location, _OVERFLOW) for line in lines if "half_overflows" in line.counters)),
        printed=printed(run),
    )


def _lines(run: Run, counts: dict[str, np.ndarray]) -> tuple[LineProfile, ...]:
    locations, line_of = run.program.lines
    executions = run.code["executions"]
    times = np.stack([run.counters[name] for name in (*UNITS, "waiting")], axis=1)
    times[:, UNITS.index("scalar")] += executions * run.code["cycles"]

    def by_line(combine: np.ufunc, table: np.ndarray) -> list[Any]:
        totals = np.zeros((len(locations), *table.shape[1:]), table.dtype)
        combine.at(totals, line_of, table)
        return list(totals.tolist())

    columns = by_line(np.maximum, executions), by_line(np.add, times), by_line(np.add, np.stack([*counts.values()], 1))
    return tuple(
        LineProfile(
            location=location,
            executions=most,
            units=dict(zip(UNITS, busy, strict=True)),
            waiting=waiting,
            counters={name: total for name, total in zip(counts, totals, strict=True) if total},
        )
        for location, most, (*busy, waiting), totals in zip(locations, *columns, strict=True)
        if most
    )


def _trace(run: Run) -> Trace:
    counts = run.cores["event_count"]
    kept = [row[:count] for row, count in zip(run.events, counts, strict=True)]
    events = np.concatenate([*kept, _unfinished_copies(run)])
    return Trace(
        events=events[np.argsort(events["start"], kind="stable")],
        dropped=int(counts.sum()) - sum(map(len, kept)),
        units=tuple(stream.name.lower() for stream in Stream),
        sites=tuple((site.location, site.name) for site in run.program.sites),
    )


def _unfinished_copies(run: Run) -> np.ndarray:
    """The copies that a fault left on the IO streams, each with the time that it would take if alone on the bus."""
    found = []
    for core, queue in zip(run.cores, run.transfers, strict=True):
        if not core["queued"]:
            continue
        end = float(run.machine["bus_time"])
        for copy in np.roll(queue, -core["first_transfer"])[: min(core["queued"], _UNFINISHED_SHOWN)]:
            start = copy["started"] if copy["started"] >= 0 else max(copy["ready"], end)
            end = max(start, end) + copy["remaining"]
            who = (core["number"], core["task"], Stream.IO, copy["site"], copy["source"], copy["target"])
            found.append((start, end, copy["nbytes"], *who))
    return np.array(found, run.events.dtype)


def _roofline(run: Run, counters: dict[str, int]) -> Roofline:
    device = run.device
    one_core = (
        counters["vector_bytes"] / device.vector_rate
        + counters["int8_multiply_adds"] / device.int8_mac_rate
        + counters["int16_multiply_adds"] / device.int16_mac_rate
        + counters["half_multiply_adds"] / device.half_mac_rate
        + counters["float_multiply_adds"] / device.float_mac_rate
    )
    traffic = counters["gdram_read_bytes"] + counters["gdram_write_bytes"]
    return Roofline(memory_cycles=traffic / device.gdram_rate, compute_cycles=one_core / device.cores)


def printed(run: Run, limit_characters: int = 100_000) -> str:
    """What the kernel printed, in order of simulated time."""
    words, entries, at = run.printed[: run.machine["printed_count"]], [], 0
    while at < len(words):
        step: Any = run.program.sites[words[at]].step
        time, pairs = words[at + 1], words[at + 2 : at + 2 + 2 * len(step.operands)].reshape(-1, 2)
        entries.append((time, step, pairs))
        at += 2 + pairs.size
    text, dropped = "", int(run.machine["prints_dropped"])
    for _, step, pairs in sorted(entries, key=lambda entry: entry[0]):
        if len(text) > limit_characters:
            dropped += 1
            continue
        numbers = [_shown(each.type, bits) for each, bits in zip(step.operands, pairs[:, 0], strict=True)]
        line = step.detail % tuple(numbers)
        body = line.rstrip("\n")
        text += f"{body} (uninitialised){line[len(body) :]}" if pairs[:, 1].any() else line
    return text + (f"... and {dropped:,} more prints\n" if dropped else "")


def _shown(kind: Scalar, bits: np.int64) -> object:
    if kind is Scalar.BOOL:
        return bool(bits)
    return (bits.view(np.float64) if kind.is_float else bits).astype(kind.dtype)
