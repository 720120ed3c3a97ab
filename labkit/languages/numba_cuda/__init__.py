"""Numba's CUDA language on the simulated GPU. docs/simt.md describes it.

dialect, promotion   its arrays, and its rules for the types of numbers
intrinsics, maths    the members of ``cuda`` and ``math`` that kernels use
kernels, signatures  what ``@cuda.jit`` makes
"""

from __future__ import annotations

from typing import Any

from labkit.compiler import values
from labkit.compiler.language import PythonLanguage
from labkit.compiler.module import Decorator
from labkit.compiler.types import Scalar
from labkit.languages.numba_cuda import intrinsics, kernels, signatures
from labkit.runtime import language
from labkit.simt.wording import GpuWording


class NumbaWording(GpuWording):
    barrier, warp_barrier = "cuda.syncthreads()", "cuda.syncwarp()"
    atomic = "cuda.atomic"
    index_in_block, index_in_grid = "cuda.threadIdx", "cuda.grid"
    new_memory_starts = "cuda.device_array and an operator's output start"
    copy_zeros = "copy zeros with cuda.to_device"


WORDING = NumbaWording()


def _device_array(builder: Any, shape: Any, dtype: Any = Scalar.FLOAT64) -> Any:
    return language.allocate("cuda.device_array", builder, shape, dtype)


def _device_array_like(builder: Any, ary: Any) -> Any:
    if not values.is_array(ary):
        raise builder.error(f"cuda.device_array_like takes an array, but this is {values.describe(ary)}.")
    return _device_array(builder, builder.dialect.attribute(builder, ary, "shape"), ary.type.element)


_CUDA = {
    **intrinsics.NAMES,
    "jit": Decorator(kernels.decorate, WORDING, takes_options=True),
    "device_array": values.Builtin("cuda.device_array", _device_array),
    "device_array_like": values.Builtin("cuda.device_array_like", _device_array_like),
    "synchronize": values.Builtin("cuda.synchronize", lambda builder: None),
}
# An answer that was tried on a real GPU is read the same with Numba's imports.
_MODULES = {name: dict(signatures.NUMBA_TYPES) for name in ("numba", "numba.types", "numba.core.types")}
LANGUAGE = PythonLanguage(
    name="Numba CUDA", wording=WORDING, modules={**_MODULES, "numba.cuda": _CUDA, "labkit.cuda": _CUDA}
)
