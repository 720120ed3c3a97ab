"""A diagram of the MLU, drawn from its device table."""

from __future__ import annotations

from labkit.mlu.device import CORES_PER_CLUSTER, MluDevice, current
from labkit.views import page
from labkit.views.page import View, byte_size

_MEMORY = "rgba(86,180,233,.28)"
_WORKER = "rgba(230,159,0,.28)"


def machine() -> View:
    """The card that a launch made now would run on, and one of its cores close up."""
    device = current()
    link, gdram = f"{device.host_link_rate / 1e9:.4g} GB/s", f"{device.gdram_rate * device.clock_hz / 1e9:.4g} GB/s"
    one_core = f"{device.core_gdram_rate * device.clock_hz / 1e9:.4g} GB/s"
    clusters = page.grid("repeat(4,1fr)", [_cluster(device, number) for number in range(device.clusters)], "6px")
    card = (
        _box("GDRAM", f"{byte_size(device.gdram_bytes)}, large and far away. A kernel's arrays are here.", _MEMORY)
        + _link(f"{gdram} for all the cores together; at most {one_core} for one (assumed)")
        + clusters
    )
    body = (
        _box("Host", "your computer, where Python and NumPy run", page.FAINT)
        + _link(f"PCIe, {link}")
        + _group(f"The card: {device.name}", card)
        + f'<div style="height:10px"></div>{_group("Inside each core", _core(device))}'
        + page.legend({"holds data": _MEMORY, "does work": _WORKER})
    )
    lines = [
        f"host <- {link} -> GDRAM, {byte_size(device.gdram_bytes)} <- {gdram} -> {device.clusters} clusters",
        f"each cluster: {CORES_PER_CLUSTER} cores, a memory core, and {byte_size(device.sram_bytes)} of SRAM",
        f"each core: {byte_size(device.nram_bytes)} of NRAM, {byte_size(device.wram_bytes)} of WRAM, "
        "and a scalar, a vector and a matrix unit",
    ]
    summary = f"The simulated {device.name} has {device.cores} cores, at {device.clock_hz / 1e9:g} GHz."
    return page.framed("Where is the data, and who works on it?", summary, body, lines)


def _cluster(device: MluDevice, number: int) -> str:
    first = number * CORES_PER_CLUSTER
    cores = [_box(f"core {core}", "", _WORKER) for core in range(first, first + CORES_PER_CLUSTER)]
    shared = [_box("memory core", "", _WORKER), _box(f"SRAM, {byte_size(device.sram_bytes)}", "", _MEMORY)]
    return _group(f"cluster {number}", page.grid("1fr 1fr", [*cores, *shared], "3px"))


def _core(device: MluDevice) -> str:
    units = [
        _box("scalar unit", "one value at a time; runs loops and ifs", _WORKER),
        _box("vector unit", f"{device.vector_rate:g} bytes of NRAM each cycle", _WORKER),
        _box("matrix unit", f"{device.int8_mac_rate:,g} int8 multiply-adds each cycle", _WORKER),
    ]
    memories = [
        _box("NRAM", f"{byte_size(device.nram_bytes)}, small and near. You copy data in and out yourself.", _MEMORY),
        _box("WRAM", f"{byte_size(device.wram_bytes)}, for the matrix unit's weights", _MEMORY),
    ]
    return page.grid("1fr 1fr 1fr", [*units, *[_link("")] * 3], "0 6px") + page.grid("2fr 1fr", memories, "6px")


def _box(name: str, about: str, paint: str) -> str:
    return (
        f'<div style="background:{paint};border:{page.RULE};border-radius:4px;padding:4px 2px;text-align:center">'
        f'<b style="font-size:{14 if about else 12}px">{page.escaped(name)}</b><div>{page.escaped(about)}</div></div>'
    )


def _group(name: str, inside: str) -> str:
    return (
        f'<div style="border:{page.RULE};border-radius:6px;padding:2px 6px 6px">'
        f'<div style="font-size:13px;margin-bottom:2px">{page.escaped(name)}</div>{inside}</div>'
    )


def _link(label: str) -> str:
    return f'<div style="text-align:center"><b style="font-size:20px">&#8597;</b> {page.escaped(label)}</div>'
