"""OpenCL C 1.2 on the simulated GPU.

opencl.h, headers   the types and macros that come before every program
target              address spaces, work-items, barriers and atomics, as the GPU's IR
numbers             the functions of numbers and vectors
kernels             a ``__kernel`` function as something that the GPU can launch
"""
