"""The self-checked steps of the BERT lab on the GPU."""

from __future__ import annotations

import math

from labkit.labs import Prediction
from labkit.labs.bmm.lab_simt import TIMED
from labkit.labs.bmm.practice_numpy import in_numpy
from labkit.simt.device import CASLAB, WARP_SIZE

_BMM_CYCLES = 2 * math.prod(TIMED.shapes[0]) * TIMED.n / CASLAB.peak_flops

EXERCISES = {
    "bmm_simt_numpy": in_numpy("bmm-simt"),
    "bmm_floor_cycles": Prediction(
        _BMM_CYCLES,
        f"{_BMM_CYCLES:,.0f} cycles, which is about twice what DRAM needs.",
        "A product has m x n x k multiply-adds, and one warp instruction does 32 of them.",
        {WARP_SIZE: "One warp instruction does 32 multiply-adds, one in each lane.", 1 / 4: "There are four products."},
    ),
    "right_row_sectors": Prediction(
        32,
        "One for each lane, of which it uses 2 bytes.",
        "Neighbouring lanes read neighbouring rows. How many bytes apart are those?",
        {1 / 16: "That would be so if the 32 halves lay side by side. But each is in another row."},
    ),
    "tile_reuse": Prediction(
        16,
        "Each element that is loaded now serves 16 threads.",
        "For 16 steps along k, count a thread's global loads without tiles, and with them.",
        {2: "Without tiles it loads 32 elements for 16 steps. With them it loads 2, not 1."},
    ),
    "tile_column_passes": Prediction(
        8,
        "Rows are 16 words apart, so the 16 words lie in just two banks.",
        "tile[x, k] is word 16 * x + k. Work out its bank for x = 0, 1, 2 and 3.",
        {2: "That would be so with rows of 32 words. With rows of 16, two banks take turns."},
    ),
    "loads_per_product": Prediction(
        0.5,
        "Eight loads feed sixteen multiply-adds: a quarter of what it was.",
        "For one k, divide the values that a thread loads by the products that it makes of them.",
        {4: "That is the multiply-adds for one load, or the loads that it took before."},
    ),
}
