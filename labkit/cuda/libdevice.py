"""CUDA's maths library, for kernels: ``libdevice.rsqrtf(x)``."""

from labkit.languages.numba_cuda.intrinsics import NAMES

globals().update(NAMES["libdevice"].members)
