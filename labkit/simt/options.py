"""The choices that a lesson can change without changing the device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from labkit.errors import LabkitError

SCHEDULERS = ("round-robin", "greedy-then-oldest", "two-level", "prefetch-aware")
RECONVERGENCES = ("post-dominator", "exit")


@dataclass(frozen=True)
class Options:
    scheduler: str = "greedy-then-oldest"
    reconvergence: str = "post-dominator"
    optimise: bool = True


_chosen: ContextVar[Options | None] = ContextVar("labkit_gpu_options", default=None)


def current() -> Options:
    return _chosen.get() or Options()


@contextmanager
def options(
    *, scheduler: str | None = None, reconvergence: str | None = None, optimise: bool | None = None
) -> Iterator[Options]:
    """Choose the warp scheduler, the reconvergence policy or plain code for the launches inside a ``with`` block."""
    for name, given, known in (("scheduler", scheduler, SCHEDULERS), ("reconvergence", reconvergence, RECONVERGENCES)):
        if given is not None and given not in known:
            raise LabkitError(f"{name} is {given!r}, but it must be one of {', '.join(map(repr, known))}.")
    outer = current()
    token = _chosen.set(
        replace(
            outer,
            scheduler=scheduler or outer.scheduler,
            reconvergence=reconvergence or outer.reconvergence,
            optimise=outer.optimise if optimise is None else bool(optimise),
        )
    )
    try:
        yield current()
    finally:
        _chosen.reset(token)
