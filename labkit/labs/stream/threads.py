"""Stages that really run side by side, joined by bounded queues. Order is kept, and any failure stops them all."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from labkit.errors import LabkitError

_GRACE_SECONDS = 5.0
"""How long a failed run waits for each other thread to put down its work."""


class StreamError(LabkitError):
    """A pipeline cannot start, or has stopped."""


@dataclass(frozen=True)
class Stage:
    name: str
    work: Callable[[list[Any]], Sequence[Any]]
    """Takes a batch of frames, and gives one result for each. Only the last batch may be short."""
    queue: int = 4
    workers: int = 1
    batch: int = 1

    def __post_init__(self) -> None:
        if not all(type(count) is int and 0 < count <= 256 for count in (self.queue, self.workers, self.batch)):
            raise StreamError(f"The queue, workers and batch of {self.name} must be whole numbers from 1 to 256.")


class _Stopped(Exception):
    """Another thread has failed."""


class _Run:
    """One lock guards all the state. A stage's work is done outside it."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.changed = stages, threading.Condition()
        self.queues: list[deque[Any]] = [deque() for _ in stages]
        self.taken, self.delivered = [0] * len(stages), [0] * len(stages)
        self.filling = [False] * len(stages)
        self.read, self.exhausted = 0, False
        self.doing: dict[int, str] = {}
        """By thread, while it is outside the lock."""
        self.error: BaseException | None = None

    def wait_until(self, ready: Callable[[], object]) -> None:
        self.changed.wait_for(lambda: self.error or ready())
        if self.error:
            raise _Stopped

    def fail(self, error: BaseException) -> None:
        with self.changed:
            self.error = self.error or error
            self.changed.notify_all()

    def guarded(self, body: Callable[..., None], *arguments: Any) -> None:
        try:
            body(*arguments)
        except _Stopped:
            pass
        except BaseException as cause:
            said = str(cause) if isinstance(cause, LabkitError) else f"{type(cause).__name__}: {cause}"
            error = StreamError(f"The pipeline stopped in {self.doing.get(threading.get_ident())}. {said}")
            error.__cause__ = cause
            self.fail(error)
        finally:
            self.doing.pop(threading.get_ident(), None)

    def put(self, place: int, frame: Any) -> None:
        """This wait is the back-pressure."""
        if place < len(self.stages):
            self.wait_until(lambda: len(self.queues[place]) < self.stages[place].queue)
            self.queues[place].append(frame)

    def has_passed(self, place: int, counts: Sequence[int]) -> bool:
        return self.exhausted and counts[place] == self.read

    def feed(self, frames: Iterable[Any]) -> None:
        me = threading.get_ident()
        self.doing[me] = "source, at frame 0"
        for frame in frames:
            with self.changed:
                del self.doing[me]
                self.put(0, frame)
                self.read += 1
                self.doing[me] = f"source, at frame {self.read}"
                self.changed.notify_all()
        with self.changed:
            self.exhausted = True
            self.changed.notify_all()

    def take(self, place: int) -> tuple[int, list[Any]]:
        """The number of a batch's first frame, and the batch. One worker fills at a time, so batches are runs."""
        queue, batch = self.queues[place], []
        with self.changed:
            self.wait_until(lambda: not self.filling[place])
            self.filling[place], first = True, self.taken[place]
            for _ in range(self.stages[place].batch):
                self.wait_until(lambda: queue or self.has_passed(place, self.taken))
                if queue:
                    batch.append(queue.popleft())
                    self.taken[place] += 1
                self.changed.notify_all()
            self.filling[place] = False
        return first, batch

    def deliver(self, place: int, first: int, results: Sequence[Any]) -> None:
        with self.changed:
            self.wait_until(lambda: self.delivered[place] == first)
            for result in results:
                self.put(place + 1, result)
                self.delivered[place] += 1
                self.changed.notify_all()

    def serve(self, place: int) -> None:
        stage, me = self.stages[place], threading.get_ident()
        while True:
            first, batch = self.take(place)
            if not (count := len(batch)):
                return
            span = f"frames {first} to {first + count - 1}" if count > 1 else f"frame {first}"
            self.doing[me] = f"{stage.name}, at {span}"
            results = list(stage.work(batch))
            if len(results) != count:
                raise StreamError(f"It gave {len(results)} results for a batch of {count}.")
            del self.doing[me]
            self.deliver(place, first, results)

    def watch(self, patience: float) -> None:
        with self.changed:
            while not (self.error or self.has_passed(-1, self.delivered)):
                if not self.changed.wait(patience):
                    stuck = "; ".join(sorted(self.doing.copy().values()))
                    self.fail(StreamError(f"Nothing has moved for {patience:g} s. Still at work: {stuck}."))


def run_stages(frames: Iterable[Any], stages: Sequence[Stage], patience: float = 300.0) -> int:
    """Send every frame through, and give their number. The run fails if nothing moves for `patience` seconds."""
    if not stages:
        raise StreamError("A pipeline needs at least one stage.")
    run = _Run(stages)
    jobs: list[tuple[Any, Any]] = [(run.feed, frames)]
    jobs += [(run.serve, place) for place, stage in enumerate(stages) for _ in range(stage.workers)]
    threads = [threading.Thread(target=run.guarded, args=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        run.watch(patience)
    except BaseException as interruption:
        run.fail(interruption)
    for thread in threads:
        thread.join(min(patience, _GRACE_SECONDS))
    if run.error:
        raise run.error
    return run.read
