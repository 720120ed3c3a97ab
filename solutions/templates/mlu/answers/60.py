"""60 points: right, but one core reaches into GDRAM for each element."""

from labkit import bang


@bang.kernel
def squares(x, out, n):
    for i in range(n):
        out[i] = x[i] * x[i]


@bang.host
def launch_squares(x, out):
    squares[bang.BLOCK, 1](x, out, x.size)
