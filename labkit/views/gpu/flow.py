"""A kernel's control-flow graph, laid out in ranks down a narrow column."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from labkit.simt.backend.flow import reverse_postorder
from labkit.simt.record import BasicBlock, Listing
from labkit.views.frame import style
from labkit.views.frame.shapes import Box, Drawing, Point

MOST_RANKS = 14
"""A longer graph is shown a page at a time."""
_CHANNELS = 4
"""Edges that skip ranks run beside the blocks: forward on the right, and backward on the left."""


class Flow:
    def __init__(self, listing: Listing, area: Box) -> None:
        self.listing, self.area = listing, area
        self.rank = _ranks(listing)
        self.rows: dict[int, list[int]] = defaultdict(list)
        for number, rank in sorted(self.rank.items()):
            self.rows[rank].append(number)
        self.pitch = min(area[3] / min(len(self.rows), MOST_RANKS), 66)
        self._pages: dict[int, tuple[Drawing, Drawing]] = {}

    def draw(self, current: int, fill: str, waiting: Collection[int]) -> Drawing:
        """The page of the graph that holds the current block."""
        first = max(0, min(self.rank[current] // 6 * 6 - 4, len(self.rows) - MOST_RANKS))
        if first not in self._pages:
            self._pages[first] = self._page(first)
        behind, labels = self._pages[first]
        drawing = Drawing(behind)
        for number in waiting:
            if number != current and first <= self.rank.get(number, -1) < first + MOST_RANKS:
                drawing.box(*self._box(number, first), "", "ink", weight=2.5, dashed=True, radius=5)
        drawing += labels
        drawing.box(*self._box(current, first), fill, "ink", weight=2, radius=5, block=current)
        self._name(drawing, current, first, "black")
        return drawing

    def _box(self, number: int, first: int) -> Box:
        x, y, width, _ = self.area
        row, inner = self.rows[self.rank[number]], width - 12 * _CHANNELS
        across, height = min(inner / len(row), 84), min(self.pitch - 16, 30)
        left = x + width / 2 + across * (row.index(number) - len(row) / 2)
        return left + 3, y + self.pitch * (self.rank[number] - first) + 8, across - 6, height

    def _name(self, drawing: Drawing, number: int, first: int, fill: str) -> None:
        block, box = self.listing.blocks[number], self._box(number, first)
        if is_exit(block):
            drawing.label(box, "exit", 15, fill)
        elif block.pcs:
            start, end = lines_of(self.listing, number)
            name = f"{start}\N{EN DASH}{end}"
            drawing.label(box, name if end > start and style.measure(name, 15) < box[2] - 4 else str(start), 15, fill)

    def _page(self, first: int) -> tuple[Drawing, Drawing]:
        shown = [number for number, rank in self.rank.items() if first <= rank < first + MOST_RANKS]
        behind, labels = Drawing(), Drawing()
        edges = [(number, target) for number in self.rank for target in self.listing.blocks[number].successors]
        edges = [edge for edge in edges if edge[0] in shown or edge[1] in shown]
        taken: dict[bool, list[tuple[range, int]]] = {True: [], False: []}
        for source, target in sorted(edges, key=lambda edge: abs(self.rank[edge[0]] - self.rank[edge[1]])):
            behind.arrow(self._route(source, target, first, taken), "soft", 1.2, edge=f"{source} {target}")
        for number in shown:
            behind.box(*self._box(number, first), "paper", "soft", radius=5)
            self._name(labels, number, first, "ink")
        return behind, labels

    def _route(self, source: int, target: int, first: int, taken: dict[bool, list[tuple[range, int]]]) -> list[Point]:
        left, top, width, height = self.area
        (x, y, across, down), (to_x, to_y, to_across, to_down) = self._box(source, first), self._box(target, first)
        low, high = sorted((self.rank[source], self.rank[target]))
        forward = self.rank[target] > self.rank[source]
        if forward and high - low == 1:
            points = [(x + across / 2, y + down), (to_x + to_across / 2, to_y)]
        else:
            busy = {channel for span, channel in taken[forward] if span.start <= high and low < span.stop}
            channel = min(set(range(_CHANNELS)) - busy, default=_CHANNELS - 1)
            taken[forward].append((range(low, high + 1), channel))
            side = left + width - 6 * (_CHANNELS - channel) + 4 if forward else left + 6 * (_CHANNELS - channel) - 4
            outermost = {row[-1 if forward else 0] for row in self.rows.values()}
            out = [(x + across * forward, y + down * 0.75)]
            into = [(to_x + to_across * forward, to_y + to_down * 0.3)]
            # Sideways, an edge would pass behind a neighbour and seem to be that one's. It takes the gap between rows.
            if source not in outermost:
                out = [(x + across / 4, y + down + drop) for drop in (0, (self.pitch - down) / 3)]
            if target not in outermost:
                into = [(to_x + to_across / 4, to_y - rise) for rise in (9, 0)]
            points = [*out, (side, out[-1][1]), (side, into[0][1]), *into]
        return [(x, min(max(y, top), top + height)) for x, y in points]


def is_exit(block: BasicBlock) -> bool:
    """Whether all that the block does is to end the kernel."""
    return len(block.pcs) <= 1 and not block.successors


def lines_of(listing: Listing, block: int) -> tuple[int, int]:
    """The first and last source lines of a block. Its closing jump is of the statement round it, and is left out."""
    pcs = listing.blocks[block].pcs
    places = [each.location for each in listing.instructions[pcs.start : max(pcs.stop - 1, pcs.start + 1)]]
    lines = [place.line for place in places if place.function == places[0].function]
    return min(lines), max(lines)


def _ranks(listing: Listing) -> dict[int, int]:
    """Each block's longest distance from the entry, leaving out the edges that close loops."""
    ordered = reverse_postorder(0, lambda number: listing.blocks[number].successors[::-1])
    order = {number: place for place, number in enumerate(ordered)}
    ranks = dict.fromkeys(order, 0)
    for number in order:
        for target in listing.blocks[number].successors:
            if order[target] > order[number]:
                ranks[target] = max(ranks[target], ranks[number] + 1)
    return ranks
