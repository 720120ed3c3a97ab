"""CNRT, the MLU's runtime library, with the names of both its older and its newer releases. cnrt.h has the rest."""

from __future__ import annotations

from collections.abc import Callable

from labkit.languages import bang_c
from labkit.languages.bang_c import headers
from labkit.languages.bang_c.functions import CKernel
from labkit.mlu import costs, device
from labkit.mlu.device import MluDevice
from labkit.mlu.intrinsics import DIRECTIONS
from labkit.mlu.operations import ELEMENT_TYPES
from labkit.programs import splitting
from labkit.programs.card import Card
from labkit.programs.toolkit import CallError, Failure, Toolkit, enumeration

_ERRORS: dict[Failure, tuple[int, str, str]] = {
    "value": (100006, "cnrtErrorArgsInvalid", "CNRT_RET_ERR_INVALID"),
    "memory": (100100, "cnrtErrorNoMem", "CNRT_RET_ERR_NOMEM"),
    "device": (100005, "cnrtErrorDeviceInvalid", "CNRT_RET_ERR_NODEV"),
    "handle": (100014, "cnrtErrorInvalidResourceHandle", "CNRT_RET_ERR_NO_EXIST"),
    "kernel": (101312, "cnrtErrorNoKernel", "CNRT_RET_ERR_INVALID_OP"),
}
"""Each with its code, its newer name and its older one."""

_ATTRIBUTES = {
    "cnrtAttrClusterCount": lambda table: table.clusters,
    "cnrtAttrMaxClusterCountPerUnionLimitTask": lambda table: table.clusters,
    "cnrtAttrMcorePerCluster": lambda table: device.CORES_PER_CLUSTER,
    "cnrtAttrNramSizePerMcore": lambda table: table.nram_bytes,
    "cnrtAttrWramSizePerMcore": lambda table: table.wram_bytes,
    "cnrtAttrSramSizePerMcore": lambda table: table.sram_bytes,
    "cnrtAttrIpuClockRate": lambda table: int(table.clock_hz / 1000),
}


def _attribute(card: Card, attribute: int, device: int) -> int:
    card.choose_device(device)
    if attribute >= len(_ATTRIBUTES):
        raise CallError("value", f"There is no attribute {attribute}.")
    return int(list(_ATTRIBUTES.values())[attribute](card.device))


_COPY = "void *dst, const void *src, size_t nbytes"
_CALLS: dict[str, Callable[..., object]] = {
    "cnrtInit(unsigned flags)": Card.nothing,
    "cnrtDestroy()": Card.nothing,
    "cnrtGetDeviceCount(unsigned *result)": Card.one,
    "cnrtGetDevice(int *result)": Card.nothing,
    "cnrtSetDevice(int device)": Card.choose_device,
    "cnrtGetDeviceHandle(cnrtDev_t *result, int device)": Card.choose_device,
    "cnrtSetCurrentDevice(cnrtDev_t device)": Card.choose_device,
    "cnrtSetCurrentChannel(cnrtChannelType_t channel)": Card.nothing,
    "cnrtDeviceGetAttribute(int *result, cnrtDeviceAttr_t attribute, int device)": _attribute,
    "cnrtSyncDevice()": Card.synchronise,
    "cnrtMemGetInfo(size_t *result_free, size_t *result_total)": Card.memory_sizes,
    "cnrtMalloc(void **result, size_t nbytes)": Card.allocate,
    "cnrtFree(void *pointer)": Card.free,
    "cnrtHostMalloc(void **result, size_t nbytes)": Card.allocate_pinned,
    "cnrtMallocHost(void **result, size_t nbytes, cnrtMemType_t type)": Card.allocate_pinned,
    "cnrtFreeHost(void *pointer)": Card.free_pinned,
    f"cnrtMemcpy({_COPY}, cnrtMemTransDir_t direction)": Card.copy,
    f"cnrtMemcpyAsync({_COPY}, cnrtQueue_t queue, cnrtMemTransDir_t direction)": Card.copy,
    f"cnrtMemcpyAsync_V2({_COPY}, cnrtQueue_t queue, cnrtMemTransDir_t direction)": Card.copy,
    "cnrtMemset(void *dst, int value, size_t nbytes)": Card.fill,
    "cnrtMemsetAsync(void *dst, int value, size_t nbytes, cnrtQueue_t queue)": Card.fill,
    "cnrtQueueCreate(cnrtQueue_t *result)": Card.create_queue,
    "cnrtCreateQueue(cnrtQueue_t *result)": Card.create_queue,
    "cnrtQueueDestroy(cnrtQueue_t queue)": Card.destroy_queue,
    "cnrtDestroyQueue(cnrtQueue_t queue)": Card.destroy_queue,
    "cnrtQueueSync(cnrtQueue_t queue)": Card.synchronise,
    "cnrtSyncQueue(cnrtQueue_t queue)": Card.synchronise,
    "cnrtQueueQuery(cnrtQueue_t queue)": Card.synchronise,
    "cnrtNotifierCreate(cnrtNotifier_t *result)": Card.create_notifier,
    "cnrtCreateNotifier(cnrtNotifier_t *result)": Card.create_notifier,
    "cnrtNotifierDestroy(cnrtNotifier_t notifier)": Card.destroy_notifier,
    "cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue)": Card.place,
    "cnrtWaitNotifier(cnrtNotifier_t notifier)": Card.wait_for,
    "cnrtQueryNotifier(cnrtNotifier_t notifier)": Card.wait_for,
    "cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned flags)": Card.make_queue_wait,
    "cnrtNotifierDuration(cnrtNotifier_t start, cnrtNotifier_t end, float *result)": Card.microseconds,
    "cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end, float *result)": Card.milliseconds,
}

_QUALIFIERS = {
    **dict.fromkeys(("__mlu_entry__", "__mlu_global__"), splitting.KERNEL),
    **dict.fromkeys(("__mlu_func__", "__mlu_builtin__"), f"{splitting.DEVICE} inline"),
    **dict.fromkeys(("__nram__", "__wram__", "__mlu_shared__", "__sram__", "__ldram__"), splitting.ON_CHIP),
    "__mlu_device__": f"{splitting.DEVICE} {splitting.ON_CHIP}",
    "__mlu_const__": f"{splitting.ON_CHIP} const",
    "__mlu_host__": splitting.HOST,
    "__forceinline__": "",
}
_DEVICE_HEADERS = "mlu.h bang.h bang_device_types.h bang_device_functions.h bang_device_functions_decls.h"


def _headers(toolkit: Toolkit) -> dict[str, str]:
    table, names = device.current(), {name: code for code, *both in _ERRORS.values() for name in both}
    cases = "".join(f'case {code}: return "{name}"; ' for code, name, _ in _ERRORS.values())
    parts = {
        "ENUMERATIONS": [
            enumeration("cnrtRet_t", {"cnrtSuccess": 0, "CNRT_RET_SUCCESS": 0, **names}),
            enumeration("cnrtDeviceAttr_t", {name: number for number, name in enumerate(_ATTRIBUTES)}),
        ],
        "DEVICE TYPES": [enumeration("mluMemcpyDirection_t", DIRECTIONS)],
        "NAMES": [f'inline const char *cnrtGetErrorName(int e) {{ switch (e) {{ {cases}}} return "cnrtSuccess"; }}'],
    }
    sizes = {name: value for name, value in headers.macros(table).items() if name != "__BANG_ARCH__"}
    defines = [f"#define {name} {value}" for name, value in {"__BANG__": 1, **sizes, **_QUALIFIERS}.items()]
    return {
        "cnrt.h": toolkit.header("cnrt.h", parts),
        toolkit.prelude: "\n".join([*defines, "#define LABKIT_BANG_C", '#include "cnrt.h"', ""]),
        **dict.fromkeys(_DEVICE_HEADERS.split(), '#include "cnrt.h"\n'),
    }


def _copy_seconds(table: MluDevice, nbytes: int, over_link: bool) -> float:
    if over_link:
        return costs.host_copy_seconds(table, nbytes)
    return (table.launch_cycles + 2 * nbytes / table.gdram_rate) / table.clock_hz


CNRT = Toolkit(
    name="BANG C",
    suffix=".mlu",
    status_type="cnrtRet_t",
    calls=_CALLS,
    error_codes={failure: row[0] for failure, row in _ERRORS.items()},
    directions=("host device", "device device", "device host", "host host", "device device", ""),
    prelude="bang_prelude.h",
    headers=_headers,
    current_device=device.current,
    memory_bytes=lambda table: table.gdram_bytes,
    copy_seconds=_copy_seconds,
    element_types=ELEMENT_TYPES,
    queue_and_notifier=("queue", "notifier"),
    brackets=lambda sizes: sizes[:4],
    language=bang_c.LANGUAGE,
    kernel=CKernel,
)
