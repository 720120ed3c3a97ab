"""What a program's calls do to the simulated card. Work is done at once, and only its time waits in a queue."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from labkit.compiler.c.functions import Translation
from labkit.errors import KernelError, Location
from labkit.programs.kernels import Kernels, Stub
from labkit.programs.memory import Block, Kind, Memory
from labkit.programs.process import HostProcess
from labkit.programs.toolkit import CallError, Toolkit
from labkit.runtime import queues
from labkit.runtime.launch import Launch
from labkit.runtime.memory import Allocation, Tensor
from labkit.runtime.queues import Notifier, Queue

_Handled = TypeVar("_Handled", Queue, Notifier)
_FIRST_HANDLE = 0x1000
"""Smaller numbers are the vendors' names for the default queue."""


@dataclass
class KernelTotal:
    """All the launches of one kernel."""

    longest: Launch
    count: int = 0
    seconds: float = 0


@dataclass
class Profile:
    kernels: dict[str, KernelTotal] = field(default_factory=dict)
    copied_bytes: int = 0
    """Between the host and the card."""
    copy_seconds: float = 0

    def add(self, name: str, launch: Launch) -> None:
        total = self.kernels.setdefault(name, KernelTotal(launch))
        total.count, total.seconds = total.count + 1, total.seconds + launch.seconds
        total.longest = max(total.longest, launch, key=lambda each: each.cycles)


class Card:
    """A method takes the parameters of the C functions that it serves, by their names."""

    def __init__(
        self, toolkit: Toolkit, files: Mapping[int, Translation], host: HostProcess, tell: Callable[[str], None]
    ) -> None:
        self.toolkit, self.host, self.device = toolkit, host, toolkit.current_device()
        self.memory = Memory(host, toolkit.memory_bytes(self.device))
        self.kernels = Kernels(toolkit, files, host, self.memory, self.warn)
        self.profile = Profile()
        self.location: Location | None = None
        """The line of the call that is being served."""
        self.last_error = 0
        self.symbols: dict[int, Block] = {}
        """The variables on the device, by the addresses of their twins on the host."""
        self.printed: list[str] = []
        """What kernels have printed. As on a card, it appears when the host next waits."""
        self._tell = tell
        self._told: set[object] = set()
        self._handles: dict[int, Queue | Notifier] = {}
        self._numbers = itertools.count(_FIRST_HANDLE)

    def warn(self, detail: str, location: Location | None, label: str = "warning") -> None:
        """Once for each line, unless its kind of message changes."""
        location = location or self.location
        if (key := (location, label, "".join(filter(str.isalpha, detail))[:40])) not in self._told:
            self._told.add(key)
            self._tell(f"{label}: {location}\n{location.quoted}\n{detail}" if location else f"{label}: {detail}")

    def nothing(self) -> int:
        """For a call that changes nothing in the simulator."""
        return 0

    def one(self) -> int:
        return 1

    def choose_device(self, device: int) -> int:
        if device:
            raise CallError("device", f"There is no device {device}. labkit simulates one, whose number is 0.")
        return 0

    def memory_sizes(self) -> tuple[int, int]:
        return self.memory.free_bytes, self.memory.capacity

    def allocate(self, nbytes: int, kind: Kind = "device") -> int:
        return nbytes and self.memory.allocate(nbytes, kind, self.location).address

    def allocate_pinned(self, nbytes: int) -> int:
        return self.allocate(nbytes, "pinned")

    def free(self, pointer: int, kinds: tuple[Kind, ...] = ("device", "managed")) -> None:
        if pointer:
            self.memory.free(pointer, kinds, self.location)

    def free_pinned(self, pointer: int) -> None:
        self.free(pointer, ("pinned",))

    def copy(self, dst: int, src: int, nbytes: int, direction: int, queue: int | None = None) -> None:
        """With no queue, the host waits for it."""
        self.copy_rows(dst, nbytes, src, nbytes, nbytes, 1, direction, queue)

    def copy_rows(
        self,
        dst: int,
        dst_pitch: int,
        src: int,
        src_pitch: int,
        width: int,
        height: int,
        direction: int,
        queue: int | None = None,
    ) -> None:
        if not 0 <= direction < len(self.toolkit.directions):
            raise CallError("direction", f"{direction} is not a direction of a copy.")
        if width > min(dst_pitch, src_pitch):
            raise CallError("value", f"The width is {width:,} bytes, which is more than a pitch.")
        source, _, target = self.toolkit.directions[direction].partition(" ")
        chosen, ends, unwritten = self._queue(queue), 0, 0
        for row in range(height if width else 0):
            ends, more = self.memory.copy(dst + row * dst_pitch, src + row * src_pitch, width, (source, target))
            unwritten += more
        if unwritten:
            self.warn(f"{unwritten:,} of the {width * height:,} bytes that are copied back were never written.", None)
        if ends:
            self._take_time(chosen, width * height, over_link=ends == 1)
        if queue is None:
            self._flush()

    def fill(self, dst: int, value: int, nbytes: int, queue: int | None = None) -> None:
        chosen = self._queue(queue)
        if nbytes:
            self.memory.fill(dst, value, nbytes)
            self._take_time(chosen, nbytes // 2, over_link=False)  # A copy reads and writes, and this only writes.

    def _take_time(self, queue: Queue | None, nbytes: int, *, over_link: bool) -> None:
        seconds = self.toolkit.copy_seconds(self.device, nbytes, over_link)
        queues.use(queue, "link" if over_link else "cores", seconds)
        if over_link:
            self.profile.copied_bytes += nbytes
            self.profile.copy_seconds += seconds

    def _new_handle(self, thing: Queue | Notifier) -> int:
        self._handles[number := next(self._numbers)] = thing
        return number

    def _handled(self, number: int, kind: type[_Handled]) -> _Handled:
        if not isinstance(found := self._handles.get(number), kind):
            name = self.toolkit.queue_and_notifier[kind is Notifier]
            raise CallError("handle", f"This {name} was never created, or it has been destroyed.")
        return found

    def _queue(self, number: int | None) -> Queue | None:
        """None for the default queue, in which work waits for all the others."""
        if number is not None and number not in range(3):
            return self._handled(number, Queue)
        queues.sync_all()
        return None

    def create_queue(self) -> int:
        return self._new_handle(Queue())

    def destroy_queue(self, queue: int) -> None:
        self._handled(queue, Queue)
        del self._handles[queue]

    def synchronise(self, queue: int | None = None) -> None:
        if chosen := self._queue(queue):
            chosen.sync()
        self._flush()

    def create_notifier(self) -> int:
        return self._new_handle(Notifier())

    def destroy_notifier(self, notifier: int) -> None:
        self._handled(notifier, Notifier)
        del self._handles[notifier]

    def place(self, notifier: int, queue: int) -> None:
        self._handled(notifier, Notifier).place(self._queue(queue))

    def make_queue_wait(self, notifier: int, queue: int) -> None:
        (self._queue(queue) or Queue()).wait_for(self._handled(notifier, Notifier))

    def wait_for(self, notifier: int) -> None:
        waiting = Queue()
        waiting.wait_for(self._handled(notifier, Notifier))
        waiting.sync()
        self._flush()

    def milliseconds(self, start: int, end: int) -> float:
        try:
            return 1e3 * self._handled(start, Notifier).seconds_until(self._handled(end, Notifier))
        except KernelError:
            detail = f"Each {self.toolkit.queue_and_notifier[1]} must be in a {self.toolkit.queue_and_notifier[0]}"
            raise CallError("handle", f"{detail} before the time between them is asked for.") from None

    def microseconds(self, start: int, end: int) -> float:
        return 1e3 * self.milliseconds(start, end)

    def _flush(self) -> None:
        if text := "".join(self.printed):
            self.host.print(text)
        self.printed.clear()

    # The calls below are made by runtime.cpp and by the toolkits' own functions.

    def launch(self, *words: int) -> None:
        file, line, name, signature, template_count, sizes, queue, table, argument_sizes, count = words
        stub = Stub(file, line, self.host.text(name), self.host.text(signature), template_count)
        location = self.location or Location(stub.name, 0)
        chosen, (_, function) = self._queue(queue), self.kernels.find(stub, location)
        brackets = self.toolkit.brackets(self.host.read_words(sizes, 7))
        said = self.host.read_words(argument_sizes, count) if count < 2**63 else None
        given = self.kernels.read_arguments(function, table, said)
        launch = self.kernels.launch(stub, brackets, given, location, self.printed.append)
        queues.use(chosen, "cores", launch.seconds)
        self.profile.add(launch.kernel + stub.instance, launch)
        for notice in launch.warnings:
            self.warn(notice.message, notice.location)

    def variable(self, file: int, name: int, address: int, nbytes: int, is_managed: int) -> None:
        """The host's twin of a variable on the device has its first value. A managed one has no twin."""
        key = self.host.text(name)
        if is_managed:
            block = self.memory.add(Block(address, nbytes, "managed", self.location, Allocation(nbytes, written=True)))
            self.kernels.managed_variables.append(block)
        else:
            block = self.memory.allocate(nbytes, "device", self.location)
            self.memory.copy(block.address, address, nbytes, ("host", "device"))
        assert block.allocation
        self.symbols[address] = block
        self.kernels.files[file].variables[key] = Tensor(block.allocation, 0, (nbytes,), np.dtype(np.uint8))

    def error(self, clears: int) -> int:
        code, self.last_error = self.last_error, 0 if clears else self.last_error
        return code

    def not_a_kernel(self) -> None:
        raise CallError("kernel", "The function that is to be launched is not a kernel.")

    def not_launched(self, name: int) -> None:
        raise KernelError("launch", f"{self.host.text(name)} is a kernel, so it must be called with <<<...>>>.")

    def device_only(self) -> None:
        raise KernelError("launch", "Host code has called this function, which is for the device only.", self.location)


OWN_CALLS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (Card.launch, Card.variable, Card.error, Card.not_a_kernel, Card.not_launched, Card.device_only)
}
"""They take their words in order, and what they return is the call's result."""
