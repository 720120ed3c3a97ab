"""The names under which students appear on the class page. Each student is told only their own."""

from __future__ import annotations

import hmac

_COLOURS = (
    "Amber Azure Beige Mint Blue Brass Bronze Cobalt Copper Coral Crimson Cyan Golden Green Grey Hazel "
    "Indigo Ivory Jade Lemon Lilac Lime Maroon Ochre Olive Orange Pearl Ruby Scarlet Silver Teal Violet"
)
_ANIMALS = (
    "Badger Bison Crane Dolphin Eagle Falcon Finch Fox Gecko Heron Ibex Ibis Jaguar Kestrel Koala Lemur "
    "Lynx Marten Newt Orca Oriole Otter Owl Panda Puffin Raven Robin Seal Swift Tapir Tiger Wren"
)


def alias(seed: str, student: str) -> str:
    """It lasts as long as the course's seed, and cannot be worked out without it."""
    number = int.from_bytes(hmac.digest(seed.encode(), f"alias {student}".encode(), "sha256"))
    colours, animals = _COLOURS.split(), _ANIMALS.split()
    number, colour = divmod(number, len(colours))
    number, animal = divmod(number, len(animals))
    return f"{colours[colour]} {animals[animal]} {100 + number % 900}"
