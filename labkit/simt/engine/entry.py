"""The one function that Python calls."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from labkit.runtime.native.entry import compile_entry
from labkit.runtime.native.functions import record
from labkit.runtime.native.structs import Address
from labkit.simt.engine import codes, dispatcher
from labkit.simt.engine.state import MACHINE


def advance_gpu(machine: Address) -> int:
    return dispatcher.advance(record(MACHINE, machine, 0))


@cache
def load() -> Callable[[Address], int]:
    advance_gpu.__name__ = f"advance_gpu_{hashlib.sha256(repr(codes.BORROWED).encode()).hexdigest()[:8]}"
    return compile_entry(advance_gpu, sorted(Path(__file__).parent.glob("*.py")))
