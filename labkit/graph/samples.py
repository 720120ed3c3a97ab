"""Calibration samples: images prepared as [preprocess] says, or feeds that the caller has made."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from labkit.graph.config import QuantisationConfig
from labkit.graph.errors import QuantisationError, listing, quoted
from labkit.graph.nodes import Nodes, declared_shape, element_type, find, fits, full_name
from labkit.graph.tf import NodeDef
from labkit.text import read_text

Sample = np.ndarray | Mapping[str, np.ndarray]
Feeds = dict[str, np.ndarray]

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
LONGEST_IMAGE_LIST = 16 << 20
LETTERBOX_GREY = 128


def input_nodes(nodes: Nodes, config: QuantisationConfig) -> list[NodeDef]:
    placeholders = [node for node in nodes.values() if node.op == "Placeholder"]
    named = [find(nodes, tensor) for tensor in config.inputs]
    for node in named:
        if node.op != "Placeholder":
            raise QuantisationError(
                f"input_tensor_names has {quoted(node.name)}, which is a {node.op}. "
                f"The graph's inputs are: {listing(node.name for node in placeholders)}."
            )
    return named or placeholders


def calibration_feeds(nodes: Nodes, config: QuantisationConfig, samples: Iterable[Sample]) -> list[Feeds]:
    """What to feed for each of the first `config.sample_count` samples."""
    inputs = input_nodes(nodes, config)
    feeds = []
    for sample in islice(samples, config.sample_count):
        if isinstance(sample, Mapping):
            feeds.append({full_name(name): np.asarray(array) for name, array in sample.items()})
        elif len(inputs) == 1:
            feeds.append({f"{inputs[0].name}:0": _image_batch(np.asarray(sample), inputs[0], config)})
        else:
            raise QuantisationError(f"The graph has {len(inputs)} inputs, so each sample must be a dict of arrays.")
    if not feeds:
        raise QuantisationError("Calibration needs at least one sample.")
    return feeds


def _image_batch(image: np.ndarray, placeholder: NodeDef, config: QuantisationConfig) -> np.ndarray:
    if image.dtype != np.uint8 or not image.size or (image.ndim != 2 and image.shape[2:] != (3,)):
        raise QuantisationError(
            f"A calibration image must be uint8, height x width x 3, but one is {image.dtype} {list(image.shape)}. "
            "Pass data that is already prepared as {tensor name: array}."
        )
    declared = declared_shape(placeholder)
    batch, height, width, _ = declared if declared and len(declared) == 4 else (None,) * 4
    size = config.crop or (height or image.shape[0], width or image.shape[1])
    pixels = _prepared(Image.fromarray(image), size, config)
    if not fits((batch or 1, *pixels.shape), declared):
        raise QuantisationError(
            f"crop and color_mode give images of {list(pixels.shape)}, "
            f"but the input {quoted(placeholder.name)} has the shape {declared}."
        )
    with np.errstate(over="ignore"):  # Calibration reports the layer that an overflow reaches.
        return np.broadcast_to(pixels.astype(element_type(placeholder, "dtype")), (batch or 1, *pixels.shape))


def _prepared(image: Image.Image, size: tuple[int, int], config: QuantisationConfig) -> np.ndarray:
    image = image.convert("L" if config.color_mode == "grey" else "RGB")
    if config.calibration == "default_preprocess_cali":
        image = image.resize(size[::-1], Image.Resampling.BILINEAR)
    elif config.calibration == "yolov3_preprocess_cali":
        ratio = min(size[0] / image.height, size[1] / image.width)
        inner = max(1, round(image.width * ratio)), max(1, round(image.height * ratio))
        canvas = Image.new(image.mode, size[::-1], (LETTERBOX_GREY,) * config.channels)
        corner = (size[1] - inner[0]) // 2, (size[0] - inner[1]) // 2
        canvas.paste(image.resize(inner, Image.Resampling.BILINEAR), corner)
        image = canvas
    pixels = np.atleast_3d(np.asarray(image, np.float32))
    if config.color_mode == "bgr":
        pixels = pixels[..., ::-1]
    if config.calibration == "no_preprocess_cali":
        return pixels
    return (pixels - np.array(config.mean, np.float32)) / np.array(config.std, np.float32)


def written_path(text: str, *folders: Path) -> Path:
    """A path from a config or a list, which may have been written on Windows, in the first folder that has it."""
    path = Path(os.path.expanduser(text.strip().strip('"').replace("\\", "/")))
    return next((folder / path for folder in folders if os.path.exists(folder / path)), folders[0] / path)


def read_samples(source: Path, config_folder: Path) -> Iterator[Sample]:
    """The images of a folder, or those that a text file lists one a line. An .npz file is a ready feed."""
    if source.is_dir():
        files = sorted(
            path
            for path in source.iterdir()
            if path.suffix.lower() in (*IMAGE_SUFFIXES, ".npz") and not path.name.startswith(".")
        )
    elif source.suffix.lower() in (*IMAGE_SUFFIXES, ".npz"):
        files = [source]
    else:
        lines = [line.strip() for line in read_text(source, LONGEST_IMAGE_LIST).split("\n")]
        files = [written_path(line, source.parent, config_folder) for line in lines if line and line[0] != "#"]
    if not files:
        raise QuantisationError(f"data_path is {source}, which holds no images.")
    return map(_read_sample, files)


def _read_sample(path: Path) -> Sample:
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        with Image.open(path) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except Exception as error:  # Each decoder has errors of its own.
        reason = getattr(error, "strerror", None) or error
        raise QuantisationError(f"Cannot read the calibration sample {path}: {reason}.") from None
