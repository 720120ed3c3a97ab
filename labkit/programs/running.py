"""Running a whole program: build it, start it, and serve its calls until it ends."""

from __future__ import annotations

import signal
import struct
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labkit.compiler.c import sources
from labkit.compiler.c.functions import Translation
from labkit.errors import LabkitError, SourceError
from labkit.programs import building
from labkit.programs.building import Build
from labkit.programs.card import OWN_CALLS, Card, Profile
from labkit.programs.cnrt import CNRT
from labkit.programs.cudart import CUDART
from labkit.programs.process import Crash, HostProcess, Request, Unreachable
from labkit.programs.toolkit import Call, CallError, Toolkit

TOOLKITS = (CNRT, CUDART)
FAULTED, TIMED_OUT = 1, 124
"""Exit statuses. After a signal, the status is 128 and its number, as in a shell."""

_CAUSES = {
    "SIGABRT": "It aborted: an assertion failed, an exception was not caught, or it damaged its heap.",
    "SIGFPE": "It divided an integer by zero.",
    "SIGILL": "It reached code that the compiler took to be unreachable. Does a function lack its return?",
    "SIGKILL": "It was killed from outside. Has this computer run out of memory?",
}


@dataclass(frozen=True)
class Result:
    status: int
    profile: Profile
    fault: SourceError | None = None
    """What stopped the program, if the simulator did."""


def toolkit_for(files: Sequence[Path]) -> Toolkit:
    suffixes = [each.suffix for each in TOOLKITS]
    for file in files:
        if file.suffix.lower() not in (*suffixes, *building.HOST_SUFFIXES, *building.LINKED_SUFFIXES):
            known = ", ".join((*suffixes, *building.HOST_SUFFIXES))
            raise LabkitError(f"{file} is not a source file ({known}). The program's own arguments go after --.")
        if not file.is_file():
            raise LabkitError(f"There is no file {file}.")
    used = [each for each in TOOLKITS if any(file.suffix.lower() == each.suffix for file in files)]
    if len(used) > 1:
        raise LabkitError(f"A program is in {' or in '.join(each.name for each in used)}, but not in both.")
    if used:
        return used[0]
    texts = [file.read_bytes() for file in files]
    return max(TOOLKITS, key=lambda each: sum(text.count(each.status_type[:4].encode()) for text in texts))


def run(wanted: Build, arguments: Sequence[str], timeout: float, tell: Callable[[str], None]) -> Result:
    """``tell`` gets labkit's own messages. The program shares this process's standard streams."""
    if sys.platform == "win32":
        raise LabkitError("labkit run needs Linux or macOS. On Windows, run it inside WSL.")
    toolkit = toolkit_for(wanted.files)
    files = {
        number: Translation(toolkit.language, sources.from_file(file, wanted.include), sources.defines(wanted.define))
        for number, file in enumerate(wanted.files)
        if file.suffix.lower() == toolkit.suffix
    }
    for translation in files.values():
        translation.unit()  # Mistakes in device code are reported first, and in labkit's words.
    with tempfile.TemporaryDirectory(prefix="labkit-run-") as folder:
        executable = building.build(wanted, toolkit, Path(folder))
        name = str(wanted.files[0].with_suffix(""))
        with HostProcess(executable, [name, *arguments], timeout, tell) as host:
            card = Card(toolkit, files, host, tell)
            try:
                _serve(card)
            except SourceError as fault:
                return Result(FAULTED, card.profile, fault)
            finally:
                print("".join(card.printed), end="", flush=True)
            if host.status >= 0:
                return Result(host.status, card.profile)
            if host.status != -signal.SIGPIPE:  # Whatever reads its output has seen enough.
                tell(_explained(host.crash(), card, timeout if host.timed_out else None))
            return Result(TIMED_OUT if host.timed_out else 128 - host.status, card.profile)


def _serve(card: Card) -> None:
    codes = card.toolkit.error_codes
    with suppress(ConnectionError):  # Another of its threads can end the program during a call.
        while request := card.host.next_request():
            card.location = request.location
            try:
                result = _obey(card, request)
            except CallError as error:
                card.warn(str(error), None, f"{request.name} failed")
                result = card.last_error = codes.get(error.failure, codes["value"])
            card.host.finish_call(result)


def _obey(card: Card, request: Request) -> int:
    if request.name in OWN_CALLS:
        return int(OWN_CALLS[request.name](card, *request.words) or 0)
    call = card.toolkit.table[request.name]
    given = dict(zip(call.parameters, request.words, strict=True))
    given |= {name: (given[name] + 2**31) % 2**32 - 2**31 for name, kind in call.parameters.items() if kind == "int"}
    results = call.action(card, **{name: given[name] for name in call.taken})
    _store(card, call, given, results if isinstance(results, tuple) else (results,))
    return 0


def _store(card: Card, call: Call, given: dict[str, int], results: tuple[object, ...]) -> None:
    for (name, layout), value in zip(call.results.items(), results, strict=False):
        try:
            card.host.write(given[name], struct.pack(layout, value))
        except Unreachable:
            detail = f"It cannot store its result at {given[name]:#x}. Pass the address of a variable, as in &x."
            raise CallError("pointer", detail) from None


def _explained(crash: Crash, card: Card, timeout: float | None) -> str:
    name = next((each.name for each in signal.Signals if each == crash.signal), f"signal {crash.signal}")
    if timeout is not None:
        cause = f"Its own code ran for {timeout:g} s. Look for a loop or a wait that never ends, or raise --timeout."
    elif name in ("SIGSEGV", "SIGBUS") and crash.address is not None:
        cause = _bad_access(crash.address, card)
    else:
        cause = _CAUSES.get(name, "")
    heading = "The host program was stopped" if timeout is not None else f"The host program crashed ({name})"
    place = f"on {crash.location}" if crash.location else f"after {card.location}" if card.location else ""
    quoted = [shown.quoted] if (shown := crash.location or card.location) else []
    return "\n".join([f"{heading} {place}".strip(), *quoted, cause]).strip()


def _bad_access(address: int, card: Card) -> str:
    block = card.memory.find(address)
    if block and (block.kind == "device" or block.is_freed):
        advice = " Host code cannot follow a device pointer. Copy the data to the host first."
        return f"It used the address that is {card.memory.describe(address)}." + advice * (block.kind == "device")
    if address < 4096:
        return "It followed a pointer that is NULL, or that was never set."
    return (
        f"It used the address {address:#x}, where it has no such memory. Look for an index past the end of an array, "
        "a pointer that was freed, or a local array too large for the stack."
    )
