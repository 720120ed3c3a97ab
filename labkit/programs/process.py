"""The host program while it runs. runtime.cpp is the other end of the connection.

The program sends a call, and waits. It then obeys orders, each of three words, until one says what the call returns.
So the simulator can read and write the program's memory, and a bad pointer is an answer and not a crash.
"""

from __future__ import annotations

import linecache
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import psutil

from labkit.errors import Location

_CALL_WORDS = 32
_REPORT_WORDS = 34
_TICK_SECONDS = 0.1
_NOTICE_SECONDS = 15


class Order(IntEnum):
    RETURN = 0
    READ = 1
    WRITE = 2
    READ_TEXT = 3
    PRINT = 4
    MAP = 5
    UNMAP = 6


class Unreachable(Exception):
    """The program has no such memory."""


@dataclass(frozen=True)
class Request:
    name: str
    location: Location | None
    words: tuple[int, ...]


@dataclass(frozen=True)
class Crash:
    signal: int
    address: int | None = None
    """Of the memory that it could not reach."""
    location: Location | None = None


def locate(file: str, line: int) -> Location | None:
    return Location(file, line, linecache.getline(file, line).rstrip("\n")) if line else None


class HostProcess:
    """Leaving the ``with`` block ends the program, and all that it has started."""

    def __init__(self, executable: Path, arguments: Sequence[str], timeout: float, tell: Callable[[str], None]) -> None:
        """``arguments`` start with the program's name. ``timeout`` counts only the time of its own code."""
        self.timed_out = False
        self._executable, self._timeout, self._tell = executable, timeout, tell
        self._texts: dict[int, str] = {}
        self._seconds = self._busy_seconds = 0.0
        self._measured_at = time.monotonic()
        (self._calls, calls), (self._lifeline, lifeline) = socket.socketpair(), socket.socketpair()
        with calls, lifeline:
            ends = calls.fileno(), lifeline.fileno()
            environment = os.environ | {"LABKIT_CONNECTION": "{} {}".format(*ends)}
            self._child = psutil.Popen(
                list(arguments), executable=executable, pass_fds=ends, env=environment, start_new_session=True
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(psutil.Error):
            for each in self._child.children(recursive=True):  # Also those that have left its group.
                each.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._calls.close()
        self._lifeline.close()

    def next_request(self) -> Request | None:
        """None once the program has ended."""
        while True:
            began = time.monotonic()
            has_news = bool(select.select([self._calls], [], [], _TICK_SECONDS)[0])
            if has_news and self._calls.recv(1, socket.MSG_PEEK):
                name, file, line, count, *words = self._words(_CALL_WORDS)
                self._count_time(0)
                return Request(self.text(name), locate(self.text(file), line), tuple(words[:count]))
            if has_news:
                time.sleep(_TICK_SECONDS / 10)  # It has closed its end, and is probably about to exit.
            if self._child.poll() is not None:
                return None
            self._count_time(time.monotonic() - began)

    def _count_time(self, waited: float) -> None:
        """The processor's time while it works, so that a busy computer stops nothing; the clock's while it is idle."""
        if not waited and time.monotonic() < self._measured_at + _TICK_SECONDS:
            return
        self._measured_at, before = time.monotonic(), self._seconds
        with suppress(psutil.Error):
            busy = sum(self._child.cpu_times()[:2])
            is_idle = busy == self._busy_seconds and self._child.status() != psutil.STATUS_RUNNING
            # At a terminal, an idle program may be waiting for its user to type.
            self._seconds += waited * (not os.isatty(0)) if is_idle else busy - self._busy_seconds
            self._busy_seconds = busy
        if before < _NOTICE_SECONDS <= self._seconds < self._timeout:
            self._tell(
                f"The host's own code has run for {_NOTICE_SECONDS} s. "
                f"It will be stopped after {self._timeout:g} s, or by Ctrl-C."
            )
        if self._seconds >= self._timeout:
            self.timed_out = True
            self._child.send_signal(signal.SIGXCPU)  # It reports where it is, and ends.
            select.select([self._lifeline], [], [], 2)
            with suppress(psutil.Error):
                self._child.kill()

    @property
    def status(self) -> int:
        """The exit status, or the negative of the signal that ended it."""
        return int(self._child.wait())

    def crash(self) -> Crash:
        """What is known of a program that a signal ended."""
        report = b""
        with suppress(OSError):
            report = self._lifeline.recv(8 * _REPORT_WORDS, socket.MSG_DONTWAIT)
        if len(report) < 8 * _REPORT_WORDS:
            return Crash(-self.status)
        number, address, *frames = struct.unpack(f"{_REPORT_WORDS}Q", report)
        return Crash(number, address, self._line_of(frames))

    def _line_of(self, frames: Sequence[int]) -> Location | None:
        """The innermost line that is the user's own. The first two frames are those of the signal's handler."""
        if not shutil.which("addr2line"):
            return None
        # After the frame that was interrupted, each address is that of the instruction after a call.
        addresses = [hex(each - (depth > 0)) for depth, each in enumerate(frames[2:]) if each] or ["0"]
        command = ["addr2line", "-i", "-e", str(self._executable), *addresses]
        others = ("/usr/", str(self._executable.parent), str(Path(__file__).parent))
        for answer in subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.split("\n"):
            file, _, line = answer.partition(" (discriminator")[0].rpartition(":")
            if line.isdigit() and not file.startswith(others) and Path(file).is_file():
                return locate(file.removeprefix(f"{Path.cwd()}{os.sep}"), int(line))
        return None

    def _order(self, order: Order, first: int = 0, second: int = 0) -> None:
        self._calls.sendall(struct.pack("3Q", order, first % 2**64, second))

    def _receive(self, into: Any) -> None:
        rest = memoryview(into)
        while rest.nbytes:
            if not (count := self._calls.recv_into(rest)):
                raise ConnectionResetError
            rest = rest[count:]

    def _words(self, count: int) -> tuple[int, ...]:
        self._receive(received := bytearray(8 * count))
        return struct.unpack(f"{count}Q", received)

    def finish_call(self, result: int) -> None:
        self._order(Order.RETURN, result)

    def read_into(self, address: int, buffer: Any) -> None:
        self._order(Order.READ, address, len(buffer))
        if not self._words(1)[0]:
            raise Unreachable
        self._receive(buffer)

    def read(self, address: int, nbytes: int) -> bytearray:
        self.read_into(address, contents := bytearray(nbytes))
        return contents

    def read_words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}Q", self.read(address, 8 * count))

    def write(self, address: int, contents: Any) -> None:
        self._order(Order.WRITE, address, len(contents))
        if not self._words(1)[0]:
            raise Unreachable
        self._calls.sendall(contents)

    def text(self, address: int) -> str:
        """A string literal of the runtime's or of the compiler's."""
        if address not in self._texts:
            self._order(Order.READ_TEXT, address)
            self._receive(contents := bytearray(self._words(1)[0]))
            self._texts[address] = contents.decode(errors="replace")
        return self._texts[address]

    def print(self, text: str) -> None:
        """Through the program's own standard output, so that the order is kept."""
        encoded = text.encode(errors="replace")
        self._order(Order.PRINT, 0, len(encoded))
        self._calls.sendall(encoded)

    def map(self, nbytes: int) -> int:
        """The address of new zeroed memory in the program; 0 if there is no room."""
        self._order(Order.MAP, 0, nbytes)
        return self._words(1)[0]

    def unmap(self, address: int, nbytes: int) -> None:
        self._order(Order.UNMAP, address, nbytes)
