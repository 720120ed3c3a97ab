"""The OpenCL lesson."""

from labkit.labs import Lab

LAB = Lab("one launch, from the host call to the warps", needs=["intro-simt"], hours=0.5, week=7.5)
