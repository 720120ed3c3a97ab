"""The names that programs use before their first kernel: the device, its context, and the kinds of host memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from labkit.errors import LabkitError
from labkit.runtime.memory import Allocation
from labkit.simt import device, runtime

__all__ = ["as_cuda_array", "close", "current_context", "defer_cleanup", "detect", "get_current_device", "gpus"]
__all__ += ["is_cuda_array", "is_float16_supported", "list_devices", "managed_array", "mapped", "mapped_array"]
__all__ += ["mapped_array_like", "pinned", "pinned_array_like", "profile_start", "profile_stop", "profiling"]
__all__ += ["select_device"]


class MemoryInfo(NamedTuple):
    free: int
    total: int


class Device:
    """The one GPU, which is whichever `labkit.device` has chosen. It stands for its own context too."""

    id = 0
    supports_float16 = True
    compute_capability = (7, 0)
    """The first whose rules for warps the simulator follows (assumed for every preset)."""
    WARP_SIZE = device.WARP_SIZE
    MAX_THREADS_PER_BLOCK = MAX_BLOCK_DIM_X = MAX_BLOCK_DIM_Y = device.MOST_THREADS_PER_BLOCK
    MAX_BLOCK_DIM_Z = 64
    MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z = 2**31 - 1, 65_535, 65_535
    MAX_SHARED_MEMORY_PER_BLOCK = device.MOST_SHARED_BYTES_PER_BLOCK
    TOTAL_CONSTANT_MEMORY = device.MOST_CONSTANT_BYTES

    def __getattr__(self, name: str) -> Any:
        table = device.current()
        known = {
            "name": f"{table.name} (simulated)".encode(),
            "device": self,
            "MULTIPROCESSOR_COUNT": table.sms,
            "CLOCK_RATE": round(table.clock_hz / 1000),
            "MAX_THREADS_PER_MULTI_PROCESSOR": table.warps_per_sm * device.WARP_SIZE,
            "MAX_REGISTERS_PER_MULTIPROCESSOR": table.registers_per_sm,
            "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": table.shared_bytes_per_sm,
        }
        if name not in known:
            raise AttributeError(f"The simulated GPU has no attribute {name}.")
        return known[name]

    def get_memory_info(self) -> MemoryInfo:
        total = device.current().dram_bytes
        return MemoryInfo(total - Allocation.bytes_in_use(), total)

    def synchronize(self) -> None:
        runtime.synchronize()

    reset = synchronize

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __repr__(self) -> str:
        return f"<CUDA device 0 {self.name.decode()!r}>"


class _Devices(tuple[Device, ...]):
    @property
    def current(self) -> Device:
        return self[0]

    @property
    def lst(self) -> list[Device]:
        return list(self)


gpus = _Devices([Device()])


def list_devices() -> _Devices:
    return gpus


def get_current_device() -> Device:
    return gpus.current


def select_device(device_id: int) -> Device:
    if device_id != 0:
        raise LabkitError(f"There is no GPU {device_id}. One is simulated, and labkit.device chooses which.")
    return gpus.current


def current_context(devnum: int | None = None) -> Device:
    return select_device(devnum or 0)


def detect() -> bool:
    print(f"Found 1 CUDA devices\nid 0    {gpus.current.name.decode()}    [SUPPORTED]")
    return True


def is_float16_supported() -> bool:
    return True


def close() -> None:
    """Waits for the queued work. There is no context to destroy, and no profiler to start or stop."""
    runtime.synchronize()


profile_start = profile_stop = close


def pinned(*arylist: np.ndarray) -> AbstractContextManager[None]:
    """It changes nothing: every copy here has the speed of one from pinned memory, and memory is freed at once."""
    return nullcontext()


defer_cleanup = profiling = pinned


class MappedNDArray(np.ndarray):
    """Host memory that kernels can use. It is timed as if each launch copied it to the card and back (assumed)."""

    def copy_to_host(self) -> np.ndarray:
        return np.array(self)


def mapped_array(shape: Any, dtype: npt.DTypeLike = np.float64, *, order: Any = "C", **options: Any) -> MappedNDArray:
    if unknown := set(options) - {"stream", "portable", "wc", "attach_global"}:
        raise LabkitError(f"This array takes no option {min(unknown)}.")
    return runtime.pinned_array(shape, dtype, order).view(MappedNDArray)


managed_array = mapped_array


def pinned_array_like(ary: Any) -> np.ndarray:
    return np.empty_like(ary.contents if isinstance(ary, runtime.DeviceNDArray) else np.asarray(ary))


def mapped_array_like(ary: Any, stream: Any = 0, portable: bool = False, wc: bool = False) -> MappedNDArray:
    return pinned_array_like(ary).view(MappedNDArray)


@contextmanager
def mapped(*arylist: np.ndarray, stream: Any = 0) -> Iterator[Any]:
    views = [each.view(MappedNDArray) for each in arylist]
    yield views[0] if len(views) == 1 else views


def is_cuda_array(obj: object) -> bool:
    return isinstance(obj, runtime.DeviceNDArray | MappedNDArray)


def as_cuda_array(obj: Any, sync: bool = True) -> Any:
    if not is_cuda_array(obj):
        raise TypeError(f"A {type(obj).__name__} is not in the simulated GPU's memory. Copy it with cuda.to_device.")
    return obj
