"""Shapes as SVG, for a file and for the player alike."""

from __future__ import annotations

import html
from collections.abc import Mapping

from labkit.views.frame import style
from labkit.views.frame.picture import MARGIN, Poster
from labkit.views.frame.shapes import Shape
from labkit.views.page import visible

SANS = ",".join([*style.SANS, "sans-serif"])
_MONO = ",".join([*style.MONO, "monospace"])
_LONGEST_TIP = 400


def element(shape: Shape, colours: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The tag and attributes."""
    tag, attributes = _geometry(shape)
    if shape.kind != "image":
        attributes["fill"] = "url(#hatch)" if shape.fill == style.HATCH else colours.get(shape.fill, "none")
    optional = {
        "stroke": shape.stroke and colours[shape.stroke],
        "stroke-width": shape.stroke and shape.weight != 1 and _number(shape.weight),
        "stroke-dasharray": shape.dashed and "7 5",
        # Plain opacity would make a browser paint each shape apart, which is several times slower.
        "fill-opacity" if shape.fill else "stroke-opacity": shape.opacity != 1 and f"{shape.opacity:.2f}",
        "rx": shape.radius and _number(shape.radius),
        "font-size": shape.size and _number(shape.size),
        "font-weight": shape.bold and "bold",
        "font-family": shape.mono and _MONO,
        "text-anchor": shape.anchor != "start" and shape.anchor,
        "transform": shape.turned and f"rotate(-90 {_number(shape.at[0])} {_number(shape.at[1])})",
    }
    return tag, attributes | {name: str(value) for name, value in optional.items() if value}


def _geometry(shape: Shape) -> tuple[str, dict[str, str]]:
    at = [_number(value) for value in shape.at]
    if shape.kind == "text":
        return "text", {"x": at[0], "y": _number(shape.at[1] + 0.35 * shape.size)}
    if shape.kind == "dot":
        return "circle", dict(zip(("cx", "cy", "r"), at, strict=True))
    if shape.kind in ("line", "polygon"):
        return "polyline" if shape.kind == "line" else "polygon", {"points": " ".join(at)}
    if len(at) > 4:
        fours = zip(at[::4], at[1::4], at[2::4], at[3::4], strict=True)
        return "path", {"d": "".join(f"M{x} {y}h{width}v{height}h-{width}z" for x, y, width, height in fours)}
    place = dict(zip(("x", "y", "width", "height"), at, strict=True))
    if shape.kind == "image":
        return "image", place | {"href": str(shape.text), "preserveAspectRatio": "none"}
    return "rect", place


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def tip(shape: Shape) -> str:
    return visible(shape.tip[:_LONGEST_TIP])


def hatch(colour: str) -> str:
    return (
        '<defs><pattern id="hatch" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">'
        f'<rect width="2.2" height="7" fill="{colour}"/></pattern></defs>'
    )


def document(poster: Poster, theme: style.Theme) -> str:
    """A file with plain colours and no style sheet, which slide programs read."""
    colours = style.THEMES[theme]
    groups = (
        f'<g transform="translate({MARGIN} {_number(top)})">{"".join(_markup(shape, colours) for shape in drawing)}</g>'
        for top, drawing in poster.parts
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{poster.width}" height="{poster.height}" '
        f'viewBox="0 0 {poster.width} {poster.height}" font-family="{SANS}" stroke-linejoin="round">'
        f'{hatch(colours["rule"])}<rect width="100%" height="100%" fill="{colours["paper"]}"/>{"".join(groups)}</svg>'
    )


def _markup(shape: Shape, colours: Mapping[str, str]) -> str:
    tag, attributes = element(shape, colours)
    opening = " ".join([tag, *(f'{name}="{value}"' for name, value in attributes.items())])
    if shape.kind != "text":
        return f"<{opening}/>"
    spaces = ' xml:space="preserve"' if shape.mono else ""
    return f"<{opening}{spaces}>{html.escape(str(shape.text), quote=False)}</text>"
