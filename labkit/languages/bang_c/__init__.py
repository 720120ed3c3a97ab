"""BANG C on the simulated MLU. docs/c.md describes it.

mlu.h, headers    what a ``.mlu`` file can include
target            its qualifiers, built-in variables and intrinsics, as the MLU's IR
functions         its kernels and device functions, as Python sees them
notebooks         ``%%bangc`` cells, live and in an answer that is only read
"""
