"""60 points: right, but one thread does all the work."""

import labkit
from labkit import cuda


@cuda.jit
def squares(x, out):
    for i in range(x.size):
        out[i] = x[i] * x[i]


@labkit.host
def launch_squares(x, out):
    squares[1, 1](x, out)
