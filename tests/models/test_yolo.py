import contextlib
import hashlib
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from labkit import LabkitError, data, labs
from labkit.models import yolo
from labkit.models.yolo import architectures, detection, editions, scenes
from labkit.models.yolo.samples import mean_average_precision
from labkit.paths import course_files


@pytest.fixture(scope="module")
def bench():
    return labs.workbench("nms-mlu")


@pytest.fixture(scope="module")
def slim(bench):
    return bench.edition


def test_a_scene_depends_on_its_split_and_index_alone():
    image, boxes, classes = scenes.generate("evaluation", 0)
    assert hashlib.sha256(image.tobytes()).hexdigest()[:12] == "d25a47a13f52"
    assert len(boxes) == len(classes) == 26 and len(set(scenes.CLASS_NAMES)) == 80
    assert not np.array_equal(image, scenes.generate("training", 0)[0])


def test_the_built_in_model_is_accurate_and_needs_a_right_suppression(slim):
    assert slim.layout == yolo.TEXTBOOK_LAYOUT
    decoded = [detection.decode(slim.heads(sample.image), slim.layout) for sample in slim.samples]

    def score(thresh_iou):
        kept = (
            [detection.suppress(boxes, each, 1024, thresh_iou, 0.005) for each in scores] for boxes, scores in decoded
        )
        outputs = (detection.pack(*pair, indices) for pair, indices in zip(decoded, kept, strict=True))
        return mean_average_precision([yolo.Detections.unpack(each, (416, 416)) for each in outputs], slim.samples)

    assert score(0.45) == pytest.approx(slim.evaluate(), abs=1e-4) and score(0.45) > 0.85
    assert max(score(0), score(1)) < 0.9 * score(0.45)


def test_a_poor_calibration_costs_accuracy_and_use_convfirst_does_not(bench):
    def accuracy(old, new):
        return bench.stock.quantised(bench.reference_quantisation.replace(old, new)).accuracy()

    assert accuracy("255.0", "32") < 0.97 * bench.reference.accuracy()
    assert accuracy("[config]", "[config]\nuse_convfirst = True") > 0.98 * bench.reference.accuracy()


def test_grey_and_rotated_files_give_what_their_upright_pixels_give(slim, tmp_path):
    upright = slim.samples[1].image[:300]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(upright).rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    grey = Image.fromarray(upright).convert("L")
    grey.save(tmp_path / "grey.png")
    for name, pixels in (("turned.png", upright), ("grey.png", np.array(grey.convert("RGB")))):
        assert all(map(np.array_equal, slim.heads(tmp_path / name), slim.heads(pixels)))
    assert slim.detect(tmp_path / "turned.png").boxes[:, 3].max() <= 300


def test_map_of_nothing_of_everything_and_of_rubbish(slim):
    samples = slim.samples[:2]
    perfect = [yolo.Detections(each.boxes, np.ones(len(each.boxes)), each.classes) for each in samples]
    rubbish = yolo.Detections.unpack(np.full(64 + 7 * 3, np.inf), (416, 416))
    assert mean_average_precision(perfect, samples) == pytest.approx(1)
    assert mean_average_precision([each.above(1) for each in perfect], samples) == 0
    assert mean_average_precision([rubbish] * 2, samples) == 0


def test_map_is_what_pycocotools_gives_on_the_publishers_own_file(real_data):
    full = yolo.edition("full", "yolov3-tiny")
    samples = [*full.samples[:8], *[sample for sample in full.samples[8:] if sample.crowds.any()][:4]]
    found = [full.detect(sample.image) for sample in samples]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(real_data / "coco/instances_val2017_subset.json"))
        numbers, categories = [int(sample.name[:-4]) for sample in samples], sorted(truth.getCatIds())
        rows = [
            [number, *box[:2], *(box[2:] - box[:2]), score, categories[kind]]
            for number, each in zip(numbers, found, strict=True)
            for box, score, kind in zip(each.boxes, each.scores, each.classes, strict=True)
        ]
        theirs = COCOeval(truth, truth.loadRes(np.array(rows)), "bbox")
        theirs.params.imgIds = numbers
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert mean_average_precision(found, samples) == pytest.approx(theirs.stats[1], abs=1e-9) and theirs.stats[1] > 0.2


@pytest.mark.slow
def test_yolov3_tiny_reaches_its_known_map(real_data):
    full = yolo.edition("full", "yolov3-tiny")
    assert len(full.samples) == 206 and full.evaluate() == pytest.approx(0.412, abs=0.015)


@pytest.fixture
def folder(real_data, tmp_path, monkeypatch):
    """A data folder of the test's own, with the photographs and no weights."""
    (tmp_path / "darknet").mkdir()
    (tmp_path / "coco").mkdir()
    (tmp_path / "coco/images").symlink_to(real_data / "coco/images")
    shutil.copy(real_data / "coco/instances_val2017_subset.json", tmp_path / "coco")
    monkeypatch.setenv("LABKIT_DATA", str(tmp_path))
    return tmp_path


def test_the_full_edition_prefers_yolov3_and_says_which_it_took(folder, real_data):
    with pytest.raises(data.MissingDataError, match="labkit data fetch yolov3-tiny"):
        yolo.edition("full")
    tiny = (real_data / "darknet/yolov3-tiny.weights").read_bytes()
    (folder / "darknet/yolov3-tiny.weights").write_bytes(tiny[:-4] + bytes(4))
    assert yolo.edition("full").model.startswith("YOLOv3-tiny,")
    with pytest.raises(data.DataError, match="not the published file"):
        yolo.edition("full").graph()
    (folder / "darknet/yolov3.weights").write_bytes(tiny[:1000])
    assert yolo.edition("full").model.startswith("YOLOv3,")
    with pytest.raises(LabkitError, match="holds 1,000 bytes, and YOLOv3 needs 248,007,048"):
        yolo.edition("full").graph()


def test_a_model_of_ones_own(folder):
    cfg = folder / "mine.cfg"
    cfg.write_text(architectures.yolov3(architectures.SLIM).replace("width=416", "width=320"))
    with pytest.raises(LabkitError, match="must lie beside it"):
        yolo.edition("full", str(cfg))
    shutil.copy(course_files("datasets") / "yolo/slim.weights", folder / "mine.weights")
    bench = labs.workbench("nms-mlu", "full", str(cfg))
    assert "mine.cfg" in bench.description and bench.roles["head_widths"] == [10, 20, 40]


def test_the_textbooks_figures_need_all_of_coco(folder, monkeypatch):
    (folder / "darknet/yolov3.weights").write_bytes(b"")
    with pytest.raises(data.MissingDataError, match="all 5,000 photographs"):
        yolo.edition("full", "textbook")
    (folder / "coco/annotations").mkdir()
    (folder / "coco/val2017").symlink_to(folder / "coco/images")
    shutil.copy(folder / "coco/instances_val2017_subset.json", folder / "coco/annotations/instances_val2017.json")
    monkeypatch.setattr(editions, "WHOLE_COCO", 206)
    assert labs.find("nms-mlu").open_model("full", "textbook").textbook_accuracy == 0.5709
    assert labs.find("nms-mlu").open_model("builtin", "slim").textbook_accuracy is None


def test_changed_boxes_are_refused(folder):
    (folder / "darknet/yolov3.weights").write_bytes(b"")
    path = folder / "coco/instances_val2017_subset.json"
    content = json.loads(path.read_text())
    content["annotations"].pop()
    path.write_text(json.dumps(content))
    with pytest.raises(data.DataError, match="labkit data fetch coco"):
        yolo.edition("full")


@pytest.mark.parametrize(
    ("name", "model", "words"),
    [("real", None, "builtin or full"), ("builtin", "yolov3", "full edition"), ("full", "yolov9", "yolov3-tiny")],
)
def test_an_unknown_choice_lists_the_known(name, model, words):
    with pytest.raises(LabkitError, match=words):
        yolo.edition(name, model)
