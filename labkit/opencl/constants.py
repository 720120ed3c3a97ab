"""OpenCL's constants, under pyopencl's names. Flags have the standard's values."""

from __future__ import annotations

from enum import IntEnum, IntFlag, StrEnum
from typing import Any

from labkit.opencl.errors import LogicError


class mem_flags(IntFlag):
    READ_WRITE = 1
    WRITE_ONLY = 2
    READ_ONLY = 4
    USE_HOST_PTR = 8
    ALLOC_HOST_PTR = 16
    COPY_HOST_PTR = 32
    HOST_WRITE_ONLY = 128
    HOST_READ_ONLY = 256
    HOST_NO_ACCESS = 512


class map_flags(IntFlag):
    READ = 1
    WRITE = 2
    WRITE_INVALIDATE_REGION = 4


class command_queue_properties(IntFlag):
    OUT_OF_ORDER_EXEC_MODE_ENABLE = 1
    PROFILING_ENABLE = 2


class device_type(IntEnum):
    DEFAULT = 1
    CPU = 2
    GPU = 4
    ACCELERATOR = 8
    ALL = 0xFFFFFFFF

    @classmethod
    def to_string(cls, value: int) -> str:
        return cls(value).name


class command_execution_status(IntEnum):
    COMPLETE = 0
    RUNNING = 1
    SUBMITTED = 2
    QUEUED = 3


def _queries(name: str, attributes: str) -> Any:
    """What ``get_info`` can be asked for. Each member's value is the attribute that answers it."""
    return StrEnum(name, attributes.upper())


context_properties = _queries("context_properties", "platform")
platform_info = _queries("platform_info", "name vendor version profile extensions")
device_info = _queries(
    "device_info",
    "name vendor version driver_version opencl_c_version type platform extensions available address_bits "
    "max_compute_units max_clock_frequency max_work_group_size max_work_item_dimensions max_work_item_sizes "
    "global_mem_size max_mem_alloc_size local_mem_size max_constant_buffer_size image_support",
)
kernel_work_group_info = _queries("kernel_work_group_info", "work_group_size preferred_work_group_size_multiple")
profiling_info = _queries("profiling_info", "queued submit start end")
program_build_info = _queries("program_build_info", "log options")


class Queryable:
    def get_info(self, param: str) -> Any:
        if not isinstance(param, StrEnum) or not hasattr(self, param):
            raise LogicError("INVALID_VALUE", f"A {type(self).__name__} cannot be asked for {param!r}.")
        return getattr(self, param)
