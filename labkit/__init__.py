"""A course in accelerator programming that needs no accelerator."""

from __future__ import annotations

from importlib import import_module, metadata
from typing import Any

from labkit import aliases, bang, cuda
from labkit.compiler.punctuation import watch_notebook
from labkit.errors import CompileError, KernelError, KernelWarning, LabkitError
from labkit.loading import load
from labkit.runtime.checks import checks
from labkit.runtime.devices import device
from labkit.runtime.function import host
from labkit.runtime.launch import Launch

__all__ = [
    "CompileError",
    "KernelError",
    "KernelWarning",
    "LabkitError",
    "Launch",
    "bang",
    "checks",
    "cuda",
    "device",
    "host",
    "load",
]

_ON_FIRST_USE = {"check": "labkit.marking", "profile": "labkit.views"}
"""Names whose modules are slow to import, and which a kernel launch does not need."""

aliases.install()
watch_notebook()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return metadata.version(__name__)
    if f"{__name__}.{name}" in aliases.MOVED:
        return import_module(f"{__name__}.{name}")
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *_ON_FIRST_USE]
