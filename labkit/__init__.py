"""A course in accelerator programming that needs no accelerator."""

from __future__ import annotations

from importlib import import_module, metadata
from typing import Any

from labkit import aliases, bang, cuda, display
from labkit.compiler.punctuation import watch_notebook
from labkit.cuda.algorithms import vectorize
from labkit.errors import CompileError, KernelError, KernelWarning, LabkitError
from labkit.languages.numba_cuda.signatures import NUMBA_TYPES
from labkit.loading import load
from labkit.runtime.checks import checks
from labkit.runtime.devices import device
from labkit.runtime.function import host
from labkit.runtime.launch import Launch
from labkit.skipping import skip_cells_that_need_the_models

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
    "vectorize",
]

_NUMBAS_NAMES = {*NUMBA_TYPES, "jit", "njit", "prange", "types", "void"}

aliases.install()
watch_notebook()
skip_cells_that_need_the_models()


@display.view.register(object)
def _first_view(thing: object) -> Any:
    from labkit import views  # noqa: F401 (it registers its pictures; a kernel launch does not need it)

    return display.view(thing)


def __getattr__(name: str) -> Any:
    """Names whose modules are slow to import, and which a kernel launch does not need."""
    if name == "check":
        from labkit.marking import check

        return check
    if name == "marked_on":
        from labkit.marking.carried import marked_on

        return marked_on
    if name == "profile":
        from labkit.views import profile

        return profile
    if name in _NUMBAS_NAMES:  # So that one word swaps the line "from numba import cuda, float32".
        import numba

        return getattr(numba, name)
    if name == "__version__":
        return metadata.version(__name__)
    if f"{__name__}.{name}" in aliases.MOVED:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "check", "marked_on", "profile"]
