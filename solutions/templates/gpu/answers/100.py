"""100 points: a thread for each element."""

import labkit
from labkit import cuda


@cuda.jit
def squares(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[i] * x[i]


@labkit.host
def launch_squares(x, out):
    squares[(x.size + 255) // 256, 256](x, out)
