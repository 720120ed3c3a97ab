"""The mAP of a YOLO model: in float, under several quantisations, and with a sloppy suppression.

python datasets/yolo/measure.py builtin --count 200
python datasets/yolo/measure.py full --model yolo-fastest
"""

import argparse
from collections.abc import Callable

import numpy as np

from labkit.models.yolo import Detections, detection
from labkit.models.yolo.detection import CONFIDENCE_THRESHOLD, MOST_BOXES, NMS_THRESHOLD
from labkit.models.yolo.editions import scene_samples
from labkit.models.yolo.workbench import YoloWorkbench

QUANTISATIONS = {
    "int8, the reference": ("", ""),
    "int8, one scale for a layer's weights": ("channel_quantization = True", "channel_quantization = False"),
    "int8, calibrated with std = 32": ("std = 255.0", "std = 32"),
    "int8, calibrated with std = 1": ("std = 255.0", "std = 1"),
}


def suppress(boxes: np.ndarray, scores: np.ndarray, thresh_iou: float = NMS_THRESHOLD) -> np.ndarray:
    return detection.suppress(boxes, scores, MOST_BOXES, thresh_iou, CONFIDENCE_THRESHOLD)


SUPPRESSIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "float": suppress,
    "float, nothing suppressed": lambda boxes, scores: suppress(boxes, scores, 1),
    "float, any overlap suppressed": lambda boxes, scores: suppress(boxes, scores, 0),
    "float, the last core's boxes lost": lambda boxes, scores: suppress(boxes, scores[: len(scores) * 3 // 4]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="The mAP of a YOLO model, as it should be and with mistakes.")
    parser.add_argument("edition", choices=["builtin", "full"])
    parser.add_argument("--model")
    parser.add_argument("--count", type=int, help="score this many held-out scenes (builtin only)")
    parser.add_argument("--float-only", action="store_true")
    options = parser.parse_args()
    bench = YoloWorkbench(options.edition, options.model)
    if options.count and options.edition == "builtin":
        bench.samples = scene_samples("evaluation", options.count)
    print(bench)

    found: dict[str, list[Detections]] = {name: [] for name in SUPPRESSIONS}
    candidates = []
    for sample in bench.samples:
        boxes, scores = detection.decode(bench.edition.heads(sample.image), bench.edition.layout)
        candidates.append(np.count_nonzero(scores > CONFIDENCE_THRESHOLD))
        for name, method in SUPPRESSIONS.items():
            output = detection.pack(boxes, scores, [method(boxes, plane) for plane in scores])
            found[name].append(Detections.unpack(output, sample.shape))
    print(
        f"A picture has {np.mean(candidates):.0f} candidates and keeps {np.mean(list(map(len, found['float']))):.0f}."
    )
    for name, detections in found.items():
        print(f"{bench.score(detections):.3f}  {name}", flush=True)
    if options.float_only:
        return
    for name, change in QUANTISATIONS.items():
        model = bench.stock.quantised(bench.reference_quantisation.replace(*change))
        print(f"{model.evaluate().accuracy:.3f}  {name}", flush=True)


if __name__ == "__main__":
    main()
