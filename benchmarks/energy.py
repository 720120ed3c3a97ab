"""Every listed network's size, memory and energy; with --accuracy, what int 8-16-8 costs YOLOv3-tiny on COCO."""

import argparse

from labkit.labs import energy
from labkit.models import yolo


def networks() -> None:
    print("| network | parameters, M | MACs, G | kept, MB | planned, MB | floor, MB | input | weight | output |")
    for name in energy.NETWORKS:
        network = energy.network(name)
        plan, energies = energy.plan_memory(network), energy.compare(network, energy.Array())
        figures = [
            sum(layer.parameters for layer in network.layers) / 1e6,
            sum(layer.convolution.macs for layer in network.layers if layer.convolution) / 1e9,
            *(size / 2**20 for size in (plan.keeping_everything, plan.peak, plan.floor)),
            *(sum(energies[f"digital, {dataflow}-stationary"].values()) for dataflow in energy.DATAFLOWS),
        ]
        print(f"| {name} |", " | ".join(f"{figure:.2f}" for figure in figures), "|", flush=True)


def accuracy(pictures: int | None) -> None:
    edition = yolo.edition("full", "yolov3-tiny")
    calibration, samples = energy.calibrate_edition(edition), edition.samples[:pictures]
    print(f"mAP at IoU 0.5 on {len(samples)} {edition.dataset}")
    for bits in (16, 32):
        network = energy.integer_network(calibration, bits)
        print(f"int 8-{bits}-8  {energy.accuracy(edition, network, samples):.3f}", flush=True)
    print(f"float       {edition.evaluate(samples):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true", help="needs `labkit data fetch yolov3-tiny coco`")
    parser.add_argument("--pictures", type=int, help="score only the first so many")
    arguments = parser.parse_args()
    accuracy(arguments.pictures) if arguments.accuracy else networks()
