"""The one function that Python calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path

from labkit.mlu.engine import scheduler
from labkit.mlu.engine.tables import MACHINE
from labkit.runtime.native.entry import compile_entry
from labkit.runtime.native.functions import record
from labkit.runtime.native.structs import Address

_ENGINE = Path(__file__).parent
_SOURCES = [
    *sorted(_ENGINE.glob("*.py")),
    *(_ENGINE.parent / name for name in ("costs.py", "device.py", "intrinsics.py")),
    _ENGINE.parent.parent / "compiler" / "arithmetic.py",
]


def advance(machine: Address) -> int:
    return scheduler.advance(record(MACHINE, machine, 0))


@cache
def load() -> Callable[[Address], int]:
    return compile_entry(advance, _SOURCES)
