"""Device tables in general, and the choice of the one that launches use."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

from labkit.errors import LabkitError

Origin = Literal["published", "fitted", "assumed"]

DEFAULT_STEP_LIMIT = 1_000_000_000
"""Loop control and jumps are steps too, so this leaves room for 500 million operations of the kernel's own."""


def parameter(unit: str, origin: Origin, meaning: str, default: Any = dataclasses.MISSING) -> Any:
    """One row of a device table. A row that was added after a release has a default."""
    return field(default=default, metadata={"unit": unit, "origin": origin, "meaning": meaning})


@dataclass(frozen=True)
class Parameter:
    """A row of a device table with its value, for showing."""

    name: str
    value: float
    unit: str
    origin: Origin
    meaning: str


@dataclass(frozen=True, kw_only=True)
class Device:
    """A table of parameters. Each machine has a subclass whose rows are declared with `parameter`."""

    machine: ClassVar[str]
    timing_model: ClassVar[int] = 1
    """The version of the machine's timing model. It goes up with each release in which any cycle count changes."""

    name: str
    assumed: frozenset[str] = frozenset()
    """Rows that are only assumed for this preset, whatever they are for the machine's first preset."""

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                row.name,
                getattr(self, row.name),
                row.metadata["unit"],
                "assumed" if row.name in self.assumed else row.metadata["origin"],
                row.metadata["meaning"],
            )
            for row in dataclasses.fields(self)
            if row.metadata
        ]


SomeDevice = TypeVar("SomeDevice", bound=Device)

_presets: dict[str, Device] = {}
_chosen: ContextVar[Mapping[str, Device]] = ContextVar("labkit_devices")
_step_limit: ContextVar[int] = ContextVar("labkit_step_limit", default=DEFAULT_STEP_LIMIT)


def register(preset: SomeDevice) -> SomeDevice:
    """Make a preset available by name."""
    _presets[preset.name] = preset
    return preset


@contextmanager
def device(choice: str | Device, step_limit: int | None = None) -> Iterator[Device]:
    """Run the launches inside a ``with`` block on a preset, or on a table of your own."""
    table = choice if isinstance(choice, Device) else _presets.get(str(choice).lower())
    if table is None:
        raise LabkitError(f"There is no device {choice!r}. The presets are {', '.join(sorted(_presets))}.")
    chosen = _chosen.set({**_chosen.get({}), table.machine: table})
    try:
        with limited(_step_limit.get() if step_limit is None else step_limit):
            yield table
    finally:
        _chosen.reset(chosen)


@contextmanager
def limited(step_limit: int) -> Iterator[None]:
    if not 0 < step_limit < 2**62:
        raise LabkitError(f"step_limit is {step_limit}, but it must be a positive 62-bit number.")
    limit = _step_limit.set(int(step_limit))
    try:
        yield
    finally:
        _step_limit.reset(limit)


def chosen(default: SomeDevice) -> SomeDevice:
    """The table in force for the machine that ``default`` belongs to."""
    table = _chosen.get({}).get(default.machine)
    return table if isinstance(table, type(default)) else default


def all_chosen() -> tuple[Device, ...]:
    return tuple(_chosen.get({}).values())


def step_limit() -> int:
    return _step_limit.get()
