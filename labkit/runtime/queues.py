"""When copies and launches happen, in simulated time."""

from __future__ import annotations

from typing import ClassVar, Literal, Self

from labkit.errors import KernelError

Resource = Literal["cores", "link"]

_PICOSECONDS = 10**12
"""Clocks count whole picoseconds, so that a duration does not depend on what ran before it."""


class Queue:
    """Copies and launches that happen in order while the host carries on.

    The card runs one kernel and one host copy at a time (assumed), so it takes two queues to overlap those.
    """

    _busy_until: ClassVar[dict[str, int]] = {"host": 0, "cores": 0, "link": 0}

    def __init__(self) -> None:
        self._time = 0

    def sync(self) -> None:
        """Make the host wait for everything in the queue."""
        self._busy_until["host"] = self._now()

    def wait_for(self, mark: Notifier) -> None:
        """Hold back later work in this queue until the mark has been reached."""
        self._time = max(self._time, mark._time or 0)

    def _now(self) -> int:
        return max(self._time, self._busy_until["host"])

    def _occupy(self, resource: Resource, seconds: float) -> None:
        self._time = max(self._now(), self._busy_until[resource]) + round(seconds * _PICOSECONDS)
        self._busy_until[resource] = self._time


def use(queue: Queue | None, resource: Resource, seconds: float) -> None:
    """Work that names no queue blocks the host."""
    chosen = queue or Queue()
    chosen._occupy(resource, seconds)
    if queue is None:
        chosen.sync()


def sync_all() -> None:
    """Make the host wait for every queue."""
    Queue._busy_until["host"] = max(Queue._busy_until.values())


class Notifier:
    """A mark in a queue, for timing what lies between two of them."""

    def __init__(self) -> None:
        self._time: int | None = None

    def place(self, queue: Queue | None = None) -> Self:
        self._time = (queue or Queue())._now()
        return self

    def seconds_until(self, later: Notifier) -> float:
        """Simulated seconds from this notifier to another."""
        if self._time is None or later._time is None:
            raise KernelError("launch", "Place both notifiers before asking for the time between them.")
        return (later._time - self._time) / _PICOSECONDS
