"""The self-checked steps of the EAST lab on the GPU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from labkit.labs import Prediction
from labkit.labs.sbc.practice_numpy import InNumpy
from labkit.models.east import IMAGE_SHAPE
from labkit.simt.device import CASLAB

_SBC_CYCLES = 2 * 2 * math.prod(IMAGE_SHAPE) / CASLAB.dram_rate

EXERCISES = {
    "sbc_simt_numpy": InNumpy("sbc-simt"),
    "sbc_floor_cycles": Prediction(
        _SBC_CYCLES,
        f"{_SBC_CYCLES:,.0f} cycles for 10.3 million bytes. No kernel can beat that here, and a good one comes close.",
        "Count the bytes in one picture, double that for the result, and divide by the bytes in a cycle.",
        {
            1 / 2: "That is half of it. A half takes 2 bytes, and the result must be written too.",
            1 / 4: "That counts the elements of the input. A half takes 2 bytes, and the result must be written too.",
        },
    ),
    "pixel_sectors": Prediction(
        6,
        "Six sectors, 192 bytes, for 64 bytes of reds.",
        "The reds lie 6 bytes apart. How many bytes do 32 pixels cover?",
        {1 / 3: "Two would hold the reds if they lay side by side, but the greens and blues lie between them."},
    ),
}
