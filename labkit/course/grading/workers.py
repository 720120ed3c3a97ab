"""Marking on Dask. A job carries all that it needs, and its result comes back the same way: no disk is shared."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import psutil

from labkit.child import MEGABYTE, ChildProcess, StoppedError
from labkit.course.environment import child_environment
from labkit.course.grading.terms import Job, Marked
from labkit.course.settings import SETTINGS_FILE, CourseError, Settings
from labkit.errors import LabkitError

if TYPE_CHECKING:
    from distributed import Client, Future

TRIES = 4
"""For an answer whose process dies under it. The cause may be a passing one, or someone else's doing."""
CONNECT_SECONDS = 20
WORKER_WAIT_SECONDS = 120
BYTES_FOR_A_WORKER = 2_000_000_000

# Each worker has one core, and sums come out the same on any computer only if they are not shared among threads.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)

_LOCAL = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # A laptop may sleep.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
}


@dataclass(frozen=True)
class JobResult:
    key: str
    marked: Marked | None
    problem: str = ""


def start_marker(environment: dict[str, str]) -> ChildProcess:
    """It starts in no folder that others can write to: OpenCV's import puts the working folder on LD_LIBRARY_PATH."""
    variables = {**environment, **_ONE_THREAD, "MALLOC_ARENA_MAX": "2"}
    return ChildProcess(_prepare_marker, cwd=os.path.dirname(__file__), env=variables)


def _prepare_marker() -> Callable[[dict[str, Any]], dict[str, Any]]:
    def mark(job: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"marked": Job.from_dict(job).run().to_dict()}
        except LabkitError as error:
            return {"problem": str(error)}
        except Exception:
            return {"problem": f"labkit failed on this answer:\n{traceback.format_exc(limit=-3)}"}

    return mark


class _Markers:
    """The warm processes of one Dask worker. There are as many as it runs jobs at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[ChildProcess] = []
        self._busy: set[ChildProcess] = set()
        self.stopping = False
        """While this is set no process starts, so that the jobs in hand end at once."""
        self.environment: dict[str, str] | None = None
        """For local workers, taken beforehand: nbgrader changes the folder and the variables while they are at work."""

    @contextlib.contextmanager
    def borrow(self, fresh: bool) -> Iterator[ChildProcess]:
        with self._lock:
            if self.stopping:
                raise CourseError("The run was stopped.")
            reused = self._idle and not fresh
            marker = self._idle.pop() if reused else start_marker(self.environment or child_environment())
            self._busy.add(marker)
        try:
            yield marker
        finally:
            with self._lock:
                self._busy.discard(marker)
                if marker.resident_bytes():
                    self._idle.append(marker)

    def stop_all(self) -> None:
        with self._lock:
            self.stopping = True
            markers, self._idle = [*self._idle, *self._busy], []
        for marker in markers:
            marker.stop()


_markers = _Markers()


def mark_within_caps(job: str, seconds: int, megabytes: int) -> dict[str, Any]:
    """What a Dask worker runs, on a job in JSON. A cap or a crash gives a reply that says so."""
    fresh, problem = False, ""
    for _ in range(TRIES):
        with _markers.borrow(fresh) as marker:
            used = marker.ready
            try:
                reply = marker.call(json.loads(job), seconds, megabytes)
            except StoppedError as stopped:
                cause, detail = stopped.cause, str(stopped)
            else:
                if marker.resident_bytes() > 0.8 * megabytes * MEGABYTE:
                    marker.stop()
                return reply
        if cause == "time":
            return {"problem": f"Marking took over {seconds} s. See time_limit_seconds in {SETTINGS_FILE}."}
        if cause == "memory" and not used:  # Otherwise earlier answers may be to blame.
            return {"problem": f"Marking took over {megabytes} MB. See memory_limit_mb in {SETTINGS_FILE}."}
        fresh, problem = cause == "memory", f"The marking process died {TRIES} times. {detail}"
    return {"problem": problem}


def default_jobs() -> int:
    """One worker for each core, as far as memory goes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // BYTES_FOR_A_WORKER))


class Workers(contextlib.AbstractContextManager):
    """Local workers, or those of a scheduler. Nothing starts until there is something to mark."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        if jobs is not None and scheduler:
            raise CourseError(
                "--jobs is for local workers. With --scheduler, start as many `dask worker`s as you need."
            )
        self.jobs, self.scheduler = jobs or default_jobs(), scheduler
        self._client: Client | None = None
        self._stack = contextlib.ExitStack()

    def mark(self, jobs: Sequence[tuple[Job, Settings]]) -> Iterator[JobResult]:
        """Sends the jobs at once. The results follow in the order in which they are ready."""
        if not jobs:
            return iter(())
        client = self._client = self._client or (self._connect() if self.scheduler else self._start())
        run, keys = uuid.uuid4().hex[:8], {}
        for order, (job, settings) in enumerate(jobs):
            caps = (settings.time_limit_seconds, settings.memory_limit_mb)
            future = client.submit(
                mark_within_caps, json.dumps(job.to_dict()), *caps, key=f"mark-{run}-{order}", priority=-order
            )
            keys[future] = job.key
        return self._results(client, keys)

    @staticmethod
    def _results(client: Client, keys: dict[Future, str]) -> Iterator[JobResult]:
        from distributed import KilledWorker, as_completed

        for future in as_completed(list(keys), loop=client.loop):
            try:
                reply = future.result()
            except KilledWorker:
                reply = {"problem": "Every worker that took this answer died."}
            except Exception as error:
                if future.cancelled():
                    raise CourseError("The scheduler has gone. Run the same command to carry on.") from None
                reply = {"problem": f"The worker failed: {error!r}. Does it have the same labkit?"}
            marked = reply.pop("marked", None)
            yield JobResult(keys.pop(future), marked and Marked.from_dict(marked), **reply)
            future.release()

    def _start(self) -> Client:
        """Dask's own parts stay in this process, and speak in memory.

        A scheduler on a port would run code for anyone who can reach it, as students on a shared server can.
        """
        import dask
        from distributed import Client, LocalCluster
        from distributed.comm import inproc

        inproc.global_manager._ip = "127.0.0.1"  # Only a label, which Dask would find by routing to a public address.
        self._stack.enter_context(dask.config.set(_LOCAL))
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=self.jobs,
            processes=False,
            memory_limit=0,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        client = self._stack.enter_context(Client(self._stack.enter_context(cluster), set_as_default=False))
        _markers.stopping, _markers.environment = False, child_environment()
        self._stack.callback(_markers.stop_all)
        return client

    def _connect(self) -> Client:
        from distributed import Client

        try:
            client = self._stack.enter_context(Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, RuntimeError) as error:
            raise CourseError(f"Cannot reach a Dask scheduler at {self.scheduler}: {error}") from None
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise CourseError(f"The scheduler has no workers. Start one with: dask worker {self.scheduler}") from None
        return client

    def __exit__(self, *_: object) -> None:
        self._client = None
        self._stack.close()
