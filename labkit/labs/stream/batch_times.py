"""The card's time for a batch of YOLOv3-tiny in int8, which the lab's rehearsals use.

Pricing a graph needs TensorFlow, so the prices of the lab's batches on the MLU270 are kept in a file. After a change
to the pricing, a test fails until `python -m labkit.labs.stream.batch_times` has written that file again.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from labkit import graph
from labkit.graph.errors import SessionError
from labkit.labs.stream import timing
from labkit.mlu.device import MLU270, MluDevice
from labkit.models import darknet
from labkit.models.yolo import architectures, graphs
from labkit.models.yolo.workbench import REFERENCE_QUANTISATION

FILE = Path(__file__).with_suffix(".json")
LARGEST_KEPT = 16


def batch_seconds(batch: int, options: graph.SessionOptions) -> float:
    card = options.card()
    return (card == MLU270 and kept().get(key(batch, options))) or priced(batch, options, card)


def key(batch: int, options: graph.SessionOptions) -> str:
    """The batch, the cores, the copies and the groups."""
    return f"{batch} {options.core_num or MLU270.cores} {options.data_parallelism} {options.model_parallelism or 0}"


@functools.cache
def kept() -> dict[str, float]:
    return json.loads(FILE.read_text(encoding="ascii"))


def settings() -> Iterator[tuple[int, graph.SessionOptions]]:
    """Every one that a session takes, with each batch that is kept."""
    counts = range(1, MLU270.cores + 1)
    for cores, copies, groups in itertools.product(counts, counts, (None, *counts)):
        with suppress(SessionError):
            options = graph.SessionOptions(cores, "MLU270", data_parallelism=copies, model_parallelism=groups)
            yield from ((batch, options) for batch in range(copies, LARGEST_KEPT + 1, copies))


@functools.cache
def _detector() -> graphs.Detector:
    return graphs.detector(darknet.build(darknet.parse_cfg(architectures.yolov3_tiny()), None, batch=1))


@functools.lru_cache(maxsize=256)
def priced(batch: int, options: graph.SessionOptions, card: MluDevice) -> float:
    """`card` is the one in force, and serves as part of the cache's key."""
    detector = _detector()
    quantisation = graph.QuantisationConfig.parse(REFERENCE_QUANTISATION, detector.roles)
    shape = detector.input_shapes[darknet.INPUT][1:]
    return timing.stock_seconds(detector.graph, shape, batch, options, quantisation=quantisation)


if __name__ == "__main__":
    prices = {key(*each): priced(*each, MLU270) for each in settings()}
    FILE.write_text(json.dumps(prices, indent=0) + "\n", encoding="ascii", newline="\n")
