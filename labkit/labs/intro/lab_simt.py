"""The first GPU lesson."""

from labkit.labs import Lab

LAB = Lab("threads, warps, divergence, coalescing and shared memory, in eleven puzzles", hours=3, week=7)
