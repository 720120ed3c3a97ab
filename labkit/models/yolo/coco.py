"""COCO's photographs and their boxes."""

import functools
from pathlib import Path

import numpy as np

from labkit.data.coco import read_boxes
from labkit.models.pictures import read_picture
from labkit.models.yolo.samples import Sample


def read_coco(annotations: Path, images: Path) -> tuple[list[Sample], list[str]]:
    """The samples in order of their file names, and the names of the classes, which count from 0 without gaps."""
    content = read_boxes(annotations)
    number = {category["id"]: index for index, category in enumerate(content["categories"])}
    rows: dict[int, list[list[float]]] = {image["id"]: [] for image in content["images"]}
    for box in content["annotations"]:
        rows[box["image_id"]].append([*box["bbox"], number[box["category_id"]], box["iscrowd"]])
    samples = []
    for image in content["images"]:
        table = np.array(rows[image["id"]], np.float64).reshape(-1, 6)
        boxes = np.column_stack([table[:, :2], table[:, :2] + table[:, 2:4]])
        name, shape = image["file_name"], (image["height"], image["width"])
        load = functools.partial(read_picture, images / name)
        samples.append(Sample(name, boxes, table[:, 4].astype(np.int64), table[:, 5] != 0, shape, load))
    return samples, [category["name"] for category in content["categories"]]
