"""Five stages, through SRAM."""

import labkit
from labkit import bang

gemm = labkit.load("five_stages.mlu").gemm


@bang.host
def launch_gemm(left, right, result):
    gemm[bang.UNION1, 32](left, right, result, left.shape[0])
