"""A vendor's runtime library as a table of calls, from which its header is written."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from labkit.compiler.c.functions import Translation
from labkit.compiler.c.tree import Prototype
from labkit.compiler.language import CLanguage
from labkit.compiler.types import Scalar
from labkit.runtime.devices import Device
from labkit.runtime.launchable import Launchable

Failure = Literal["value", "pointer", "memory", "device", "handle", "direction", "configuration", "symbol", "kernel"]

_FORMATS = {"float": "f", "int": "i", "unsigned": "I"}
"""How `struct` packs a result of each C type. All others are 64-bit words."""


class CallError(Exception):
    """A call that the real runtime would refuse too. The program gets an error code, and the user the message."""

    def __init__(self, failure: Failure, detail: str) -> None:
        super().__init__(detail)
        self.failure = failure


@dataclass(frozen=True)
class Call:
    """A row of the table. The action gets those of the C function's parameters that it has too, by their names.

    What it returns is stored through the parameters whose names start with ``result``.
    """

    declaration: str
    action: Callable[..., Any]

    @property
    def name(self) -> str:
        return self.declaration.partition("(")[0]

    @cached_property
    def parameters(self) -> dict[str, str]:
        """The C type of each."""
        found = re.findall(r"([^(,=]*?)(\w+)(?: = \w+)?[,)]", self.declaration.partition("(")[2])
        return {name: kind.strip() for kind, name in found}

    @cached_property
    def taken(self) -> set[str]:
        return set(inspect.signature(self.action).parameters) & set(self.parameters)

    @cached_property
    def results(self) -> dict[str, str]:
        """The format of each."""
        return {
            name: _FORMATS.get(kind.removesuffix(" *"), "Q")
            for name, kind in self.parameters.items()
            if name.startswith("result")
        }

    def definition(self, status: str) -> str:
        head = self.declaration[:-1] + ", " * bool(self.parameters) + "labkit::Site site = {})"
        passed = ", ".join(["site", f'"{self.name}"', *self.parameters])
        return f"inline {status} {head} {{ return ({status})labkit::call({passed}); }}"


@dataclass(frozen=True, eq=False)
class Toolkit:
    name: str
    suffix: str
    """Of the files that hold device code."""
    status_type: str
    calls: Mapping[str, Callable[..., Any]]
    """Each C declaration, with the method of `card.Card` that does its work."""
    error_codes: Mapping[Failure, int]
    """A failure that has none gets the code for "value"."""
    directions: tuple[str, ...]
    """What each value of the enumeration for copies means, as "host device" and so on; "" for any direction."""
    prelude: str
    """The header that comes before every file that holds device code."""
    headers: Callable[[Toolkit], Mapping[str, str]]
    """The text of each header that a host program can include."""
    current_device: Callable[[], Device]
    memory_bytes: Callable[[Any], int]
    copy_seconds: Callable[[Any, int, bool], float]
    """The time that a device takes to copy so many bytes: over the link to the host, or within its own memory."""
    element_types: Collection[Scalar]
    """What an array on the device can hold."""
    queue_and_notifier: tuple[str, str]
    """The vendor's words for them."""
    brackets: Callable[[Sequence[int]], Sequence[int]]
    """From the sizes that its header puts in a ``labkit::Launch``, those that its machine takes."""
    language: CLanguage
    kernel: Callable[[Translation, Prototype, str, bool], Launchable]
    """Its subclass of `FromC` for kernels."""

    @cached_property
    def table(self) -> dict[str, Call]:
        return {call.name: call for call in map(Call, self.calls, self.calls.values())}

    def header(self, name: str, parts: Mapping[str, Sequence[str]]) -> str:
        """A file of this package, with the calls and the given parts in place of the comments that name them."""
        text = Path(__file__).with_name(name).read_text(encoding="utf-8")
        for comment, lines in {
            "CALLS": [each.definition(self.status_type) for each in self.table.values()],
            **parts,
        }.items():
            text = text.replace(f"// {comment}\n", "\n".join([*lines, ""]))
        return text


def enumeration(name: str, values: Mapping[str, int]) -> str:
    return f"enum {name} {{ {', '.join(f'{each} = {value}' for each, value in values.items())} }};"
