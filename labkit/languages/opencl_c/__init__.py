"""OpenCL C 1.2 on the simulated GPU.

opencl.h, headers   the types and macros that come before every program
target              address spaces, work-items, barriers and atomics, as the GPU's IR
numbers             the functions of numbers and vectors
kernels             a ``__kernel`` function as something that the GPU can launch
"""

from labkit.compiler.language import CLanguage
from labkit.compiler.wording import CWording
from labkit.languages.opencl_c import headers, kernels, target
from labkit.simt.wording import GpuWording


class OpenClWording(CWording, GpuWording):
    barrier, warp_barrier = "barrier()", ""
    atomic = "an atomic_ function"
    index_in_block, index_in_grid = "get_local_id", "get_global_id"
    new_memory_starts = "A new buffer starts"
    copy_zeros = "copy zeros into it"


LANGUAGE = CLanguage(
    name="OpenCL C",
    wording=OpenClWording(),
    suffixes=(".cl",),
    qualifiers=r"\b__kernel\b",
    options=("-xcl", "-cl-std=CL1.2", "-cl-no-stdinc", "-Xclang", "-fdeclare-opencl-builtins", "--target=spir64"),
    headers=lambda sources: headers.headers(),
    target=target.OpenClTarget,
    function=kernels.ClKernel,
)
