"""pyopencl's exceptions. A fault in a kernel is labkit's own `KernelError`."""

from __future__ import annotations

from labkit.errors import CompileError, LabkitError


class Error(LabkitError):
    pass


class LogicError(Error):
    """The host code broke a rule of OpenCL. The message starts with the standard's name for that."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(status, detail)

    def __str__(self) -> str:
        return ": ".join(self.args)


class RuntimeError(Error):
    pass


class BuildError(CompileError, RuntimeError):
    """Either ``except`` catches it."""
