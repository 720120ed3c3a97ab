"""CUDA's runtime library. cudart.h has the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from labkit.compiler.types import Scalar
from labkit.errors import KernelError
from labkit.languages import cuda_c
from labkit.languages.cuda_c import headers
from labkit.languages.cuda_c.kernels import CudaKernel
from labkit.programs import splitting
from labkit.programs.card import Card
from labkit.programs.memory import Block
from labkit.programs.toolkit import CallError, Failure, Toolkit, enumeration
from labkit.runtime.memory import padded
from labkit.simt import device
from labkit.simt.configuration import Configuration
from labkit.simt.device import GpuDevice

_PITCH_BYTES = 512

_ERRORS: dict[Failure, tuple[int, str, str]] = {
    "value": (1, "cudaErrorInvalidValue", "invalid argument"),
    "memory": (2, "cudaErrorMemoryAllocation", "out of memory"),
    "configuration": (9, "cudaErrorInvalidConfiguration", "invalid configuration argument"),
    "symbol": (13, "cudaErrorInvalidSymbol", "invalid device symbol"),
    "direction": (21, "cudaErrorInvalidMemcpyDirection", "invalid copy direction for memcpy"),
    "kernel": (98, "cudaErrorInvalidDeviceFunction", "invalid device function"),
    "device": (101, "cudaErrorInvalidDevice", "invalid device ordinal"),
    "handle": (400, "cudaErrorInvalidResourceHandle", "invalid resource handle"),
}
_OTHER_CODES = (
    (0, "cudaSuccess", "no error"),
    (100, "cudaErrorNoDevice", "no CUDA-capable device is detected"),
    (600, "cudaErrorNotReady", "device not ready"),
    (700, "cudaErrorIllegalAddress", "an illegal memory access was encountered"),
    (710, "cudaErrorAssert", "device-side assert triggered"),
    (801, "cudaErrorNotSupported", "operation not supported"),
    (999, "cudaErrorUnknown", "unknown error"),
)
"""Programs name these, but no call gives one as an error."""


def _properties(table: GpuDevice) -> dict[str, tuple[str, int]]:
    """Each member of cudaDeviceProp that is one number, with the name of the same attribute if there is one.

    Every device has the language of compute capability 9.0.
    """
    kilohertz = int(table.clock_hz / 1000)
    rows = {
        "major": ("ComputeCapabilityMajor", 9),
        "minor": ("ComputeCapabilityMinor", 0),
        "multiProcessorCount": ("MultiProcessorCount", table.sms),
        "clockRate": ("ClockRate", kilohertz),
        # Programs multiply these two by 2 for the bandwidth, so they are chosen to give the simulated one.
        "memoryClockRate": ("MemoryClockRate", kilohertz),
        "memoryBusWidth": ("GlobalMemoryBusWidth", round(4 * table.dram_rate)),
        "warpSize": ("WarpSize", device.WARP_SIZE),
        "maxThreadsPerBlock": ("MaxThreadsPerBlock", device.MOST_THREADS_PER_BLOCK),
        "maxThreadsPerMultiProcessor": ("MaxThreadsPerMultiProcessor", table.warps_per_sm * device.WARP_SIZE),
        "maxBlocksPerMultiProcessor": ("MaxBlocksPerMultiprocessor", table.blocks_per_sm),
        "regsPerBlock": ("MaxRegistersPerBlock", table.registers_per_sm),
        "regsPerMultiprocessor": ("MaxRegistersPerMultiprocessor", table.registers_per_sm),
        "l2CacheSize": ("L2CacheSize", table.l2_bytes),
        "totalGlobalMem": ("", table.dram_bytes),
        "totalConstMem": ("TotalConstantMemory", device.MOST_CONSTANT_BYTES),
        "sharedMemPerBlock": ("MaxSharedMemoryPerBlock", device.MOST_SHARED_BYTES_PER_BLOCK),
        "sharedMemPerBlockOptin": ("MaxSharedMemoryPerBlockOptin", device.MOST_SHARED_BYTES_PER_BLOCK),
        "sharedMemPerMultiprocessor": ("MaxSharedMemoryPerMultiprocessor", table.shared_bytes_per_sm),
        "memPitch": ("MaxPitch", 2**31 - 1),
        "textureAlignment": ("TextureAlignment", _PITCH_BYTES),
        "deviceOverlap": ("GpuOverlap", 1),
        "memoryPoolsSupported": ("MemoryPoolsSupported", 0),
        "pciBusID": ("PciBusId", 0),
        "pciDeviceID": ("PciDeviceId", 0),
        "pciDomainID": ("PciDomainId", 0),
        "ECCEnabled": ("EccEnabled", 0),
        "kernelExecTimeoutEnabled": ("KernelExecTimeout", 0),
    }
    has = "asyncEngineCount canMapHostMemory managedMemory concurrentManagedAccess unifiedAddressing cooperativeLaunch"
    lacks = "computeMode concurrentKernels integrated pageableMemoryAccess tccDriver computePreemptionSupported"
    rows |= {name: (name[0].upper() + name[1:], int(name in has)) for name in f"{has} {lacks}".split()}
    return {name: (attribute, int(value)) for name, (attribute, value) in rows.items()}


def _attributes(table: GpuDevice) -> dict[str, int]:
    found = {f"cudaDevAttr{name}": value for name, value in _properties(table).values() if name}
    limits = {"Block": (1024, 1024, 64), "Grid": (2**31 - 1, 65_535, 65_535)}
    return found | {
        f"cudaDevAttrMax{name}Dim{axis}": size
        for name in limits
        for axis, size in zip("XYZ", limits[name], strict=True)
    }


def _attribute(card: Card, attribute: int, device: int) -> int:
    card.choose_device(device)
    values = list(_attributes(card.device).values())  # type: ignore[arg-type]
    if attribute >= len(values):
        raise CallError("value", f"There is no attribute {attribute}.")
    return values[attribute]


def _blocks_per_sm(card: Card, threads: int, nbytes: int) -> int:
    """The kernel's own registers and shared memory are left out, since it may not have been compiled yet."""
    shape = _configuration((1, 1, 1, threads, 1, 1, nbytes))
    return min(shape.blocks_allowed(card.device, 32, nbytes).values())  # type: ignore[arg-type]


def _configuration(sizes: Sequence[int]) -> Configuration:
    try:
        return Configuration.checked(tuple(sizes[:3]), tuple(sizes[3:6]), sizes[6])
    except KernelError as error:
        detail = error.detail.replace("kernel[blocks, threads per block]", "kernel<<<blocks, threads per block>>>")
        raise CallError("configuration", detail) from None


def _allocate_managed(card: Card, nbytes: int) -> int:
    return card.allocate(nbytes, "managed")


def _allocate_rows(card: Card, width: int, height: int) -> tuple[int, int]:
    return card.allocate(padded(width, _PITCH_BYTES) * height), padded(width, _PITCH_BYTES)


def _fill_rows(card: Card, dst: int, pitch: int, value: int, width: int, height: int) -> None:
    for row in range(height):
        card.fill(dst + row * pitch, value, width)


def _register(card: Card, pointer: int, nbytes: int) -> None:
    if card.memory.find(pointer) or not pointer:
        raise CallError("pointer", f"It needs plain host memory, but the pointer is {card.memory.describe(pointer)}.")
    card.memory.add(Block(pointer, nbytes, "pinned", card.location))


def _unregister(card: Card, pointer: int) -> None:
    card.memory.remove(_pinned(card, pointer))


def _pinned(card: Card, pointer: int) -> Block:
    block = card.memory.find(pointer)
    if block is None or block.kind == "device" or block.is_freed:
        raise CallError("pointer", f"It needs pinned memory, but the pointer is {card.memory.describe(pointer)}.")
    return block


def _device_pointer(card: Card, pointer: int) -> int:
    _pinned(card, pointer)
    return pointer


def _symbol(card: Card, symbol: int) -> Block:
    if symbol not in card.symbols:
        raise CallError("symbol", "The symbol must be a __device__ or __constant__ variable itself, with no &.")
    return card.symbols[symbol]


def _to_symbol(
    card: Card, symbol: int, src: int, nbytes: int, offset: int, direction: int, queue: int | None = None
) -> None:
    card.copy(_symbol(card, symbol).address + offset, src, nbytes, direction, queue)


def _from_symbol(
    card: Card, dst: int, symbol: int, nbytes: int, offset: int, direction: int, queue: int | None = None
) -> None:
    card.copy(dst, _symbol(card, symbol).address + offset, nbytes, direction, queue)


_STREAM = "cudaStream_t queue = 0"
_COPY = "void *dst, const void *src, size_t nbytes, cudaMemcpyKind direction"
_ROWS = "void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width, size_t height"
_TO = "labkit::Symbol symbol, const void *src, size_t nbytes, size_t offset = 0, cudaMemcpyKind direction"
_FROM = "void *dst, labkit::Symbol symbol, size_t nbytes, size_t offset = 0, cudaMemcpyKind direction"
_CALLS: dict[str, Callable[..., object]] = {
    "cudaGetDeviceCount(int *result)": Card.one,
    "cudaGetDevice(int *result)": Card.nothing,
    "cudaSetDevice(int device)": Card.choose_device,
    "cudaDeviceGetAttribute(int *result, cudaDeviceAttr attribute, int device)": _attribute,
    "cudaDeviceCanAccessPeer(int *result, int device, int peer)": Card.nothing,
    "cudaRuntimeGetVersion(int *result)": lambda card: 12_000,
    "cudaDriverGetVersion(int *result)": lambda card: 12_000,
    "cudaDeviceSynchronize()": Card.synchronise,
    "cudaThreadSynchronize()": Card.synchronise,
    "cudaDeviceReset()": Card.synchronise,
    "cudaMemGetInfo(size_t *result_free, size_t *result_total)": Card.memory_sizes,
    "cudaMalloc(labkit::Result result, size_t nbytes)": Card.allocate,
    "cudaMallocAsync(labkit::Result result, size_t nbytes, cudaStream_t queue)": Card.allocate,
    "cudaMallocPitch(labkit::Result result, size_t *result_pitch, size_t width, size_t height)": _allocate_rows,
    "cudaMallocManaged(labkit::Result result, size_t nbytes, unsigned flags = 1)": _allocate_managed,
    "cudaMallocHost(labkit::Result result, size_t nbytes, unsigned flags = 0)": Card.allocate_pinned,
    "cudaHostAlloc(labkit::Result result, size_t nbytes, unsigned flags)": Card.allocate_pinned,
    "cudaHostRegister(void *pointer, size_t nbytes, unsigned flags)": _register,
    "cudaHostUnregister(void *pointer)": _unregister,
    "cudaHostGetDevicePointer(labkit::Result result, void *pointer, unsigned flags)": _device_pointer,
    "cudaFree(void *pointer)": Card.free,
    "cudaFreeAsync(void *pointer, cudaStream_t queue)": Card.free,
    "cudaFreeHost(void *pointer)": Card.free_pinned,
    f"cudaMemcpy({_COPY})": Card.copy,
    f"cudaMemcpyAsync({_COPY}, {_STREAM})": Card.copy,
    f"cudaMemcpy2D({_ROWS}, cudaMemcpyKind direction)": Card.copy_rows,
    f"cudaMemcpy2DAsync({_ROWS}, cudaMemcpyKind direction, {_STREAM})": Card.copy_rows,
    f"cudaMemcpyToSymbol({_TO} = cudaMemcpyHostToDevice)": _to_symbol,
    f"cudaMemcpyToSymbolAsync({_TO} = cudaMemcpyHostToDevice, {_STREAM})": _to_symbol,
    f"cudaMemcpyFromSymbol({_FROM} = cudaMemcpyDeviceToHost)": _from_symbol,
    f"cudaMemcpyFromSymbolAsync({_FROM} = cudaMemcpyDeviceToHost, {_STREAM})": _from_symbol,
    "cudaGetSymbolAddress(void **result, labkit::Symbol symbol)": lambda card, symbol: _symbol(card, symbol).address,
    "cudaGetSymbolSize(size_t *result, labkit::Symbol symbol)": lambda card, symbol: _symbol(card, symbol).nbytes,
    "cudaMemset(void *dst, int value, size_t nbytes)": Card.fill,
    f"cudaMemsetAsync(void *dst, int value, size_t nbytes, {_STREAM})": Card.fill,
    "cudaMemset2D(void *dst, size_t pitch, int value, size_t width, size_t height)": _fill_rows,
    "cudaStreamCreate(cudaStream_t *result)": Card.create_queue,
    "cudaStreamCreateWithFlags(cudaStream_t *result, unsigned flags)": Card.create_queue,
    "cudaStreamCreateWithPriority(cudaStream_t *result, unsigned flags, int priority)": Card.create_queue,
    "cudaDeviceGetStreamPriorityRange(int *result_least, int *result_greatest)": lambda card: (0, 0),
    "cudaStreamDestroy(cudaStream_t queue)": Card.destroy_queue,
    "cudaStreamSynchronize(cudaStream_t queue)": Card.synchronise,
    "cudaStreamQuery(cudaStream_t queue)": Card.synchronise,
    "cudaStreamWaitEvent(cudaStream_t queue, cudaEvent_t notifier, unsigned flags = 0)": Card.make_queue_wait,
    "cudaEventCreate(cudaEvent_t *result, unsigned flags = 0)": Card.create_notifier,
    "cudaEventCreateWithFlags(cudaEvent_t *result, unsigned flags)": Card.create_notifier,
    "cudaEventDestroy(cudaEvent_t notifier)": Card.destroy_notifier,
    f"cudaEventRecord(cudaEvent_t notifier, {_STREAM})": Card.place,
    "cudaEventSynchronize(cudaEvent_t notifier)": Card.wait_for,
    "cudaEventQuery(cudaEvent_t notifier)": Card.wait_for,
    "cudaEventElapsedTime(float *result, cudaEvent_t start, cudaEvent_t end)": Card.milliseconds,
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *result, labkit::Symbol kernel, int threads, size_t nbytes)": (
        _blocks_per_sm
    ),
}

_QUALIFIERS = {
    "__CUDACC__": 1,
    "__CUDACC_VER_MAJOR__": 12,
    "__CUDACC_VER_MINOR__": 0,
    "__global__": splitting.KERNEL,
    "__device__": splitting.DEVICE,
    "__constant__": splitting.DEVICE,
    "__host__": splitting.HOST,
    "__managed__": splitting.MANAGED,
    "__shared__": splitting.ON_CHIP,
}
_RUNTIME_HEADERS = ("cuda.h", "cuda_runtime_api.h", "cuda_profiler_api.h", *headers.BUILT_IN, *headers.DEVICE_ONLY)
_SIZES = ("total", "shared", "memPitch", "texture")
"""How the names of the properties that are a size_t begin."""


def _headers(toolkit: Toolkit) -> dict[str, str]:
    table, codes = device.current(), [*_OTHER_CODES, *_ERRORS.values()]

    def lookup(name: str, column: int) -> str:
        cases = "".join(f'case {row[0]}: return "{row[column]}"; ' for row in codes)
        return f'inline const char *{name}(int e) {{ switch (e) {{ {cases}}} return "unrecognized error code"; }}'

    members = [
        f"{'size_t' if name.startswith(_SIZES) else 'int'} {name} = {value};"
        for name, (_, value) in _properties(table).items()
    ]
    parts = {
        "ENUMERATIONS": [
            enumeration("cudaError", {name: code for code, name, _ in codes}),
            enumeration("cudaDeviceAttr", {name: number for number, name in enumerate(_attributes(table))}),
            lookup("cudaGetErrorName", 1),
            lookup("cudaGetErrorString", 2),
        ],
        "PROPERTIES": [f'char name[256] = "{table.name} (simulated)";', *members],
    }
    defines = [f"#define {name} {value}" for name, value in _QUALIFIERS.items()]
    return {
        **headers.headers(),
        **dict.fromkeys(_RUNTIME_HEADERS, '#include "cuda_runtime.h"\n'),
        "cuda_runtime.h": toolkit.header("cudart.h", parts),
        toolkit.prelude: "\n".join([*defines, '#include "cuda_runtime.h"', ""]),
    }


def _copy_seconds(table: GpuDevice, nbytes: int, over_link: bool) -> float:
    if over_link:
        return table.host_copy_seconds(nbytes)
    return (table.launch_cycles + 2 * nbytes / table.dram_rate) / table.clock_hz


def _brackets(sizes: Sequence[int]) -> Sequence[int]:
    _configuration(sizes)
    return sizes


CUDART = Toolkit(
    name="CUDA C++",
    suffix=".cu",
    status_type="cudaError_t",
    calls=_CALLS,
    error_codes={failure: row[0] for failure, row in _ERRORS.items()},
    directions=("host host", "host device", "device host", "device device", ""),
    prelude="cuda_prelude.h",
    headers=_headers,
    current_device=device.current,
    memory_bytes=lambda table: table.dram_bytes,
    copy_seconds=_copy_seconds,
    element_types=tuple(Scalar),
    queue_and_notifier=("stream", "event"),
    brackets=_brackets,
    language=cuda_c.LANGUAGE,
    kernel=CudaKernel,
)
