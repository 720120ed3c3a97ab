"""Order and dominators in a control-flow graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def reverse_postorder(start: Node, successors: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """Each node before those that it leads to, except round a loop; a first successor before a second."""
    finished: list[Node] = []
    seen = {start}
    path = [(start, reversed(successors(start)))]
    while path:
        following = next((each for each in path[-1][1] if each not in seen), None)
        if following is None:
            finished.append(path.pop()[0])
        else:
            seen.add(following)
            path.append((following, reversed(successors(following))))
    return finished[::-1]


def immediate_dominators(start: Node, successors: Callable[[Node], Sequence[Node]]) -> dict[Node, Node]:
    """For each node that ``start`` reaches, the nearest other node on every path to it. The start has itself."""
    order = reverse_postorder(start, successors)
    place = {node: index for index, node in enumerate(order)}
    before: list[list[int]] = [[] for _ in order]
    for node in order:
        for following in successors(node):
            before[place[following]].append(place[node])
    parent, changed = {0: 0}, True
    while changed:
        changed = False
        for index in range(1, len(order)):
            common, *others = (each for each in before[index] if each in parent)
            for other in others:
                while common != other:
                    common, other = (parent[common], other) if common > other else (common, parent[other])
            changed |= parent.get(index) != common
            parent[index] = common
    return {order[index]: order[above] for index, above in parent.items()}
