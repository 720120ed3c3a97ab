import hashlib
import io
import json
import zipfile

import pytest

from labkit import data
from labkit.data import coco


def annotations(*numbers, width=5):
    return {
        "info": {"year": 2017},
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": 10, "width": 20, "license": 1} for n in numbers],
        "annotations": [
            {"image_id": n, "category_id": 3, "iscrowd": 0, "bbox": [1, 2, width, 4], "segmentation": []}
            for n in numbers
        ],
        "categories": [{"id": 3, "name": "car", "supercategory": "vehicle"}],
    }


@pytest.fixture
def subset(publish, tmp_path):
    """Publishes an archive of annotations, of which the registry wants the boxes of photographs 1 and 2."""

    def subset(whole):
        (tmp_path / "wanted.json").write_text(json.dumps(annotations(1, 2)))
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr("annotations/all.json", whole)
        publish(
            coco.canonical(tmp_path / "wanted.json", {"1.jpg", "2.jpg"}), served=archive.getvalue(), member="all.json"
        )
        (tmp_path / "images.txt").write_text("".join(f"{hashlib.sha256().hexdigest()} 0 {n}.jpg\n" for n in (1, 2)))
        with (tmp_path / "registry.toml").open("a") as file:
            file.write('coco_images = "images.txt"\n')
        return data.find("toy")

    return subset


def test_fetching_keeps_only_the_wanted_boxes_in_whatever_order_they_come(subset, folder, server):
    dataset = subset(json.dumps(annotations(9, 2, 7, 1), indent=4))
    data.fetch(dataset)
    assert [image["id"] for image in coco.read_boxes(folder / "toy/model.bin")["images"]] == [1, 2]
    assert data.fetch(dataset) == [] and len(server.requests) == 1


@pytest.mark.parametrize(
    "whole", [json.dumps(annotations(1, 2, width=6)), json.dumps(annotations(1)), "[]", '{"images": [']
)
def test_other_boxes_are_not_accepted(whole, subset, folder):
    with pytest.raises(data.DataError, match="did not give the expected"):
        data.fetch(subset(whole))
    assert list((folder / "toy").iterdir()) == []
