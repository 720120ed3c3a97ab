"""What a Darknet network costs a small accelerator: memory, accuracy in integers, and energy. See docs/reference/labs/energy.md.

    network = energy.outline("yolov3-tiny")                 # or the path of any cfg
    energy.plan_memory(network).peak
    counts = energy.count_network(network, "weight", energy.Array(16, 16))
    energy.read_table()["digital"].price(counts)            # by level

Importing this package does not import TensorFlow. `network`, which builds the graph, and the outline of a file do.
"""

from labkit.labs.energy.dataflows import DATAFLOWS, Array, Counts, count, count_network
from labkit.labs.energy.integers import accuracy, calibrate, calibrate_edition, infer, integer_network
from labkit.labs.energy.memory import Buffer, Plan, plan_memory
from labkit.labs.energy.nest import walk
from labkit.labs.energy.sizes import outline
from labkit.labs.energy.prices import Technology, compare, read_table
from labkit.labs.energy.zoo import NETWORKS, network
from labkit.models.darknet.facts import Convolution

__all__ = [
    "DATAFLOWS",
    "NETWORKS",
    "Array",
    "Buffer",
    "Convolution",
    "Counts",
    "Plan",
    "Technology",
    "accuracy",
    "calibrate",
    "calibrate_edition",
    "compare",
    "count",
    "count_network",
    "infer",
    "integer_network",
    "network",
    "outline",
    "plan_memory",
    "read_table",
    "walk",
]
