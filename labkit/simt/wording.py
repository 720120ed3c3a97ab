"""The terms that a language gives for the GPU's messages."""

from __future__ import annotations

from labkit.compiler.wording import Wording


class GpuWording(Wording):
    barrier: str
    warp_barrier: str
    """It is "" if the language has none."""
    atomic: str
    index_in_block: str
    index_in_grid: str
    new_memory_starts: str
    """Goes before "with garbage"."""
    copy_zeros: str
