"""LeNet-5 on the simulated GPU, beside TensorFlow on this computer and CASLab's published figures.

python benchmarks/lenet.py
python benchmarks/lenet.py --edition full --steps 100 --images 1000
"""

import argparse
import time

import numpy as np

from labkit import graph
from labkit.graph.gpu import GpuSession
from labkit.models import lenet

BATCH = 8
INFERENCE_BATCH = 50


def row(name: str, value: str) -> None:
    print(f"{name:<34}{value}", flush=True)


def probabilities(session: graph.Session | GpuSession, digits: lenet.Digits) -> np.ndarray:
    batches = (digits.images[start : start + INFERENCE_BATCH] for start in range(0, len(digits), INFERENCE_BATCH))
    return np.concatenate([session.run("probabilities", lenet.feeds(batch)) for batch in batches])


def inference(edition: lenet.Edition, count: int) -> None:
    frozen, test = lenet.inference_graph(edition.weights), edition.test
    session, expected = GpuSession(frozen), probabilities(graph.Session(frozen), test)
    session.run("probabilities", lenet.feeds(test.images[0]))
    row("one inference", repr(session.timeline))
    row("  CASLab reports", "172 to 175 µs, for its own kernels and simulator")
    row(f"TensorFlow, {len(test):,} test images", f"{np.mean(expected.argmax(1) == test.labels):.2%} right")
    test, expected, started = test[:count], expected[:count], time.process_time()
    found = probabilities(session, test)
    spent = time.process_time() - started
    row(
        f"simulator, the first {len(test):,}",
        f"{np.mean(found.argmax(1) == test.labels):.2%} right, {spent:.0f} s of CPU",
    )
    same, gap = np.sum(found.argmax(1) == expected.argmax(1)), np.abs(found - expected).max()
    row("  against TensorFlow", f"the same digit for {same:,}; probabilities differ by at most {gap:.1e}")


def training(edition: lenet.Edition, steps: int) -> None:
    trainable = lenet.training_graph(lenet.initial_weights())
    batches = [batch for _, batch in zip(range(steps), edition.training.batches(BATCH), strict=False)]
    feeds, window = [lenet.feeds(each.images, each.labels) for each in batches], min(10, steps // 2)
    simulated = GpuSession(trainable)
    for name, session in (("TensorFlow", graph.Session(trainable)), ("simulator", simulated)):
        started, clock = time.process_time(), time.perf_counter()
        session.run("initialise", {})
        losses = [session.run("train", each) for each in feeds]
        spent = f"{time.process_time() - started:.1f} s of CPU, {time.perf_counter() - clock:.1f} s by the clock"
        row(f"{name}, {steps} steps of {BATCH}", spent)
        row(
            f"  loss, first and last {window} steps", f"{np.mean(losses[:window]):.4f}, {np.mean(losses[-window:]):.4f}"
        )
    row("one step", repr(simulated.timeline))
    row("  CASLab reports", "16 days of simulation for 100 steps")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--edition", choices=("builtin", "full"), default="builtin")
    parser.add_argument("--steps", type=int, default=10, help="training steps on the simulator; under 2 for none")
    parser.add_argument("--images", type=int, default=50, help="test images on the simulator; 0 for no inference")
    chosen = parser.parse_args()
    edition = lenet.edition(chosen.edition)
    print(edition)
    if chosen.images > 0:
        inference(edition, chosen.images)
    if chosen.steps > 1:
        training(edition, chosen.steps)


if __name__ == "__main__":
    main()
