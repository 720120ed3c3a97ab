"""The first MLU lesson."""

from labkit.labs import Lab

LAB = Lab("cores, on-chip memory, copies and vector instructions", device="mlu270", hours=2, week=1)
