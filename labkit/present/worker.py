"""A process for the lecturer's code, so that a loop or a crash in it cannot take the page down."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from labkit.child import ChildProcess, StoppedError
from labkit.present.scene import Value, built_in

LONGEST_RUN_SECONDS = 60


class Worker:
    """Runs one scene at a time. A process that has ended is replaced."""

    def __init__(self, seconds: float = LONGEST_RUN_SECONDS) -> None:
        self._seconds = seconds
        self._turn = threading.Lock()
        self._process: ChildProcess | None = None
        self._why_ended = ""

    def start(self) -> ChildProcess:
        """Wait until there is a process with its engines loaded."""
        if self._process is None or not self._process.resident_bytes():
            self.close()
            self._process = ChildProcess(_prepare)
        self._process.wait_until_ready()
        return self._process

    def run(self, kernel: str, launch: str, settings: Mapping[str, Value]) -> dict[str, Any]:
        with self._turn:
            self._why_ended = "The code ended the process that ran it."
            try:
                return self.start().call([kernel, launch, settings], self._seconds)
            except StoppedError as stopped:
                if stopped.cause == "time":
                    self._why_ended = f"The code ran for {self._seconds:g} s, so it was stopped."
                return {"error": f"{self._why_ended} The next run starts afresh."}

    def stop(self, why: str = "Stopped.") -> None:
        """End the run that is under way, if one is."""
        if self._turn.locked():
            self._why_ended = why
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.stop()


def _prepare() -> Callable[[list], dict[str, Any]]:
    from labkit.present.stage import perform

    for scene in built_in():  # This compiles or loads both engines, and all else that a first run would wait for.
        perform(scene.kernel, scene.launch, scene.settings)
    gc.collect()
    gc.freeze()  # Or each full collection would walk all of Numba's objects, and hold a slider up for 100 ms.
    return lambda request: asdict(perform(*request))
