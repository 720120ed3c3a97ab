"""Pictures that each answer one question about a launch, an array or a model's result.

A view reads a `Launch` record, a device table or plain arrays. Left as a cell's last value it shows itself, with no
script and no network request. ``print(view)`` gives the same facts as text.
"""

from labkit.views.bars import compare
from labkit.views.boxes import detections
from labkit.views.card import machine
from labkit.views.heat import profile
from labkit.views.page import View
from labkit.views.streams import timeline
from labkit.views.strips import elements, repeating, tiles

__all__ = ["View", "compare", "detections", "elements", "machine", "profile", "repeating", "tiles", "timeline"]
