"""YOLOv3, its tiny sibling and the slim built-in model, each written out as a Darknet cfg."""

from collections.abc import Sequence
from dataclasses import dataclass

from labkit.models.darknet.writer import CfgWriter

SIDE = 416  # pixels along each side of the input
CLASSES = 80
ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
TINY_ANCHORS = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))


@dataclass(frozen=True)
class Widths:
    """Everything that differs between one size of YOLOv3 and another."""

    stem: int  # channels of a first convolution at full size; 0 for none
    stages: tuple[int, ...]  # channels after each of the five halvings
    units: tuple[int, ...]  # residual units in each stage
    necks: tuple[int, ...]  # channels of the 1 x 1 convolutions before each head, coarsest first
    neck_pairs: int  # pairs of a 1 x 1 and a 3 x 3 convolution before each head


DARKNET_53 = Widths(32, stages=(64, 128, 256, 512, 1024), units=(1, 2, 8, 8, 4), necks=(512, 256, 128), neck_pairs=3)
SLIM = Widths(0, stages=(16, 32, 64, 96, 128), units=(0, 1, 2, 2, 2), necks=(64, 48, 48), neck_pairs=2)


class _Cfg(CfgWriter):
    def head(self, anchors: Sequence[tuple[int, int]], first: int) -> None:
        self.add("convolutional", filters=3 * (5 + CLASSES), size=1, stride=1, pad=1, activation="linear")
        listed = ", ".join(f"{width},{height}" for width, height in anchors)
        self.add("yolo", mask=f"{first},{first + 1},{first + 2}", anchors=listed, classes=CLASSES, num=len(anchors))

    def join_finer(self, filters: int, finer: int) -> None:
        """Go back to before the head, double the size and put an earlier layer's channels alongside."""
        self.add("route", layers=-4)
        self.convolve(filters, 1)
        self.add("upsample", stride=2)
        self.add("route", layers=f"-1,{finer}")

    def pyramid(self, filters: int) -> None:
        """Spatial pyramid pooling: the last layer beside its maxima over three windows."""
        source = self.last
        for size in (5, 9, 13):
            if self.last != source:
                self.add("route", layers=source)
            self.add("maxpool", size=size, stride=1)
        self.add("route", layers="-1,-3,-5,-6")
        self.convolve(filters, 1)


def backbone(cfg: CfgWriter, widths: Widths) -> list[int]:
    """Adds the five stages, and gives the number of each one's last layer."""
    if widths.stem:
        cfg.convolve(widths.stem, 3)
    stage_ends = []
    for channels, units in zip(widths.stages, widths.units, strict=True):
        cfg.convolve(channels, 3, stride=2)
        for _ in range(units):
            cfg.convolve(channels // 2, 1)
            cfg.convolve(channels, 3)
            cfg.add("shortcut", **{"from": -3}, activation="linear")
        stage_ends.append(cfg.last)
    return stage_ends


def yolov3(widths: Widths, side: int = SIDE, pyramid: bool = False) -> str:
    cfg = _Cfg(side)
    stage_ends = backbone(cfg, widths)
    for level, channels in enumerate(widths.necks):
        if level:
            cfg.join_finer(channels, stage_ends[-1 - level])
        for pair in range(widths.neck_pairs):
            cfg.convolve(channels, 1)
            if pyramid and (level, pair) == (0, 1):
                cfg.pyramid(channels)
            cfg.convolve(2 * channels, 3)
        cfg.head(ANCHORS, first=6 - 3 * level)
    return "\n".join(cfg.sections)


def yolov3_tiny(side: int = SIDE) -> str:
    cfg = _Cfg(side)
    for channels in (16, 32, 64, 128, 256, 512):
        cfg.convolve(channels, 3)
        cfg.add("maxpool", size=2, stride=2 if channels < 512 else 1)
    for channels, size in ((1024, 3), (256, 1), (512, 3)):
        cfg.convolve(channels, size)
    cfg.head(TINY_ANCHORS, first=3)
    cfg.join_finer(128, finer=8)
    cfg.convolve(256, 3)
    cfg.head(TINY_ANCHORS, first=1)  # as the weights were trained; the cfg published beside them starts at 0
    return "\n".join(cfg.sections)
