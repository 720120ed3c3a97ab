"""The exercises of the first MLU lesson."""

from __future__ import annotations

from typing import Any

import numpy as np

from labkit.mlu.intrinsics import TaskType
from labkit.labs.intro.puzzles import Puzzle, PuzzleCase
from labkit.runtime.launch import Launch

ROW = 4096
"""Elements in one row of "brightest"."""
PARCEL = 4
"""Elements that each core hands on in "pass_round"."""


class _OnMlu(Puzzle):
    device = "mlu270"


def _case(
    inputs: Any, numbers: Any, expected: np.ndarray, kind: TaskType = TaskType.BLOCK, tasks: int = 1, drawn: Any = None
) -> PuzzleCase:
    words = f"[bang.{kind.name}, {tasks}]" + "".join(f", {name} = {value:,}" for name, value in numbers.items())
    return PuzzleCase.of(words, inputs, drawn, attrs=numbers, brackets=(kind, tasks), expected=expected)


def _numbers(*shape: int, seed: int = 0) -> np.ndarray:
    """Small whole numbers, so that float32 sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape).astype(np.float32)


def _reverse() -> list[PuzzleCase]:
    return [_case({"src": src}, {"n": src.size}, src[::-1]) for src in map(_numbers, (8, 1, 101))]


def _running_total() -> list[PuzzleCase]:
    return [_case({"src": src}, {"n": src.size}, src.cumsum()) for src in map(_numbers, (8, 1, 1001, 4096))]


def _gap() -> list[PuzzleCase]:
    pairs = [(_numbers(size), _numbers(size, seed=1)) for size in (8, 32, 1001, 4096)]
    return [_case({"a": a, "b": b}, {"n": a.size}, np.abs(a - b)) for a, b in pairs]


def _relu() -> list[PuzzleCase]:
    launches = ((8, TaskType.BLOCK), (300_000, TaskType.BLOCK), (70_001, TaskType.UNION1), (1_000_003, TaskType.UNION4))
    return [
        _case({"src": _numbers(size)}, {"n": size}, np.maximum(_numbers(size), 0), task_type, task_type.value)
        for size, task_type in launches
    ]


def _brightest() -> list[PuzzleCase]:
    tables = [_numbers(rows, ROW) for rows in (2, 1, 7, 32)]
    return [
        _case({"frames": table}, {"rows": len(table)}, table.max(axis=0), drawn=_first_rows(table)) for table in tables
    ]


def _first_rows(table: np.ndarray) -> dict[str, np.ndarray]:
    return {f"row {number}": row for number, row in enumerate(table[:7])}


def _pass_round() -> list[PuzzleCase]:
    sources = (np.arange(4 * PARCEL, dtype=np.float32), _numbers(4 * PARCEL))
    return [_case({"src": src}, {}, np.roll(src, -PARCEL), TaskType.UNION1, 4) for src in sources]


def _stays_on_chip(launch: Launch) -> str:
    if count := launch.counters["gdram_scalar_accesses"]:
        return f"But the kernel reaches into GDRAM for single elements {count:,} times. Use bang.memcpy for that."
    return ""


def _uses_vectors(launch: Launch) -> str:
    if not launch.counters["vector_instructions"] or launch.counters["onchip_scalar_accesses"] > 256:
        return _stays_on_chip(launch) or "Now leave the arithmetic to vector instructions, with no loop over elements."
    return _stays_on_chip(launch)


def _shares_the_work(launch: Launch) -> str:
    events = launch.trace.events
    copies = events[events["unit"] == launch.trace.units.index("io")]
    moved = np.bincount(copies["core"], copies["nbytes"])
    if moved.sum() and moved.max() > moved.sum() / 4:
        return f"But one core moves {moved.max() / moved.sum():.0%} of the data. Deal the tiles out by bang.taskId."
    return _uses_vectors(launch)


def _overlaps(launch: Launch) -> str:
    events, units = launch.trace.events, launch.trace.units
    work, copies = (events[events["unit"] == units.index(name)] for name in ("compute", "io"))
    shared = np.minimum(work["end"][:, None], copies["end"]) - np.maximum(work["start"][:, None], copies["start"])
    share = shared.clip(0).sum() / max((work["end"] - work["start"]).sum(), 1)
    advice = (
        f"But {f'only {share:.0%}' if share else 'none'} of the vector work happens during a copy. "
        "Start the next load with bang.memcpy_async before you compute, and sync after."
    )
    return _uses_vectors(launch) or (advice if share < 0.5 else "")


def _goes_through_sram(launch: Launch) -> str:
    shares = any(buffer.space == "SRAM" for buffer in launch.buffers) and launch.counters["barriers"]
    return "" if shares else "But the parcels should travel through SRAM, with a barrier between writing and reading."


EXERCISES = {
    "reverse": _OnMlu(_reverse, lambda launch: ""),
    "running_total": _OnMlu(_running_total, _stays_on_chip),
    "gap": _OnMlu(_gap, _uses_vectors),
    "relu": _OnMlu(_relu, _shares_the_work),
    "brightest": _OnMlu(_brightest, _overlaps),
    "pass_round": _OnMlu(_pass_round, _goes_through_sram),
}
