"""The one function that Python calls, and its cache on disk."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numba
from numba.core import event

from labkit.compiler.cells import running_shell
from labkit.mlu.engine import scheduler
from labkit.mlu.engine.native import OPTIONS, record
from labkit.mlu.engine.structs import Address
from labkit.mlu.engine.tables import MACHINE

_ENGINE = Path(__file__).parent
_SOURCES = [
    *sorted(_ENGINE.glob("*.py")),
    *(_ENGINE.parent / name for name in ("costs.py", "device.py", "intrinsics.py")),
    *(_ENGINE.parent.parent / "compiler" / name for name in ("arithmetic.py", "types.py")),
]


def advance(machine: Address) -> int:
    return scheduler.advance(record(MACHINE, machine, 0))


class _Announcer(event.Listener):
    """Tells whoever is watching why their first launch is slow. Numba calls it only if its cache misses."""

    def __init__(self) -> None:
        self._wanted = running_shell() is not None or (sys.stderr is not None and sys.stderr.isatty())

    def on_start(self, happening: object) -> None:
        if self._wanted:
            print("Compiling the simulator for this computer. This takes about a minute, once.", file=sys.stderr)
        self._wanted = False

    def on_end(self, happening: object) -> None:
        pass


@cache
def load() -> Callable[[Address], int]:
    # Numba notices edits only to the file of the cached function. Its name is part of the cache's key, though.
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()
    advance.__qualname__ = f"advance_{digest[:16]}"
    with event.install_listener("numba:compile", _Announcer()):
        return numba.njit("int64(int64)", cache=True, nogil=True, **OPTIONS)(advance)
