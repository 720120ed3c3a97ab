"""Scalar loops in NRAM."""

import labkit
from labkit import bang

gemm = labkit.load("scalar.mlu").gemm


@bang.host
def launch_gemm(left, right, result):
    gemm[bang.BLOCK, 1](left, right, result, left.shape[0])
