"""The right answers to the formulas. Students' copies of labkit leave this file out."""

from __future__ import annotations

from collections.abc import Sequence

from labkit.labs.gpu_inside import GROUP, WARPS


def split(active: int, votes: int) -> tuple[int, int]:
    taken = active & votes
    return (taken, active & ~votes) if taken else (active, 0)


def _first_ready(ready: int, warps: Sequence[int]) -> int:
    return next((warp for warp in warps if ready >> warp & 1), -1)


def _in_turn(last: int, count: int = WARPS) -> list[int]:
    return [(last + step) % count for step in range(1, count + 1)]


def round_robin(ready: int, last: int) -> int:
    return _first_ready(ready, _in_turn(last))


def greedy_then_oldest(ready: int, last: int) -> int:
    return _first_ready(ready, [last, *range(WARPS)])


def two_level(ready: int, last: int) -> int:
    first = last - last % GROUP
    return _first_ready(ready, [*(first + warp for warp in _in_turn(last, GROUP)), *_in_turn(first + GROUP - 1)])
