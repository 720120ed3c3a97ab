"""Messages are written in the words of the Python language. This puts one about a line of BANG C into C's."""

from __future__ import annotations

import re

from labkit.compiler.c.tree import CLine
from labkit.errors import Location
from labkit.mlu.intrinsics import INTRINSICS, TaskType

_WITHOUT_BANG = ("memcpy", "memcpy_async", "nramset", "svmax_relu", "svmin_relu", "sync", "sync_all", "sync_cluster")
_NAMES = {"nram": "__nram__", "wram": "__wram__", "sram": "__mlu_shared__", "MEMORY_CORE": "0x80"}
_NAMES |= {each.name: f"bang.{each.name}" for each in TaskType}  # Launches are made from Python.
_PHRASES = {
    " A slice cannot count from the end, as it does in NumPy.": "",
    "Take the view first, and then slice it.": "Cast the pointer first, and then add to it.",
    "p[i] is one element; the pointer to it is p[i:].": "p[i] is one element; the pointer to it is p + i.",
    " Divide with // rather than /, or convert with int().": " Cast it with (int).",
    "Guard this with if bang.coreId != bang.MEMORY_CORE.": "Guard this with if (coreId != 0x80).",
    "use for with range": "add a break",
    "To go round and round it, use the index": "Check the loop's end. To go round and round, use the index",
    "the tuple": "the array",
    "float16": "half",
    "float32": "float",
}


def c_name(intrinsic: str) -> str:
    return f"__{intrinsic}" if intrinsic in _WITHOUT_BANG else f"__bang_{intrinsic.rstrip('_')}"


def for_line(detail: str, location: Location | None) -> str:
    if not isinstance(location, CLine):
        return detail
    for python, c in _PHRASES.items():
        detail = detail.replace(python, c)
    return re.sub(
        r"\bbang\.(\w+)",
        lambda name: c_name(name[1]) if name[1] in INTRINSICS else _NAMES.get(name[1], name[1]),
        detail,
    )
