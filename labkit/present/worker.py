"""A process for the lecturer's code, so that a loop or a crash in it cannot take the page down.

``python -m labkit.present.worker`` answers each line of JSON on its input with one on its output.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from labkit.present.scene import Value, built_in

LONGEST_RUN_SECONDS = 60


class Worker:
    """Runs one scene at a time. A process that has ended is replaced."""

    def __init__(self, seconds: float = LONGEST_RUN_SECONDS) -> None:
        self._seconds = seconds
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._why_ended = ""

    def start(self) -> subprocess.Popen[bytes]:
        """Wait until there is a process with its engines loaded."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert self._process.stdout
            self._process.stdout.readline()
        return self._process

    def run(self, kernel: str, launch: str, settings: Mapping[str, Value]) -> dict[str, Any]:
        with self._turn:
            process, self._why_ended = self.start(), "The code ended the process that ran it."
            assert process.stdin and process.stdout
            alarm = threading.Timer(
                self._seconds, self.stop, [f"The code ran for {self._seconds:g} s, so it was stopped."]
            )
            alarm.daemon = True
            alarm.start()
            try:
                process.stdin.write(json.dumps([kernel, launch, settings]).encode() + b"\n")
                process.stdin.flush()
                return dict(json.loads(process.stdout.readline()))
            except (OSError, ValueError):
                self.close()
                return {"error": f"{self._why_ended} The next run starts afresh."}
            finally:
                alarm.cancel()

    def stop(self, why: str = "Stopped.") -> None:
        """End the run that is under way, if one is."""
        if (process := self._process) and self._turn.locked():
            self._why_ended = why
            process.kill()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), process:  # Leaving the block closes its pipes and waits for it.
                pass


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which ends this process.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # The lecturer's code must not reach the two pipes by accident.
    os.dup2(2, 1)
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    from labkit.present.stage import perform

    for scene in built_in():  # This compiles or loads both engines, and all else that a first run would wait for.
        perform(scene.kernel, scene.launch, scene.settings)
    gc.collect()
    gc.freeze()  # Or each full collection would walk all of Numba's objects, and hold a slider up for 100 ms.
    replies.write(b"\n")
    replies.flush()
    for request in requests:
        replies.write(json.dumps(asdict(perform(*json.loads(request)))).encode() + b"\n")
        replies.flush()


def _end_with(parent: int) -> None:
    """If the server is killed while the code is in a loop, nothing else would end it."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    _serve()
