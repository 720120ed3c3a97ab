"""100 points: tiles in NRAM, vector instructions and all 16 cores."""

import numpy as np

from labkit import bang


@bang.kernel
def squares(x, out, n):
    tile = bang.nram(4096, np.float32)
    bang.write_zero(tile, 4096)
    for start in range(bang.taskId * 4096, n, bang.taskDim * 4096):
        nbytes = min(4096, n - start) * 4
        bang.memcpy(tile, x[start:], nbytes, bang.GDRAM2NRAM)
        bang.mul(tile, tile, tile, 4096)
        bang.memcpy(out[start:], tile, nbytes, bang.NRAM2GDRAM)


@bang.host
def launch_squares(x, out):
    squares[bang.UNION4, 16](x, out, x.size)
