"""What is known of each layer from the cfg alone."""

from __future__ import annotations

from dataclasses import dataclass

from labkit.models.darknet.cfg import Section


@dataclass(frozen=True)
class Convolution:
    """The sizes of a layer that multiplies. Each group is a product of filters x depth by depth x pixels."""

    height: int
    width: int
    channels: int
    """These three are the input's."""
    filters: int
    window: tuple[int, int]
    stride: int = 1
    padding: int = 0
    """On each side."""
    groups: int = 1

    @property
    def output_sides(self) -> tuple[int, int]:
        rows, columns = (
            (side + 2 * self.padding - size) // self.stride + 1
            for side, size in zip((self.height, self.width), self.window, strict=True)
        )
        return rows, columns

    @property
    def pixels(self) -> int:
        """Of the output."""
        return self.output_sides[0] * self.output_sides[1]

    @property
    def depth(self) -> int:
        """The number of products in each sum."""
        return self.window[0] * self.window[1] * self.channels // self.groups

    @property
    def weights(self) -> int:
        return self.filters * self.depth

    @property
    def macs(self) -> int:
        """Multiply-adds, with those on the padding."""
        return self.weights * self.pixels


@dataclass(frozen=True)
class LayerFacts:
    number: int
    kind: str
    shape: tuple[int, ...]
    """Of its output: height, width, channels."""
    sources: tuple[int, ...]
    """The layers that it reads. The picture is -1."""
    is_alias: bool
    """Its output is its source's under another name, and needs no memory."""
    parameters: int
    """Those that are learnt, so without a batch norm's means and variances."""
    convolution: Convolution | None


def parameters_of(section: Section, convolution: Convolution | None) -> int:
    if not convolution:
        return 0
    return convolution.weights + convolution.filters * (2 if section.integer("batch_normalize", 0, low=0) else 1)


@dataclass(frozen=True)
class Outline:
    """The sizes of a network, without its graph."""

    input_shape: tuple[int, int, int]
    layers: tuple[LayerFacts, ...]
