"""The pipeline in simulated time: when each frame is taken, finished and handed on, by its threads' rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labkit.labs.stream.threads import StreamError


@dataclass(frozen=True)
class Station:
    """A module, as far as time goes. The first is the source, and its queue does not count."""

    name: str
    seconds: Sequence[float]
    """For each batch in turn. A shorter list repeats."""
    queue: int = 4
    workers: int = 1
    batch: int = 1

    def __post_init__(self) -> None:
        if not all(type(count) is int and count > 0 for count in (self.queue, self.workers, self.batch)):
            raise StreamError(f"The queue, workers and batch of {self.name} must be whole numbers from 1 up.")
        if (
            not isinstance(self.seconds, Sequence)
            or not self.seconds
            or not all(0 < n < math.inf for n in self.seconds)
        ):
            raise StreamError(f"The seconds of {self.name} must be a list of one or more numbers above 0.")

    @property
    def capacity(self) -> float:
        """Frames a second, if it never had to wait."""
        return self.workers * self.batch / float(np.mean(self.seconds))


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """Each table is stations x frames, in simulated seconds."""

    stations: tuple[Station, ...]
    camera_fps: float
    taken: np.ndarray
    """Out of the station's queue."""
    started: np.ndarray
    finished: np.ndarray
    handed_on: np.ndarray

    @property
    def frames(self) -> int:
        return self.taken.shape[1]

    @property
    def seconds(self) -> float:
        return float(self.handed_on[-1, -1])

    @property
    def throughput(self) -> float:
        """Frames a second over the whole run, with filling and draining."""
        return self.frames / self.seconds

    @property
    def latencies(self) -> np.ndarray:
        """From when the camera took each frame, or for a file from when the source began to read it, to the end."""
        return self.handed_on[-1] - (np.arange(self.frames) / self.camera_fps if self.camera_fps else self.taken[0])

    @property
    def bottleneck(self) -> str:
        slowest = min(self.stations, key=lambda station: station.capacity)
        return "the camera" if 0 < self.camera_fps < slowest.capacity else slowest.name

    def batches(self, place: int) -> list[tuple[int, int]]:
        """The first and the last frame of each of a station's batches."""
        size = self.stations[place].batch
        return [(first, min(first + size, self.frames) - 1) for first in range(0, self.frames, size)]

    def shares(self, place: int) -> tuple[float, float]:
        """The parts of its workers' time for which a station is busy, and blocked with a result that cannot leave."""
        lasts, whole = [last for _, last in self.batches(place)], self.seconds * self.stations[place].workers
        started, finished, handed_on = (table[place, lasts] for table in (self.started, self.finished, self.handed_on))
        return float((finished - started).sum() / whole), float((handed_on - finished).sum() / whole)

    def queue_lengths(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """The times at which the queue in front of a station changes, and its length from each of them."""
        arrived, left = self.handed_on[place - 1] if place else self.taken[0], self.taken[place]
        times = np.union1d(arrived, left)
        return times, np.searchsorted(arrived, times, "right") - np.searchsorted(left, times, "right")

    @property
    def summary(self) -> str:
        return (
            f"{self.frames:,} frames at {self.throughput:,.1f} a second, simulated. Latency is "
            f"{self.latencies.mean() * 1e3:,.1f} ms on average, and {self.latencies.max() * 1e3:,.1f} ms at worst. "
            f"The bottleneck is {self.bottleneck}."
        )

    def table(self) -> list[str]:
        lines = [f"{'module':<12}{'workers':>8}{'frames/s':>10}{'busy':>6}{'blocked':>9}{'longest queue':>15}"]
        for place, station in enumerate(self.stations):
            busy, blocked = self.shares(place)
            queue = f"{self.queue_lengths(place)[1].max()} of {station.queue}" if place else ""
            lines.append(
                f"{station.name:<12}{station.workers:>8}{station.capacity:>10,.1f}{busy:>6.0%}{blocked:>9.0%}{queue:>15}"
            )
        return lines

    def __repr__(self) -> str:
        return "\n".join([self.summary, *self.table()])


def simulate(stations: Sequence[Station], frames: int, camera_fps: float = 0.0) -> Schedule:
    """Each time is the latest of the few that it waits for, so each station advances as far as those are known."""
    if not stations or type(frames) is not int or frames < 1 or not 0 <= camera_fps < math.inf:
        raise StreamError("A schedule needs at least one station and one frame, and a camera_fps of 0 or more.")
    arrivals = [frame / camera_fps if camera_fps else 0.0 for frame in range(frames)]
    progress = [_Progress(station, frames) for station in stations]
    while len(progress[-1].handed_on) < frames:
        for place, each in enumerate(progress):
            each.take(progress[place - 1].handed_on if place else arrivals)
            each.hand_on(progress[place + 1] if place + 1 < len(progress) else None)
    tables = zip(*((each.taken, each.started, each.finished, each.handed_on) for each in progress), strict=True)
    return Schedule(tuple(stations), camera_fps, *map(np.array, tables))


class _Progress:
    def __init__(self, station: Station, frames: int) -> None:
        self.station, self.frames = station, frames
        self.taken: list[float] = []
        self.started: list[float] = []
        self.finished: list[float] = []
        self.handed_on: list[float] = []

    def take(self, arrived: Sequence[float]) -> None:
        """A frame waits for its own arrival, for the frame before it, and for a worker to hand on its last batch."""
        station = self.station
        for frame in range(len(self.taken), len(arrived)):
            batch, position = divmod(frame, station.batch)
            freed_by = (batch - station.workers + 1) * station.batch - 1
            if freed_by >= len(self.handed_on):
                return
            now = max(arrived[frame], self.handed_on[freed_by] if freed_by >= 0 else 0.0, *self.taken[-1:])
            self.taken.append(now)
            if position == station.batch - 1 or frame == self.frames - 1:
                self.started += [now] * (position + 1)
                self.finished += [now + station.seconds[batch % len(station.seconds)]] * (position + 1)

    def hand_on(self, onward: _Progress | None) -> None:
        """A result waits for the result before it, and for room in the next queue."""
        for frame in range(len(self.handed_on), len(self.finished)):
            room = 0.0
            if onward and (ahead := frame - onward.station.queue) >= 0:
                if ahead >= len(onward.taken):
                    return
                room = onward.taken[ahead]
            self.handed_on.append(max(self.finished[frame], room, *self.handed_on[-1:]))
