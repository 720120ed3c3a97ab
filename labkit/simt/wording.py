"""Messages are written in the words of `cuda`. This puts one about a line of OpenCL C into OpenCL's."""

from __future__ import annotations

from labkit.compiler.c.tree import CLine
from labkit.errors import Location

_PHRASES = {
    " Within one warp, cuda.syncwarp() is enough.": "",
    "cuda.syncthreads()": "barrier()",
    "cuda.atomic": "an atomic_ function",
    "cuda.threadIdx": "get_local_id",
    "cuda.grid": "get_global_id",
    "cuda.device_array and an operator's output start": "A new buffer starts",
    "copy zeros with cuda.to_device": "copy zeros into it",
    "use for with range": "add a break",
}


def for_line(detail: str, location: Location | None) -> str:
    if isinstance(location, CLine):
        for python, c in _PHRASES.items():
            detail = detail.replace(python, c)
    return detail
