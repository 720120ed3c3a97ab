"""The puzzles of the first GPU lesson. Each must be right on every trial, and then show its idea in the counters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit import cuda
from labkit.labs.intro.puzzles import Puzzle, PuzzleCase
from labkit.runtime import devices
from labkit.runtime.launch import Launch
from labkit.runtime.memory import Tensor
from labkit.simt.device import WARP_SIZE
from labkit.views.findings import bytes_used, conflict_factor, lane_use

WINDOW = 9
BINS = 8
ROUNDS = 24
"""Of "stir" and "shake"."""


class _OnGpu(Puzzle):
    step_limit = 24_000_000


def _case(inputs: Any, expected: np.ndarray, blocks: Any, threads: Any, **more: Any) -> PuzzleCase:
    shapes = " and ".join(f"{name}.shape = {array.shape}" for name, array in inputs.items())
    words = f"[{blocks}, {threads}] and {shapes}"
    return PuzzleCase.of(words, inputs, brackets=(blocks, threads), expected=expected, **more)


def _whole(shape: int | tuple[int, ...], seed: int = 0, low: int = -9, high: int = 10) -> np.ndarray:
    return np.random.default_rng([seed, *np.atleast_1d(shape)]).integers(low, high, shape, np.int32)


def _covering(size: int, threads: int) -> int:
    return -(-size // threads)


def _add_ten() -> list[PuzzleCase]:
    return [_case({"a": a}, a + 10, 1, a.size) for a in map(_whole, (8, 1, 100))]


def _multiply() -> list[PuzzleCase]:
    launches = [(_whole(size), _whole(size, 1), threads) for size, threads in ((10, 4), (64, 32), (1, 64), (1001, 128))]
    return [_case({"a": a, "b": b}, a * b, _covering(a.size, threads), threads) for a, b, threads in launches]


def _addition_table() -> list[PuzzleCase]:
    cases = []
    for height, width, threads in ((3, 5, (2, 2)), (8, 32, (32, 8)), (45, 70, (32, 8))):
        down, across = 10 * _whole(height), _whole(width, 1, low=0)
        blocks = _covering(width, threads[0]), _covering(height, threads[1])
        table = down[:, None] + across
        drawn = {"down": np.repeat(down, width), "across": np.tile(across, height)}
        cases.append(_case({"down": down, "across": across}, table, blocks, threads, drawn=drawn))
    return cases


def _negate() -> list[PuzzleCase]:
    launches = ((10, 1, 4), (5, 2, 32), (50_001, 8, 128))
    return [_case({"a": _whole(size)}, -_whole(size), blocks, threads) for size, blocks, threads in launches]


def _two_jobs() -> list[PuzzleCase]:
    cases = []
    for size, threads in ((8, 8), (192, 64), (4096, 128)):
        stirred = shaken = a = _whole(size, low=0, high=100)
        for _ in range(ROUNDS):
            stirred, shaken = (5 * stirred + 1) & 1023, ((shaken ^ (shaken >> 1)) + 3) & 1023
        expected = np.where(np.arange(size) % 2, shaken, stirred)
        cases.append(_case({"a": a}, expected, size // threads, threads))
    return cases


def _window_sums() -> list[PuzzleCase]:
    arrays = [_whole(128 * blocks + WINDOW - 1) for blocks in (1, 3, 32)]
    sums = [np.convolve(a, np.ones(WINDOW, np.int32), "valid") for a in arrays]
    return [_case({"a": a}, out, out.size // 128, 128) for a, out in zip(arrays, sums, strict=True)]


def _flip() -> list[PuzzleCase]:
    tables = [
        np.arange(height * width, dtype=np.int32).reshape(height, width) for height, width in ((32, 32), (96, 160))
    ]
    return [_case({"a": a}, a.T.copy(), (a.shape[1] // 32, a.shape[0] // 32), (32, 32)) for a in tables]


def _block_sums() -> list[PuzzleCase]:
    tables = [_whole((blocks, 256)) for blocks in (2, 1, 48)]
    return [
        _case({"a": a.ravel()}, a.sum(axis=1, dtype=np.int32), len(a), 256, drawn={"block": np.arange(len(a))})
        for a in tables
    ]


def _warp_totals() -> list[PuzzleCase]:
    cases = []
    for blocks, threads in ((1, 32), (3, 64), (16, 128)):
        a = _whole(blocks * threads, low=0)
        totals = a.reshape(-1, WARP_SIZE).cumsum(axis=1, dtype=np.int32).ravel()
        cases.append(_case({"a": a}, totals, blocks, threads))
    return cases


def _positives_first() -> list[PuzzleCase]:
    cases = []
    for a, threads in (
        (_whole(32), 32),
        (np.array([1, -1], np.int32).repeat(32) * _whole(64, low=1), 64),
        (_whole(2048), 128),
    ):
        runs = a.reshape(-1, WARP_SIZE)
        expected = np.take_along_axis(runs, np.argsort(runs <= 0, axis=1, kind="stable"), axis=1).ravel()
        cases.append(_case({"a": a}, expected, a.size // threads, threads))
    return cases


def _histogram() -> list[PuzzleCase]:
    cases = []
    for size, blocks, threads in ((12, 1, 32), (1000, 3, 64), (40_001, 16, 256)):
        a = _whole(size, low=0, high=BINS)
        counts = np.bincount(a, minlength=BINS).astype(np.int32)
        drawn = {"number": np.arange(BINS)}
        cases.append(_case({"a": a}, counts, blocks, threads, starts_at_zero=True, drawn=drawn))
    return cases


def _loads_per_thread(launch: Launch) -> float:
    return launch.counters["global_load_bytes"] / (4 * WARP_SIZE * launch.counters["warps"])


def _takes_one_element(launch: Launch) -> str:
    if launch.counters["global_store_requests"] > launch.counters["warps"]:
        return "But a thread stores more than one element. Write no loop: the launch makes a thread for each."
    return ""


def _coalesces(launch: Launch) -> str:
    if (share := bytes_used(launch.counters)) < 0.9:
        return f"But lanes use only {share:.0%} of the bytes moved. Give neighbouring lanes neighbouring elements."
    if (lanes := lane_use(launch.counters)) < 0.75:
        return (
            f"But on average only {WARP_SIZE * lanes:.0f} of a warp's 32 lanes are at work. Give every thread a share."
        )
    return ""


def _does_not_diverge(launch: Launch) -> str:
    if (lanes := lane_use(launch.counters)) < 0.9:
        return f"But on average only {WARP_SIZE * lanes:.0f} of a warp's 32 lanes are at work. Give each warp one job."
    if launch.counters["thread_instructions"] > 5 * ROUNDS * WARP_SIZE * launch.counters["warps"]:
        return "But the threads do work that is thrown away. Do just one job for each element."
    return ""


def _loads_once(launch: Launch) -> str:
    if (loads := _loads_per_thread(launch)) > 1.25:
        return f"But each thread loads {loads:.1f} elements from global memory. Load each once, into shared memory."
    return ""


def _has_no_conflicts(launch: Launch) -> str:
    if (share := bytes_used(launch.counters)) < 0.9:
        return (
            f"But lanes use only {share:.0%} of the global bytes that are moved. Turn the tile round in shared memory."
        )
    if (factor := conflict_factor(launch.counters)) > 1.1:
        return f"But bank conflicts make shared memory take {factor:.0f} times the passes. Pad the rows."
    return ""


def _is_a_tidy_tree(launch: Launch) -> str:
    counters = launch.counters
    if counters["global_atomic_requests"] or counters["shared_atomic_requests"]:
        return "But atomics make the threads queue up. Add in a tree."
    if (factor := conflict_factor(counters)) > 1.1:
        return f"But bank conflicts make shared memory take {factor:.1f} times the passes. Use neighbouring elements."
    requests = (counters["shared_load_requests"] + counters["global_load_requests"]) / counters["blocks"]
    if requests > 48:
        return f"But a block makes {requests:.0f} loads, most with few lanes. Keep the busy threads side by side."
    return ""


def _stays_in_registers(launch: Launch) -> str:
    counters = launch.counters
    if counters["shared_store_requests"] or counters["shared_atomic_requests"] or _loads_per_thread(launch) > 1:
        return "Now do it with one load for each thread and no shared memory: the lanes can tell each other the rest."
    return ""


def _counts_on_chip(launch: Launch) -> str:
    if (requests := launch.counters["global_atomic_requests"]) > BINS * launch.counters["blocks"]:
        return f"But {requests:,} atomics queue up in global memory. Count in shared memory, and add each total once."
    return _coalesces(launch)


EXERCISES = {
    "add_ten": _OnGpu(_add_ten, _takes_one_element),
    "multiply": _OnGpu(_multiply, _takes_one_element),
    "addition_table": _OnGpu(_addition_table, _takes_one_element),
    "negate": _OnGpu(_negate, _coalesces),
    "two_jobs": _OnGpu(_two_jobs, _does_not_diverge),
    "window_sums": _OnGpu(_window_sums, _loads_once),
    "flip": _OnGpu(_flip, _has_no_conflicts),
    "block_sums": _OnGpu(_block_sums, _is_a_tidy_tree),
    "warp_totals": _OnGpu(_warp_totals, _stays_in_registers),
    "positives_first": _OnGpu(_positives_first, _stays_in_registers),
    "histogram": _OnGpu(_histogram, _counts_on_chip),
}
