"""The MLU's language and runtime: ``from labkit import bang``.

Inside a kernel, an intrinsic has its BANG C name without the leading ``__bang_`` or ``__``, and the same
arguments. ``help(bang.cycle_sub)`` describes one, and docs/mlu.md lists them all.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from labkit.compiler import live, values
from labkit.compiler.module import Decorator
from labkit.mlu.dialect import NAMES
from labkit.mlu.kernel import DeviceFunction, Kernel
from labkit.mlu.runtime import DeviceArray, malloc, to_device
from labkit.plugins.yolov3 import yolov3_detection_output
from labkit.runtime import language
from labkit.runtime.function import DECORATOR, host
from labkit.runtime.operator import Operator
from labkit.runtime.queues import Notifier, Queue


def kernel(function: Callable[..., Any]) -> Kernel:
    """Make a function a kernel, to be launched as ``function[task type, number of tasks](arguments)``."""
    return Kernel(live.define(function))


def func(function: Callable[..., Any]) -> DeviceFunction:
    """Make a function a helper that kernels can call."""
    return DeviceFunction(live.define(function))


workspace = values.Builtin(
    "bang.workspace",
    lambda builder, size, dtype: language.allocate("bang.workspace", builder, size, dtype),
    "bang.workspace(size, dtype): spare GDRAM, for a launcher's kernels.",
)

globals().update(NAMES)
values.namespace(
    __name__,
    {
        **{name: live.lift(member) for name, member in NAMES.items()},
        "workspace": workspace,
        "yolov3_detection_output": yolov3_detection_output,
        "kernel": Decorator(Kernel),
        "func": Decorator(DeviceFunction),
        "host": DECORATOR,
    },
)

__all__ = ["DeviceArray", "Notifier", "Operator", "Queue", "func", "host", "kernel", "malloc", "to_device", "workspace"]
__all__ += ["yolov3_detection_output", *NAMES]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
