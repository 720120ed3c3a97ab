"""The bounds that keep the compiler quick and small on any input."""

from __future__ import annotations

NOTEBOOK_BYTES = 100_000_000
"""A notebook file, outputs included."""
CELL_CHARACTERS = 500_000
"""One cell, or one ``.py`` file."""
TOTAL_CHARACTERS = 2_000_000
"""All the code of one answer."""
CELLS = 5_000
NESTING = 120
"""Statements and expressions inside each other, counted through calls to helpers."""
VALUE_ITEMS = 20_000
"""Numbers in one constant, at every depth. Ten characters of text count as one."""
VALUE_DEPTH = 16
"""Tuples, lists and dicts inside each other."""
WORK = 200_000
"""Syntax nodes visited for one kernel with its helpers inlined, or for all the constants of one answer."""
CONSTANT_WORK = 10_000
"""The same for one top-level statement, so that scratch work cannot use up what the real constants need."""
TYPING_PASSES = 16
"""Attempts to settle the types of the variables that loops carry."""
