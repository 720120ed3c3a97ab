"""COCO's annotations, cut down to the boxes of some photographs.

The publisher has one large file for all photographs. A subset's checksum is that of `canonical`, so it holds for any
file with the same boxes, whatever else is in that file and however it is laid out.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from labkit.data.registry import DataError

LARGEST_FILE = 100_000_000  # bytes


def read_boxes(path: Path, names: Collection[str] | None = None) -> dict[str, list[dict[str, Any]]]:
    """The boxes of the named photographs, or of all, in COCO's format and in a fixed order."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise DataError(f"{path} holds more than {LARGEST_FILE:,} bytes.")
        whole = json.loads(path.read_bytes())
        images = [
            {key: image[key] for key in ("file_name", "id", "height", "width")}
            for image in whole["images"]
            if names is None or image["file_name"] in names
        ]
        wanted = {image["id"] for image in images}
        boxes = [
            {key: int(box[key]) for key in ("image_id", "category_id", "iscrowd")}
            | {"bbox": list(map(float, box["bbox"]))}
            for box in whole["annotations"]
            if box["image_id"] in wanted
        ]
        categories = [{key: category[key] for key in ("id", "name")} for category in whole["categories"]]
        parts = {"images": images, "annotations": boxes, "categories": categories}
        return {key: sorted(rows, key=lambda row: list(row.values())) for key, rows in parts.items()}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DataError(f"{path} is not a whole file of COCO annotations ({type(error).__name__}: {error}).") from None


def canonical(path: Path, names: Collection[str]) -> bytes:
    return json.dumps(read_boxes(path, names), separators=(",", ":")).encode()
