"""The right answers to the formulas. Students' copies of labkit leave this file out."""

from __future__ import annotations


def frame_rate(pre_ms: float, pre_workers: int, infer_ms: float, batch: int, draw_ms: float, workers: int) -> float:
    return 1000 * min(pre_workers / pre_ms, batch / infer_ms, workers / draw_ms)


def pass_through(arrived: float, free: float, work: float, room: float) -> tuple[float, float]:
    start = max(arrived, free)
    return start, max(start + work, room)


def batch_latency(frame: int, batch: int, camera_fps: float, infer_ms: float) -> float:
    return (batch - 1 - frame % batch) * 1000 / camera_fps + infer_ms
