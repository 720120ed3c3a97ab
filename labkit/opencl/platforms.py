"""The one platform, a device for each GPU preset, and contexts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from labkit.opencl import constants
from labkit.opencl.constants import Queryable
from labkit.opencl.errors import LogicError
from labkit.runtime.queues import Notifier
from labkit.simt import device as gpu

_EXTENSIONS = (
    "cl_khr_fp64 cl_khr_byte_addressable_store cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics "
    "cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics cl_khr_int64_base_atomics"
)


@dataclass(frozen=True)
class Platform(Queryable):
    name: str = "labkit (simulated)"
    vendor = "labkit"
    version = "OpenCL 1.2 labkit"
    profile = "FULL_PROFILE"
    extensions = _EXTENSIONS

    def get_devices(self, device_type: int = constants.device_type.ALL) -> list[Device]:
        """The GPU that `labkit.device` has chosen, and then the other presets."""
        if not device_type & (constants.device_type.GPU | constants.device_type.DEFAULT):
            return []
        return [Device(table) for table in dict.fromkeys([gpu.current(), *gpu.PRESETS.values()])]


@dataclass(frozen=True, repr=False)
class Device(Queryable):
    table: gpu.GpuDevice

    platform = Platform()
    vendor = "labkit"
    version = Platform.version
    driver_version = "1.2"
    opencl_c_version = "OpenCL C 1.2"
    type = constants.device_type.GPU
    extensions = _EXTENSIONS
    available = True
    image_support = False
    address_bits = 64
    max_work_item_dimensions = 3
    max_work_group_size = gpu.MOST_THREADS_PER_BLOCK
    max_work_item_sizes = (gpu.MOST_THREADS_PER_BLOCK, gpu.MOST_THREADS_PER_BLOCK, 64)
    local_mem_size = gpu.MOST_SHARED_BYTES_PER_BLOCK
    max_constant_buffer_size = gpu.MOST_CONSTANT_BYTES

    @property
    def name(self) -> str:
        return f"{self.table.name} (simulated)"

    @property
    def max_compute_units(self) -> int:
        return self.table.sms

    @property
    def max_clock_frequency(self) -> int:
        return round(self.table.clock_hz / 1e6)

    @property
    def global_mem_size(self) -> int:
        return self.table.dram_bytes

    max_mem_alloc_size = global_mem_size

    def __repr__(self) -> str:
        return f"<labkit.opencl.Device {self.name!r}>"


class Context:
    def __init__(
        self, devices: Sequence[Device] | None = None, properties: Any = None, dev_type: int | None = None
    ) -> None:
        self.devices = list(devices) if devices else Platform().get_devices(dev_type or constants.device_type.ALL)[:1]
        if not self.devices or not all(isinstance(each, Device) for each in self.devices):
            raise LogicError("DEVICE_NOT_FOUND", "A context takes a list of devices, and labkit's are all GPUs.")
        self._created = Notifier().place()

    def nanoseconds_until(self, mark: Notifier) -> int:
        """A context's clock starts when it is made."""
        return round(1e9 * self._created.seconds_until(mark))


def get_platforms() -> list[Platform]:
    return [Platform()]


def create_some_context(interactive: bool | None = None, answers: Any = None) -> Context:
    """A context on the GPU that `labkit.device` has chosen. It never asks."""
    return Context()
