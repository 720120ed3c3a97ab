"""EAST, a detector of text in photographs, in two editions.

    from labkit.models import east

    edition = east.edition("builtin")       # or "full"; MissingDataError says what to fetch
    edition.name, edition.model, edition.dataset, edition.content_hash
    graph = edition.graph()                 # a frozen float GraphDef, the caller's own copy
    edition.roles                           # {"input": ..., "split": ..., "subs": [...], "concat": ..., "heads": [...]}
    edition.replaceable                     # names of the nodes that a graph edit may remove

    calibration = [edition.preprocess(sample.image) for sample in edition.calibration_samples()]

    samples = edition.evaluation_samples()  # or the first few: evaluation_samples(4)
    found = []
    for sample in samples:
        batch = edition.preprocess(sample.image)            # float16, 1 x 672 x 1280 x 3
        heads = run(batch)                                  # the values of roles["heads"], in that order
        found.append(edition.decode(heads, sample.image.shape))
    score = edition.score(found, samples)                   # .precision, .recall, .hmean

    edition.evaluate(run)                   # that loop in one call; without `run`, the stock float model on the CPU
    edition.detect("street.jpg", run)       # Detections (.boxes, .scores) in a picture of one's own
    east.pricing_graph()                    # the ResNet-50 model without weights: same roles, for simulated latency

Importing this package does not import TensorFlow; asking for a graph does.
"""

from labkit.models.east.decoding import Detections
from labkit.models.east.editions import EDITIONS, Edition, edition, pricing_graph
from labkit.models.east.metric import Score
from labkit.models.east.network import IMAGE_SHAPE, MEANS
from labkit.models.east.samples import Sample, Word
from labkit.models.pictures import read_picture

__all__ = [
    "EDITIONS",
    "IMAGE_SHAPE",
    "MEANS",
    "Detections",
    "Edition",
    "Sample",
    "Score",
    "Word",
    "edition",
    "pricing_graph",
    "read_picture",
]
