"""Whether a fault that a real card would run through stops the launch, or is only listed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, get_args

from labkit.errors import KernelError, LabkitError
from labkit.runtime.launch import Notice

Mode = Literal["strict", "warn"]
MODES: tuple[Mode, ...] = get_args(Mode)

_mode: ContextVar[Mode] = ContextVar("labkit_checks", default="strict")


@contextmanager
def checks(mode: Mode) -> Iterator[None]:
    """Choose how the launches inside a ``with`` block treat a fault that a real card would run through.

    Under "strict", the default, it raises `KernelError`. Under "warn" the launch goes on, inside simulated memory,
    and `Launch.warnings` lists each fault once for its line. Marking is always strict.
    """
    if mode not in MODES:
        raise LabkitError(f'checks is given {mode!r}, but it must be "strict" or "warn".')
    token = _mode.set(mode)
    try:
        yield
    finally:
        _mode.reset(token)


def warn_only() -> bool:
    """Whether a launch made now would go on after such a fault."""
    return _mode.get() == "warn"


def as_notice(fault: KernelError) -> Notice:
    """The entry of `Launch.warnings` for a fault that the launch ran through."""
    assert fault.location, "only a fault of a running kernel can be run through"
    where = f" ({fault.actor})" if fault.actor else ""
    return Notice(fault.location, f"{fault.kind}{where}: {fault.detail}", fault.kind)
