"""This computer's memory for the state of a launch.

The operating system takes long to hand out fresh pages, so one launch leaves its first `KEPT_BYTES` for the next.
"""

from __future__ import annotations

import numpy as np

from labkit.runtime.memory import padded
from labkit.runtime.native.structs import address_of
from labkit.simt.device import MB
from labkit.simt.engine.codes import HOST_LINE

KEPT_BYTES = 128 * MB
_spare: list[np.ndarray] = []


class Workspace:
    def __init__(self) -> None:
        try:
            self._reused = _spare.pop()
        except IndexError:
            self._reused = np.empty(KEPT_BYTES, np.uint8)
        self._used = -address_of(self._reused) % HOST_LINE
        self._fresh: list[np.ndarray] = []

    def take(self, nbytes: int, *, zeroed: bool = False, rarely_used: bool = False) -> np.ndarray:
        """Bytes that start on a cache line of the host, and last until `close`."""
        start, end = self._used, self._used + padded(nbytes, HOST_LINE)
        if rarely_used or end > KEPT_BYTES:
            self._fresh.append((np.zeros if zeroed else np.empty)(nbytes + HOST_LINE, np.uint8))
            return self._fresh[-1][-address_of(self._fresh[-1]) % HOST_LINE :][:nbytes]
        if zeroed:
            self._reused[start:end] = 0
        self._used = end
        return self._reused[start : start + nbytes]

    def close(self) -> None:
        _spare[:] = [self._reused]
