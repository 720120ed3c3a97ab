"""Compiling the one function of an engine that Python calls, with a cache on disk."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import numba
from numba.core import event

from labkit.display import running_shell
from labkit.runtime.native.functions import OPTIONS
from labkit.runtime.native.structs import Address

_HERE = Path(__file__).parent


class _Announcer(event.Listener):
    """Tells whoever is watching why their first launch is slow. Numba calls it only if its cache misses."""

    def __init__(self) -> None:
        self._wanted = running_shell() is not None or (sys.stderr is not None and sys.stderr.isatty())

    def on_start(self, happening: object) -> None:
        if self._wanted:
            print("Compiling the simulator for this computer. This takes about half a minute, once.", file=sys.stderr)
        self._wanted = False

    def on_end(self, happening: object) -> None:
        pass


def compile_entry(function: Callable[[Address], int], sources: Iterable[Path]) -> Callable[[Address], int]:
    """``sources`` are the files, outside this package, whose contents the native code depends on."""
    # Numba notices edits only to the file of the cached function. Its name is part of the cache's key, though.
    paths = [*sources, *sorted(_HERE.glob("*.py")), _HERE.parents[1] / "compiler" / "types.py"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    with event.install_listener("numba:compile", _Announcer()):
        return numba.njit("int64(int64)", cache=True, nogil=True, **OPTIONS)(function)
