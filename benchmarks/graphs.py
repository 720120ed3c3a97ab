"""What quantisation costs the published EAST model, and how long the graph layer takes on it.

LABKIT_DATA=DIR python benchmarks/graphs.py [IMAGES]
"""

import sys
import time

from labkit import graph
from labkit.models import east

CONFIGS = {
    "int8": "quantization_type = int8",
    "int8 by channel": "channel_quantization = True",
    "the same, with a search": "channel_quantization = True\nactivation_quantization_alg = threshold_search",
}


def main(images):
    edition = east.edition("full")
    stock, source, heads = edition.graph(), edition.roles["input"], edition.roles["heads"]
    calibration = [sample.image for sample in edition.calibration_samples()]

    def report(label, model):
        start = time.perf_counter()
        with graph.Session(model) as session:
            score = edition.evaluate(lambda batch: session.run(heads, {source: batch}), images)
        print(f"{label}: H-mean {score.hmean:.3f}, {(time.perf_counter() - start) / images:.1f} s an image", flush=True)

    skeleton, start = east.pricing_graph(), time.perf_counter()
    config = graph.QuantisationConfig.parse(CONFIGS["int8"])
    latency = graph.price(skeleton, {source: (1, *east.IMAGE_SHAPE)}, quantisation=config)
    print(f"priced in {time.perf_counter() - start:.2f} s: {latency.table(4)}", flush=True)
    report("float", stock)
    for label, text in CONFIGS.items():
        start = time.perf_counter()
        quantised = graph.quantise(stock, graph.QuantisationConfig.parse(text), calibration)
        report(f"{label} (quantised in {time.perf_counter() - start:.0f} s)", quantised.graph)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
