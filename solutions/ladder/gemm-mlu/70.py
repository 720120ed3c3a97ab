"""The matrix unit, on one core."""

import labkit
from labkit import bang

gemm = labkit.load("tiles.mlu").gemm


@bang.host
def launch_gemm(left, right, result):
    gemm[bang.BLOCK, 1](left, right, result, left.shape[0])
