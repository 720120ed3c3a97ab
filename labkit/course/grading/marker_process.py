"""A process that marks one answer after another, and the caps that are held over it from outside.

The simulator's native code cannot be interrupted, so only a process of its own can be stopped at a cap. It stays warm
between answers, and ends when its parent does. The two speak JSON, one message a line.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Mapping
from typing import IO, Any

import psutil

from labkit.errors import LabkitError

START_SECONDS = 1800
"""Enough to compile the engines on a slow and busy computer."""
LOOK_SECONDS = 0.1
MEGABYTE = 1_000_000

# Each worker has one core, and sums come out the same on any computer only if they are not shared among threads.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)


class StoppedError(Exception):
    """The process is gone, for a cause that is "time", "memory" or "crash"."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(detail)
        self.cause = cause


class MarkerProcess:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
        self._process = psutil.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Not a folder that others can write to: OpenCV's import puts the working folder on LD_LIBRARY_PATH.
            cwd=os.path.dirname(__file__),
            env={**environment, **_ONE_THREAD, "MALLOC_ARENA_MAX": "2"},
        )
        self._replies: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._replies), daemon=True).start()
        self.used = False
        self.peak_bytes = 0

    def mark(self, job: str, seconds: float, megabytes: float) -> dict[str, Any]:
        """The reply to one job. The time that the process takes to start does not count against `seconds`."""
        if not self.used:
            self._wait(START_SECONDS, float("inf"))
        self.used, self.peak_bytes = True, 0
        with contextlib.suppress(OSError, ValueError):  # If it has died, waiting will say so.
            self._process.stdin.write(job.encode() + b"\n")
            self._process.stdin.flush()
        return self._wait(seconds, megabytes)

    def _wait(self, seconds: float, megabytes: float) -> dict[str, Any]:
        deadline = time.monotonic() + seconds
        while True:
            with contextlib.suppress(queue.Empty):
                if (line := self._replies.get(timeout=LOOK_SECONDS)).endswith(b"\n"):
                    return json.loads(line)
                raise StoppedError("crash", self.stop())
            self.peak_bytes = max(self.peak_bytes, self.resident_bytes())
            if self.peak_bytes > megabytes * MEGABYTE:
                raise StoppedError("memory", self.stop())
            if time.monotonic() > deadline:
                raise StoppedError("time", self.stop())

    def resident_bytes(self) -> int:
        try:
            # On Windows, a virtual environment's python.exe only starts the real one.
            family = self._process.children() if sys.platform == "win32" else []
            return sum(process.memory_info().rss for process in [self._process, *family])
        except psutil.Error:
            return 0

    def stop(self) -> str:
        """Ends the process, and returns its last words."""
        with contextlib.suppress(psutil.Error):
            for process in [*self._process.children(recursive=True), self._process]:
                process.kill()
        status = self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        with contextlib.suppress(ValueError), self._log:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 500, 0))
            return f"Its status was {status}. {self._log.read().decode(errors='replace')}".strip()
        return ""


def _forward(stream: IO[bytes], lines: queue.Queue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    # The pipes are moved aside, so that nothing which a library prints, or starts, can get at them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: queue.Queue[bytes] = queue.Queue()

    def listen() -> None:
        _forward(requests, jobs)
        os._exit(0)  # The parent has gone, and nobody waits for the answer in hand.

    def reply(message: dict[str, Any]) -> None:
        replies.write(json.dumps(message).encode() + b"\n")
        replies.flush()

    threading.Thread(target=listen, daemon=True).start()
    from labkit.course.grading.terms import Job

    reply({})
    while line := jobs.get():
        try:
            reply({"marked": Job.from_dict(json.loads(line)).run().to_dict()})
        except LabkitError as error:
            reply({"problem": str(error)})
        except Exception:
            reply({"problem": f"labkit failed on this answer:\n{traceback.format_exc(limit=-3)}"})


if __name__ == "__main__":
    _serve()
