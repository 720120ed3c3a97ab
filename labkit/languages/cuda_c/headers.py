"""The headers that CUDA C++ can include. A host program gets the same ones, apart from the first three."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from labkit.compiler.c import library

DEVICE_ONLY = ("device_functions.h", "math_functions.h", "labkit/standard.h")
BUILT_IN = ("device_launch_parameters.h", "vector_functions.h", "builtin_types.h", "device_types.h", "driver_types.h")
"""What these declare needs no ``#include``."""
_OTHER_NAMES = {
    **{f"cooperative_groups/{name}.h": "cooperative_groups.h" for name in ("reduce", "scan", "memcpy_async")},
    "cuda_pipeline_primitives.h": "cuda_pipeline.h",
}


@cache
def headers() -> dict[str, str]:
    texts = {each.name: each.read_text(encoding="utf-8") for each in sorted(Path(__file__).parent.glob("include/*.h"))}
    return {
        DEVICE_ONLY[0]: texts.pop(DEVICE_ONLY[0]),
        "labkit/standard.h": library.standard_header(),
        **texts,
        **{name: f"#include <{same}>\n" for name, same in _OTHER_NAMES.items()},
        **dict.fromkeys(BUILT_IN, ""),
    }
