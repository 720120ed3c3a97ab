"""NumPy's types under OpenCL's names: ``cltypes.uint``, ``cltypes.float4``, ``cltypes.make_float4(1, 2, 3, 4)``."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from labkit.languages.opencl_c.headers import SIZES, WIDTHS


def _vector(scalar: np.dtype, width: int) -> np.dtype:
    lanes = range(4 if width == 3 else width)
    names = [f"s{lane}" if lane < width else "padding0" for lane in lanes]
    titles = ["xyzw"[lane] if lane < min(width, 4) else None for lane in lanes]
    return np.dtype({"names": names, "formats": [scalar] * len(names), "titles": titles})


def _make(vector: np.dtype, *lanes: Any) -> np.ndarray:
    return np.array((*lanes, *[0] * (len(vector.names or ()) - len(lanes))), vector)


def _names() -> dict[str, Any]:
    names: dict[str, Any] = {}
    for name, size in SIZES.items():
        scalar = np.dtype(f"{'f' if name in ('half', 'float', 'double') else 'u' if name[0] == 'u' else 'i'}{size}")
        names[name] = scalar.type
        for width in WIDTHS:
            names[f"{name}{width}"] = vector = _vector(scalar, width)
            names[f"make_{name}{width}"] = partial(_make, vector)
    return names


_NAMES = _names()


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _NAMES[name]


def __dir__() -> list[str]:
    return list(_NAMES)
