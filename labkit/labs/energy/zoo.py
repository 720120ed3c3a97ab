"""Well-known networks, each written out as a Darknet cfg from its published sizes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from pathlib import Path

from labkit.errors import LabkitError
from labkit.models import darknet
from labkit.models.darknet.cfg import read_cfg
from labkit.models.darknet.writer import CfgWriter
from labkit.models.yolo.architectures import DARKNET_53, backbone, yolov3, yolov3_tiny

CLASSES = 1000


def _plain(cfg: CfgWriter, filters: int, size: int, activation: str = "relu", stride: int = 1, pad: int = 1) -> None:
    cfg.add("convolutional", filters=filters, size=size, stride=stride, pad=pad, activation=activation)


def _halve(cfg: CfgWriter) -> None:
    cfg.add("maxpool", size=2, stride=2)


def _dense_ending(cfg: CfgWriter, hidden_layers: int) -> str:
    for _ in range(hidden_layers):
        cfg.add("connected", output=4096, activation="relu")
        cfg.add("dropout", probability=0.5)
    cfg.add("connected", output=CLASSES, activation="linear")
    cfg.add("softmax")
    return "\n".join(cfg.sections)


def _averaged_ending(cfg: CfgWriter, average_first: bool) -> str:
    if average_first:
        cfg.add("avgpool")
    _plain(cfg, CLASSES, 1, "linear")
    if not average_first:
        cfg.add("avgpool")
    cfg.add("softmax")
    return "\n".join(cfg.sections)


def _alexnet(side: int) -> str:
    """In one tower, as Darknet has it."""
    cfg = CfgWriter(side)
    for stage in ([(96, 11)], [(256, 5)], [(384, 3), (384, 3), (256, 3)]):
        for filters, size in stage:
            _plain(cfg, filters, size, stride=4 if size == 11 else 1, pad=int(size != 11))
        cfg.add("maxpool", size=3, stride=2, padding=0)
    return _dense_ending(cfg, 2)


def _vgg_16(side: int) -> str:
    cfg = CfgWriter(side)
    for filters, layers in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(layers):
            _plain(cfg, filters, 3)
        _halve(cfg)
    return _dense_ending(cfg, 2)


def _darknet_19(side: int) -> str:
    cfg = CfgWriter(side)
    for stage, bottlenecks in enumerate((0, 0, 1, 1, 2, 2)):
        if stage:
            _halve(cfg)
        cfg.convolve(32 << stage, 3)
        for _ in range(bottlenecks):
            cfg.convolve(16 << stage, 1)
            cfg.convolve(32 << stage, 3)
    return _averaged_ending(cfg, average_first=False)


def _darknet_53(side: int) -> str:
    cfg = CfgWriter(side)
    backbone(cfg, DARKNET_53)
    return _averaged_ending(cfg, average_first=True)


def _residual_50(side: int, width: int, groups: int) -> str:
    """With a projection on each stage's first shortcut, and the stride in the 3 x 3 layer."""
    cfg = CfgWriter(side)
    cfg.convolve(64, 7, 2, "relu")
    cfg.add("maxpool", size=3, stride=2)
    for stage, units in enumerate((3, 4, 6, 3)):
        for unit in range(units):
            start, stride = cfg.last, 2 if stage and not unit else 1
            if not unit:
                cfg.convolve(256 << stage, 1, stride, "linear")
                cfg.add("route", layers=start)
            cfg.convolve(width << stage, 1, 1, "relu")
            cfg.convolve(width << stage, 3, stride, "relu", groups=groups)
            cfg.convolve(256 << stage, 1, 1, "linear")
            cfg.add("shortcut", **{"from": -4 if unit else -5}, activation="relu")
    return _averaged_ending(cfg, average_first=True)


def _densenet_201(side: int) -> str:
    """As Darknet has it: each batch norm follows its convolution, and the transitions take maxima."""
    cfg = CfgWriter(side)
    cfg.convolve(64, 7, 2)
    for stage, units in enumerate((6, 12, 48, 32)):
        if stage:
            cfg.convolve(64 << stage, 1)
        _halve(cfg)
        for _ in range(units):
            cfg.convolve(128, 1)
            cfg.convolve(32, 3)
            cfg.add("route", layers="-1,-3")
    return _averaged_ending(cfg, average_first=False)


NETWORKS: Mapping[str, tuple[Callable[[int], str], int]] = {
    **{f"yolov3-{side}": (functools.partial(yolov3, DARKNET_53), side) for side in (320, 416, 608)},
    "yolov3-tiny": (yolov3_tiny, 416),
    "yolov3-spp": (functools.partial(yolov3, DARKNET_53, pyramid=True), 608),
    "alexnet": (_alexnet, 227),
    "vgg-16": (_vgg_16, 224),
    "darknet-19": (_darknet_19, 256),
    "darknet-53": (_darknet_53, 256),
    "resnet-50": (functools.partial(_residual_50, width=64, groups=1), 224),
    "resnext-50": (functools.partial(_residual_50, width=128, groups=32), 224),
    "densenet-201": (_densenet_201, 256),
}
"""What writes each cfg, and the usual side of its input."""


def cfg(name: str, side: int | None = None) -> str:
    if name.lower() not in NETWORKS:
        raise LabkitError(
            f"There is no network {name!r}. Give the path of a .cfg file, or one of {', '.join(NETWORKS)}."
        )
    write, usual = NETWORKS[name.lower()]
    return write(side or usual)


def network(name: str | Path) -> darknet.Network:
    """One of `NETWORKS`, or a cfg file, with shapes in place of its weights."""
    path = Path(name).expanduser()
    if path.suffix.lower() == ".weights":
        raise LabkitError(
            f"{path} holds weights, which say nothing of the layers. Give the .cfg file that goes with it."
        )
    if str(name).lower() not in NETWORKS and (path.suffix or path.exists()):
        return darknet.build(read_cfg(path), None, batch=1)
    return darknet.build(darknet.parse_cfg(cfg(str(name)), str(name)), None, batch=1)
