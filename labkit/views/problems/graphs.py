"""A model's steps by placement and time, before and after an edit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.runtime.launch import duration
from labkit.text import counted
from labkit.views.bars import against
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Drawing, round_ticks
from labkit.views.frame.style import WIDTH
from labkit.views.frame.view import View
from labkit.views.page import ViewError
from labkit.views.parts import Window
from labkit.views.records import named

if TYPE_CHECKING:
    from labkit.graph.pricing import NodeCost

MOST_CHIPS = 4
_LEFT, _LANE = 60, 26
_PLACES = {"host": "host", "pcie": "PCIe"}
"""Any other placement is the card."""


def model(latencies: Any) -> View:
    """A model's latency, or a dict of named ones. Nodes that are not the same in all of them stand out."""
    runs = named(latencies if isinstance(latencies, Mapping) else {"the model": latencies}, "model", 4)
    for name, latency in runs.items():
        if not getattr(latency, "nodes", None) or not getattr(latency, "seconds", 0):
            raise ViewError(f"{name!r} is not a model's latency. Give what model.latency() returns.")
    common = set.intersection(*({_identity(node) for node in latency.nodes} for latency in runs.values()))
    window = Window(0, max(latency.seconds for latency in runs.values()), _LEFT, WIDTH - _LEFT - 4)
    first, drawing, top = next(iter(runs.values())).seconds, Drawing(), 0.0
    lines: list[str] = []
    legend = {"steps that differ": "orange"}
    for name, latency in runs.items():
        marked = {node: "orange" for node in latency.nodes if _identity(node) not in common}
        if len(runs) == 1:
            legend = dict(zip(_slowest_operators(latency.nodes), ("orange", "green", "yellow"), strict=False))
            marked = {node: legend[node.op] for node in latency.nodes if node.op in legend}
        heading = f"{name}: {duration(latency.seconds)}" + (f", {against(first, latency.seconds)}" if lines else "")
        drawing.text(0, top + 12, heading, 18, bold=True)
        lines += [heading, *_chips(drawing, top + 28, latency.nodes, marked)]
        top = _lanes(drawing, top + 82, latency.nodes, marked, window) + 10
    unit, name = (1e-3, "ms") if window.stop >= 5e-3 else (1e-6, "µs")
    top = drawing.axis(_LEFT, window.width, top - 6, round_ticks(0, window.stop / unit), f"simulated time, in {name}")
    height = drawing.legend(top, {**legend, "others on the card": "sky", "on the host": "pink", "copies": "grey"})
    summary = "Above: the nodes, gathered into groups. Below: where and when each step of one run happens."
    return View(Picture("Model", "Where does the model's time go?", summary, height, [drawing], lines=lines))


def _slowest_operators(nodes: Sequence[NodeCost]) -> list[str]:
    """Over all of their nodes, since one convolution picked out of many would pass for them all."""
    seconds: dict[str, float] = defaultdict(float)
    for node in nodes:
        seconds[node.op] += node.seconds
    return sorted(seconds, key=lambda op: -seconds[op])


def _identity(node: NodeCost) -> tuple[str, str, str]:
    return node.name, node.op, node.placement


def _chips(drawing: Drawing, top: float, nodes: Sequence[NodeCost], marked: Mapping[NodeCost, str]) -> list[str]:
    """The marked nodes, gathered by operator, and the rest as one. A group stands where it is half done."""
    groups: dict[tuple[str, str], list[NodeCost]] = defaultdict(list)
    for node in filter(marked.__contains__, nodes):
        groups[node.op, _PLACES.get(node.placement, "card")].append(node)
    slowest = sorted(groups, key=lambda key: -sum(node.seconds for node in groups[key]))[:MOST_CHIPS]
    chips = [
        (
            f"{len(group)} \N{MULTIPLICATION SIGN} {op}" if len(group) > 1 else op,
            f" on the {place}" * (place == "host"),
            group,
            marked[group[0]],
        )
        for (op, place), group in groups.items()
        if (op, place) in slowest
    ]
    listed = {node for *_, group, _ in chips for node in group}
    if rest := [node for node in nodes if node not in listed]:
        chips.append((counted(len(rest), "other step"), "", rest, "sky"))
    order = {node: number for number, node in enumerate(nodes)}
    chips.sort(key=lambda chip: order[_half_way(chip[2])])
    pitch, lines = min((WIDTH - _LEFT + 26) / len(chips), 230), []
    drawing.text(0, top + 23, "nodes", 15, "soft")
    for number, (name, place, group, fill) in enumerate(chips):
        x, time = _LEFT + number * pitch, duration(sum(node.seconds for node in group)) + place
        drawing.box(
            x, top, pitch - 26, 46, fill, radius=6, tip=", ".join(node.name for node in group[:8]), nodes=len(group)
        )
        for y, text in ((14, name), (33, time)):
            drawing.text(x + pitch / 2 - 13, top + y, text, 16, "black", "middle", bold=text is name, room=pitch - 30)
        if number:
            drawing.arrow([(x - 25, top + 23), (x - 1, top + 23)])
        lines.append(f"  {name}: {time}")
    return lines


def _half_way(group: Sequence[NodeCost]) -> NodeCost:
    ends = np.cumsum([node.seconds for node in group])
    return group[int(np.searchsorted(ends, ends[-1] / 2))]


def _lanes(
    drawing: Drawing, top: float, nodes: Sequence[NodeCost], marked: Mapping[NodeCost, str], window: Window
) -> float:
    ends = list(accumulate(node.seconds for node in nodes))
    for place, usual in (("host", "pink"), ("PCIe", "grey"), ("card", "sky")):
        own = [
            (node, end) for node, end in zip(nodes, ends, strict=True) if _PLACES.get(node.placement, "card") == place
        ]
        if not own:
            continue
        drawing.text(0, top + _LANE / 2 - 1, place, 15, "soft")
        drawing.box(window.left, top, window.width, _LANE - 2, "faint")
        for fill in (usual, *dict.fromkeys(marked.values())):
            is_marked = fill != usual
            chosen = [(node, end) for node, end in own if marked.get(node, usual) == fill and node.seconds]
            finishes = np.array([end for _, end in chosen])
            for x, width, first, last in window.spans(
                finishes - [node.seconds for node, _ in chosen], finishes, 1 if is_marked else 4
            ):
                node, box = chosen[first][0], (x, top, max(width - 1, 2 if is_marked else 1), _LANE - 2)
                tip = (
                    f"{node.name} ({node.op}): {duration(node.seconds)}"
                    if last - first == 1
                    else f"{last - first} short steps"
                )
                drawing.box(*box, fill, tip=tip, placement=place)
                drawing.label(box, node.op * (last - first == 1), 15)
        top += _LANE
    return top
