"""The sizes of a well-known network's layers, by arithmetic alone, so that they need no TensorFlow."""

from __future__ import annotations

from pathlib import Path

from labkit.labs.energy import zoo
from labkit.models import darknet
from labkit.models.darknet.cfg import Section
from labkit.models.darknet.facts import Convolution, LayerFacts, Outline, parameters_of


def outline(name: str | Path) -> Outline:
    """One of `NETWORKS`, or a cfg file. A file may hold any layer and any mistake, so it is built in TensorFlow."""
    if str(name).lower() not in zoo.NETWORKS:
        built = zoo.network(name)
        return Outline(built.input_shape, built.layers)
    net, *sections = darknet.parse_cfg(zoo.cfg(str(name)), str(name))
    picture = (net.integer("height"), net.integer("width"), net.integer("channels", 3))
    shapes, layers = {-1: picture}, []
    for number, section in enumerate(sections):
        named = {"route": "layers", "shortcut": "from"}.get(section.kind)
        sources = tuple(each % number for each in section.integers(named)) if named else ()
        sources = sources if section.kind == "route" else (number - 1, *sources)
        convolution = _convolution(section, *shapes[sources[0]])
        if convolution:
            shapes[number] = (*convolution.output_sides, convolution.filters)
        else:
            shapes[number] = _shape(section, [shapes[source] for source in sources])
        is_alias = section.kind in ("dropout", "yolo", "route") and len(sources) == 1
        parameters = parameters_of(section, convolution)
        layers.append(LayerFacts(number, section.kind, shapes[number], sources, is_alias, parameters, convolution))
    return Outline(picture, tuple(layers))


def _convolution(section: Section, height: int, width: int, channels: int) -> Convolution | None:
    if section.kind == "connected":
        return Convolution(height, width, channels, section.integer("output"), (height, width))
    if section.kind != "convolutional":
        return None
    filters, size, stride, groups = (section.integer(key, 1) for key in ("filters", "size", "stride", "groups"))
    padding = size // 2 * section.integer("pad", 0, low=0)
    return Convolution(height, width, channels, filters, (size, size), stride, padding, groups)


def _shape(section: Section, sources: list[tuple[int, int, int]]) -> tuple[int, int, int]:
    """Of a layer that does not multiply."""
    height, width, channels = sources[0]
    match section.kind:
        case "maxpool":
            size, stride = section.integer("size"), section.integer("stride")
            lost = size - section.integer("padding", size - 1, low=0)
            return (height - lost) // stride + 1, (width - lost) // stride + 1, channels
        case "upsample":
            return height * section.integer("stride"), width * section.integer("stride"), channels
        case "route":
            return height, width, sum(source[2] for source in sources)
        case "avgpool":
            return 1, 1, channels
    return height, width, channels
