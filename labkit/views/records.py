"""Finding the launches in whatever a view is given."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from labkit.runtime.launch import Launch, duration
from labkit.simt.record import GpuLaunch
from labkit.views.page import ViewError

MOST_COMPARED = 24


def launches_of(thing: Any) -> Sequence[Launch]:
    """The launches in a `Launch`, a list of them, or anything that has such a list as ``.launches``."""
    launches = (thing,) if isinstance(thing, Launch) else getattr(thing, "launches", thing)
    if not isinstance(launches, tuple | list) or not all(isinstance(each, Launch) for each in launches):
        raise ViewError(
            f"This view needs what a launch returns, but it was given a {type(thing).__name__}. "
            "Keep that, as in launch = kernel[...](...), and pass it in."
        )
    if not launches:
        raise ViewError("No kernel was launched, so there is nothing to show.")
    return launches


def longest(thing: Any) -> Launch:
    return max(launches_of(thing), key=lambda launch: launch.cycles)


def on_gpu(thing: Any, view: str) -> GpuLaunch:
    launch = longest(thing)
    if not isinstance(launch, GpuLaunch):
        raise ViewError(f"{view} is about warps, which the {launch.device.name} does not have. Try views.timeline.")
    return launch


def named(things: Any, view: str, most: int = MOST_COMPARED) -> dict[str, Any]:
    if not isinstance(things, Mapping) or not 1 <= len(things) <= most:
        raise ViewError(f'{view} needs a dict of 1 to {most} entries, as in {{"before": first, "after": second}}.')
    return {str(name): thing for name, thing in things.items()}


def described(launches: Sequence[Launch]) -> str:
    counts = Counter(f"{launch.kernel}[{launch.configuration}]" for launch in launches)
    names = ", ".join(name if count == 1 else f"{count:,} launches of {name}" for name, count in counts.items())
    cycles = sum(launch.cycles for launch in launches)
    seconds = sum(launch.seconds for launch in launches)
    return f"{names} on {launches[0].device.name}: {duration(seconds)} simulated ({cycles:,} cycles)."


def total(counters: Mapping[str, int], *names: str) -> int:
    return sum(counters.get(name, 0) for name in names)
