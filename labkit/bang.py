"""The MLU's language and runtime: ``from labkit import bang``.

Inside a kernel, an intrinsic has its BANG C name without the leading ``__bang_`` or ``__``, and the same
arguments. ``help(bang.cycle_sub)`` describes one, and docs/mlu.md lists them all.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from labkit.compiler import live, values
from labkit.languages.bang import NAMES, WORDING, BangKernel
from labkit.mlu.kernel import DeviceFunction, Kernel
from labkit.mlu.runtime import DeviceArray, malloc, to_device
from labkit.plugins.yolov3 import yolov3_detection_output
from labkit.runtime.function import host
from labkit.runtime.operator import Operator
from labkit.runtime.queues import Notifier, Queue


def kernel(function: Callable[..., Any]) -> Kernel:
    """Make a function a kernel, to be launched as ``function[task type, number of tasks](arguments)``."""
    return BangKernel(live.define(function, WORDING))


def func(function: Callable[..., Any]) -> DeviceFunction:
    """Make a function a helper that kernels can call."""
    return DeviceFunction(live.define(function, WORDING))


globals().update(NAMES)
values.NAMESPACES[__name__].members["yolov3_detection_output"] = yolov3_detection_output

__all__ = ["DeviceArray", "Notifier", "Operator", "Queue", "func", "host", "kernel", "malloc", "to_device"]
__all__ += ["yolov3_detection_output", *NAMES]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
