"""The dispatch queue, after HSA: a command is a packet in a queue, and a signal tells the host when it is done.

The work itself is done when it is enqueued, which is also when a fault is raised. Only its simulated time is deferred.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from labkit.opencl.constants import Queryable, command_execution_status, command_queue_properties
from labkit.opencl.errors import LogicError
from labkit.opencl.platforms import Context, Device
from labkit.runtime import queues
from labkit.runtime.launch import duration
from labkit.runtime.queues import Notifier
from labkit.simt.record import GpuLaunch, Triple

PACKETS_KEPT = 256
"""As in a real ring buffer, a new packet takes the place of the oldest."""

PacketType = Literal["kernel dispatch", "copy", "barrier"]


class Times(NamedTuple):
    """Simulated nanoseconds since the context was made."""

    queued: int
    """The host wrote the packet."""
    submit: int
    """It reached the head of its queue, and the signals that it depends on had come."""
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Signal:
    """A counter that the device lowers from 1 to 0 when a packet is done."""

    _done: Notifier

    @property
    def value(self) -> int:
        """As the host sees it now, on the simulated clock."""
        return int(Notifier().place().seconds_until(self._done) > 0)

    def wait(self) -> None:
        waiting = queues.Queue()
        waiting.wait_for(self._done)
        waiting.sync()

    def __repr__(self) -> str:
        return f"<Signal {self.value}>"


@dataclass(frozen=True, eq=False, repr=False)
class Packet:
    index: int
    """Its place among all the packets of its queue."""
    type: PacketType
    name: str
    """The kernel's, or a few words for a copy."""
    resource: queues.Resource | None
    """What it keeps busy."""
    times: Times
    completion_signal: Signal
    depends_on: tuple[Signal, ...]
    nbytes: int = 0
    launch: GpuLaunch | None = None
    kernarg: Mapping[str, object] = field(default_factory=dict)

    @property
    def workgroup_size(self) -> Triple | None:
        return self.launch.block if self.launch else None

    @property
    def grid_size(self) -> tuple[int, ...] | None:
        """In work-items."""
        return tuple(map(math.prod, zip(self.launch.grid, self.launch.block, strict=True))) if self.launch else None

    @property
    def group_segment_size(self) -> int:
        """Bytes of local memory for each work-group."""
        return self.launch.occupancy.shared_bytes if self.launch else 0

    def __repr__(self) -> str:
        rows: dict[str, object] = {"bytes": f"{self.nbytes:,}"} if self.type == "copy" else {}
        if self.launch:
            rows = {name: getattr(self, name) for name in ("grid_size", "workgroup_size", "group_segment_size")}
            rows["kernarg"] = ", ".join(f"{name}={value}" for name, value in self.kernarg.items())
        if self.depends_on:
            rows["depends_on"] = list(self.depends_on)
        rows["completion_signal"] = self.completion_signal.value
        rows["simulated times"] = ", ".join(f"{name} {duration(at / 1e9)}" for name, at in self.times._asdict().items())
        return "\n".join(
            [f"packet {self.index}: {self.type}, {self.name}", *(f"  {k:<20}{v}" for k, v in rows.items())]
        )


@dataclass(frozen=True, eq=False)
class Event(Queryable):
    """The host's handle on one packet."""

    command_queue: CommandQueue
    packet: Packet

    def wait(self) -> None:
        self.packet.completion_signal.wait()

    @property
    def launch(self) -> GpuLaunch:
        """The record that every labkit launch gives, with its cycles, counters and warps."""
        if self.packet.launch is None:
            raise LogicError("INVALID_EVENT", f"This event is for a {self.packet.type}, not for a kernel.")
        return self.packet.launch

    @property
    def command_execution_status(self) -> int:
        now, times = self.command_queue.context.nanoseconds_until(Notifier().place()), self.packet.times
        return command_execution_status(sum(now < at for at in (times.submit, times.start, times.end)))

    @property
    def profile(self) -> Times:
        if not self.command_queue.properties & command_queue_properties.PROFILING_ENABLE:
            detail = "Make the queue with properties=cl.command_queue_properties.PROFILING_ENABLE."
            raise LogicError("PROFILING_INFO_NOT_AVAILABLE", detail)
        return self.packet.times

    def get_profiling_info(self, param: str) -> int:
        return int(getattr(self.profile, param))

    def __repr__(self) -> str:
        return f"<Event of packet {self.packet.index}: {self.packet.name}>"


def wait_for_events(events: Iterable[Event]) -> None:
    for event in checked_events(events):
        event.wait()


def checked_events(events: Iterable[Event] | None) -> list[Event]:
    listed = list(events) if isinstance(events, Iterable) else [] if events is None else [None]
    if not all(isinstance(each, Event) for each in listed):
        raise LogicError("INVALID_EVENT_WAIT_LIST", "A list of events is needed, as in wait_for=[event].")
    return listed


class CommandQueue:
    """Its packets run in order. Use two queues to overlap a copy with a kernel."""

    def __init__(self, context: Context, device: Device | None = None, properties: int | None = None) -> None:
        if not isinstance(context, Context) or (device is not None and device not in context.devices):
            raise LogicError("INVALID_DEVICE", "A queue takes a context, and perhaps one of that context's devices.")
        self.context, self.device, self.properties = context, device or context.devices[0], properties or 0
        self.packets: deque[Packet] = deque(maxlen=PACKETS_KEPT)
        self.write_index = 0
        """How many packets the host has written."""
        self._timeline = queues.Queue()

    @property
    def read_index(self) -> int:
        """How many packets the device has taken up by now, on the simulated clock."""
        now = self.context.nanoseconds_until(Notifier().place())
        return self.write_index - sum(packet.times.start > now for packet in self.packets)

    def submit(
        self,
        kind: PacketType,
        name: str,
        resource: queues.Resource | None,
        seconds: float,
        wait_for: Iterable[Event] | None,
        **contents: object,
    ) -> Event:
        """Write a packet, and ring the doorbell."""
        signals = tuple(event.packet.completion_signal for event in checked_events(wait_for))
        queued = Notifier().place()
        for signal in signals:
            self._timeline.wait_for(signal._done)
        at_head = Notifier().place(self._timeline)
        if resource:
            queues.use(self._timeline, resource, seconds)
        done = Notifier().place(self._timeline)
        first, ready, end = map(self.context.nanoseconds_until, (queued, at_head, done))
        start = end - round(seconds * 1e9)
        times = Times(first, ready, start if start > ready + 1 else ready, end)  # One nanosecond is only rounding.
        packet = Packet(self.write_index, kind, name, resource, times, Signal(done), signals, **contents)  # type: ignore[arg-type]
        self.packets.append(packet)
        self.write_index += 1
        return Event(self, packet)

    def flush(self) -> None:
        """Nothing to do: each packet is handed to the device as it is written."""

    def finish(self) -> None:
        self._timeline.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.finish()


def checked_queue(queue: object) -> CommandQueue:
    if not isinstance(queue, CommandQueue):
        raise LogicError("INVALID_COMMAND_QUEUE", f"The first argument must be a queue, not a {type(queue).__name__}.")
    return queue
