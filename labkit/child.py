"""A child process that answers one request after another, within limits of time and memory.

The simulator's native code cannot be interrupted, so only a process of its own can be stopped. The child stays warm
between requests. The two speak JSON, one message a line.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import pkgutil
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import IO, Any

import psutil

from labkit.errors import LabkitError

START_SECONDS = 1800
"""Enough to compile the engines on a slow and busy computer."""
POLL_SECONDS = 0.1
MEGABYTE = 1_000_000


class StoppedError(LabkitError):
    """The process is gone, for a cause that is "time", "memory" or "crash"."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(detail)
        self.cause = cause


class ChildProcess:
    def __init__(self, prepare: Callable[[], Callable[[Any], Any]], **options: Any) -> None:
        """The child calls `prepare` once, for the function that answers a request. `options` are those of Popen."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
        command = [sys.executable, "-P", "-m", __name__, f"{prepare.__module__}:{prepare.__name__}"]
        pipe = subprocess.PIPE
        self._process = psutil.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, **options)
        self._replies: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._replies), daemon=True).start()
        self.ready = False

    def wait_until_ready(self) -> None:
        self.ready = self.ready or self._wait(START_SECONDS, math.inf)

    def call(self, request: Any, seconds: float, megabytes: float = math.inf) -> Any:
        """The time that the process takes to start does not count against `seconds`."""
        self.wait_until_ready()
        with contextlib.suppress(OSError, ValueError):  # If it has died, waiting will say so.
            _send(self._process.stdin, request)
        return self._wait(seconds, megabytes)

    def _wait(self, seconds: float, megabytes: float) -> Any:
        deadline = time.monotonic() + seconds
        while True:
            with contextlib.suppress(queue.Empty):
                if (line := self._replies.get(timeout=POLL_SECONDS)).endswith(b"\n"):
                    return json.loads(line)
                raise StoppedError("crash", self.stop())
            if self.resident_bytes() > megabytes * MEGABYTE:
                raise StoppedError("memory", self.stop())
            if time.monotonic() > deadline:
                raise StoppedError("time", self.stop())

    def resident_bytes(self) -> int:
        """It is 0 once the process has ended."""
        try:
            # On Windows, a virtual environment's python.exe only starts the real one.
            family = self._process.children() if sys.platform == "win32" else []
            return sum(process.memory_info().rss for process in [self._process, *family])
        except psutil.Error:
            return 0

    def stop(self) -> str:
        """Ends the process, from any thread, and returns the end of what it wrote to stderr."""
        with contextlib.suppress(psutil.Error):
            for process in [self._process, *self._process.children(recursive=True)]:
                process.kill()
        status = self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        with contextlib.suppress(ValueError), self._log:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 500, 0))
            return f"Its status was {status}. {self._log.read().decode(errors='replace')}".strip()
        return ""


def _send(stream: IO[bytes], message: Any) -> None:
    stream.write(json.dumps(message).encode() + b"\n")
    stream.flush()


def _forward(stream: IO[bytes], lines: queue.Queue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _serve(prepare: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    # The pipes are moved aside, so that nothing which a library prints, or starts, can get at them.
    pipe, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[bytes] = queue.Queue()

    def listen() -> None:
        """Every system closes the pipe when the parent dies. The parent's id would not do: Windows never changes it."""
        _forward(pipe, requests)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    answer = pkgutil.resolve_name(prepare)()
    _send(replies, True)
    while line := requests.get():
        _send(replies, answer(json.loads(line)))


if __name__ == "__main__":
    _serve(sys.argv[1])
