"""A diagram of a device, drawn from its table."""

from __future__ import annotations

from labkit.mlu.device import CORES_PER_CLUSTER, MluDevice, current
from labkit.runtime import devices
from labkit.simt.device import GpuDevice
from labkit.text import counted
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Box, Drawing
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import byte_size

QUESTION = "Where is the data, and who works on it?"
_MEMORY, _WORKER = "sky", "orange"


def machine(device: str | devices.Device | None = None) -> View:
    """A preset or a table of your own, with one of its cores close up. By default, the MLU in force."""
    with devices.device(current() if device is None else device) as table:
        drawing = Drawing()
        assert isinstance(table, MluDevice | GpuDevice)
        summary, lines, top = _mlu(drawing, table) if isinstance(table, MluDevice) else _gpu(drawing, table)
    height = drawing.legend(top + 8, {"holds data": _MEMORY, "does work": _WORKER})
    return View(Picture("Machine", QUESTION, summary, height, [drawing], lines=lines))


def _mlu(drawing: Drawing, device: MluDevice) -> tuple[str, list[str], float]:
    link = f"{device.host_link_rate / 1e9:.4g} GB/s"
    gdram, one_core = (
        f"{rate * device.clock_hz / 1e9:.4g} GB/s" for rate in (device.gdram_rate, device.core_gdram_rate)
    )
    _host(drawing, f"PCIe, {link}", f"GDRAM, {byte_size(device.gdram_bytes)}")
    _link(drawing, 480, 62, 104, f"{gdram} for all cores; at most {one_core} for one (assumed)")
    shown = min(device.clusters, 4)
    for cluster in range(shown):
        x, number = cluster * 242 + 1, device.clusters - 1 if cluster == shown - 1 else cluster
        _group(drawing, (x, 106, 232, 136), f"{'… ' * (number > cluster)}cluster {number}")
        for core in range(CORES_PER_CLUSTER):
            box = x + 6 + 112 * (core % 2), 132 + 36 * (core // 2), 108, 32
            _part(drawing, box, f"core {number * CORES_PER_CLUSTER + core}", "", _WORKER)
        _part(drawing, (x + 6, 204, 108, 32), "memory core", "", _WORKER)
        _part(drawing, (x + 118, 204, 108, 32), f"SRAM, {byte_size(device.sram_bytes)}", "", _MEMORY)
    units = {
        "scalar unit": "one value at a time; loops and ifs",
        "vector unit": f"{device.vector_rate:g} bytes of NRAM each cycle",
        "matrix unit": f"{device.int8_mac_rate:,g} int8 multiply-adds each cycle",
    }
    memories = {
        f"NRAM, {byte_size(device.nram_bytes)}": "small and near; you copy data in and out yourself",
        f"WRAM, {byte_size(device.wram_bytes)}": "the matrix unit's weights",
    }
    lines = [
        f"host <- {link} -> GDRAM, {byte_size(device.gdram_bytes)} <- {gdram} -> {device.clusters} clusters",
        f"each cluster: {CORES_PER_CLUSTER} cores, a memory core, and {byte_size(device.sram_bytes)} of SRAM",
        f"each core: {'; '.join([*memories, *units])}",
    ]
    summary = f"The simulated {device.name} has {device.cores} cores, at {device.clock_hz / 1e9:g} GHz."
    return summary, lines, _close_up(drawing, 254, "inside each core", units, memories)


def _gpu(drawing: Drawing, device: GpuDevice) -> tuple[str, list[str], float]:
    rate = f"{device.dram_rate * device.clock_hz / 1e9:,.4g} GB/s"
    _host(
        drawing,
        f"PCIe, {device.host_link_rate / 1e9:.4g} GB/s",
        f"global memory (DRAM), {byte_size(device.dram_bytes)}",
    )
    _link(drawing, 480, 62, 104, f"{rate} for all the SMs, in sectors of 32 bytes")
    top, shared = 106, byte_size(device.shared_bytes_per_sm)
    if device.l2_bytes:
        _part(drawing, (1, top, WIDTH - 2, 32), f"L2 cache, {byte_size(device.l2_bytes)}", "", _MEMORY)
        top += 38
    shown = min(device.sms, 8)
    for sm in range(shown):
        number = device.sms - 1 if sm == shown - 1 else sm
        _part(
            drawing,
            (1 + sm * (WIDTH + 4) / shown, top, (WIDTH + 4) / shown - 6, 48),
            f"{'… ' * (number > sm)}SM {number}",
            "",
            _WORKER,
        )
    units = {
        "warp scheduler": f"picks among up to {device.warps_per_sm} warps",
        "lanes": "a warp's 32 threads, in step",
        "load/store unit": "gathers addresses into sectors",
    }
    memories = {
        f"registers, and {shared} of shared memory": "a thread's own values, and those of a block",
        f"L1 cache, {byte_size(device.l1_bytes)}": "keeps recent sectors by itself",
    }
    summary = f"The simulated {device.name} has {counted(device.sms, 'SM')}, at {device.clock_hz / 1e9:g} GHz."
    lines = [f"host <-> DRAM <- {rate} -> {counted(device.sms, 'SM')}", f"each SM: {'; '.join([*units, *memories])}"]
    return summary, lines, _close_up(drawing, top + 60, "inside each SM", units, memories)


def _host(drawing: Drawing, link: str, memory: str) -> None:
    _part(drawing, (1, 2, 210, 58), "host", "where Python runs", "faint")
    drawing.arrow([(290, 40), (213, 40)], "ink", 2)
    drawing.arrow([(290, 40), (368, 40)], "ink", 2)
    drawing.text(290, 22, link, 15, anchor="middle")
    _part(drawing, (370, 2, WIDTH - 371, 58), memory, "large and far away; a kernel's arrays are here", _MEMORY)


def _close_up(drawing: Drawing, top: float, name: str, units: dict[str, str], memories: dict[str, str]) -> float:
    _group(drawing, (1, top, WIDTH - 2, 174), name)
    for number, (unit, about) in enumerate(units.items()):
        _part(drawing, (8 + 317 * number, top + 28, 310, 54), unit, about, _WORKER)
        _link(drawing, 163 + 317 * number, top + 83, top + 111, "")
    for (memory, about), (x, width) in zip(memories.items(), ((8, 627), (642, 310)), strict=True):
        _part(drawing, (x, top + 112, width, 54), memory, about, _MEMORY)
    return top + 174


def _part(drawing: Drawing, box: Box, name: str, about: str, fill: str) -> None:
    x, y, width, height = box
    drawing.box(*box, fill, radius=5, opacity=1 if fill == "faint" else 0.45)
    drawing.text(
        x + width / 2, y + height / 2 - 11 * bool(about), name, 18 if about else 15, "ink", "middle", bold=bool(about)
    )
    drawing.text(x + width / 2, y + height / 2 + 12, about, 16, anchor="middle", room=width - 6)


def _group(drawing: Drawing, box: Box, name: str) -> None:
    drawing.box(*box, "", "rule", radius=8)
    drawing.text(box[0] + 8, box[1] + 14, name, 15, "soft")


def _link(drawing: Drawing, x: float, top: float, bottom: float, label: str) -> None:
    for end in (top, bottom):
        drawing.arrow([(x, (top + bottom) / 2), (x, end)], "ink", 2)
    drawing.text(x + 14, (top + bottom) / 2, label, 16)
