"""The self-checked steps of the LeNet lab: three predictions."""

from __future__ import annotations

import math

from labkit.labs import Prediction, PythonExercise
from labkit.simt.device import CASLAB, WARP_SIZE
from labkit.labs.lenet import lab

_WEIGHTS = lab.FILTER**2 * lab.TIMED[3] * lab.TIMED[4]
_TERMS = math.prod(lab.TIMED[:3])
_RESIDENT = CASLAB.sms * CASLAB.warps_per_sm * WARP_SIZE
_RELU_LAYERS = 4

EXERCISES = {
    "lenet_fallback_copies": Prediction(
        2 * _RELU_LAYERS,
        "Eight: each ReLU's input goes to the host, and its result comes back.",
        "Count the ReLUs in the table of layers. Where is the input of each, and where is its result needed?",
        {1 / 2: "That brings each input to the host. But the next layer is on the GPU."},
    ),
    "lenet_terms_per_weight": Prediction(
        _TERMS,
        f"{_TERMS:,} products, for each of only {_WEIGHTS} weights.",
        "A weight is used once for each place of the window, in each image.",
        {1 / lab.TIMED[0]: "That is one image. The batch has 8.", _WEIGHTS: "That is for all the weights together."},
    ),
    "lenet_threads_in_use": Prediction(
        100 * _WEIGHTS / _RESIDENT,
        f"{_WEIGHTS} of {_RESIDENT:,.0f}. Almost the whole GPU stands idle, and each load's latency is waited out.",
        "Multiply the SMs, the warps of each and the lanes of a warp. Then divide the weights by that.",
        {1 / 100: "That is the fraction. Give it as a percentage.", WARP_SIZE: "A warp has 32 threads."},
    ),
}
