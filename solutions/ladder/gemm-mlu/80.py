"""The same kernel on all the cores."""

import labkit
from labkit import bang

gemm = labkit.load("tiles.mlu").gemm


@bang.host
def launch_gemm(left, right, result):
    gemm[bang.BLOCK, 32](left, right, result, left.shape[0])
