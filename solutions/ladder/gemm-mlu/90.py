"""Loading, multiplying and storing overlap."""

import labkit
from labkit import bang

gemm = labkit.load("three_stages.mlu").gemm


@bang.host
def launch_gemm(left, right, result):
    gemm[bang.BLOCK, 32](left, right, result, left.shape[0])
