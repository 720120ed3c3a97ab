"""The GPU's insides: the divergence stack, the warp schedulers and the compiler."""

WARPS, GROUP = 16, 4
"""Of the scheduler that the student writes."""
