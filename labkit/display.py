"""How a `Launch` or a fault is shown in a notebook. `labkit.views` registers the pictures."""

from __future__ import annotations

import sys
from functools import singledispatch
from typing import Any


@singledispatch
def view(thing: object) -> Any:
    raise NotImplementedError(f"No view is registered for {type(thing).__name__}.")


def running_shell() -> Any:
    """The IPython shell of this process, or None."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def show(thing: object) -> None:
    """Display its picture, if this is a notebook and not a terminal."""
    if hasattr(running_shell(), "kernel"):
        from IPython.display import display

        display(view(thing))
