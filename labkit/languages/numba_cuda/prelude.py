"""Built-in functions that are written in the kernel language itself."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Any

from labkit.compiler import live
from labkit.compiler.builder import Builder
from labkit.compiler.statements import Caller, Lowering
from labkit.compiler.values import Builtin, Compiled, Value
from labkit.compiler.wording import PYTHON


def builtin(function: Callable[..., Any]) -> Any:
    """The function is inlined, and all its work counts for the line that calls it. It may have no loops."""
    source = cache(lambda: live.read(function, PYTHON))

    def lower(builder: Builder, *arguments: Value, **keywords: Value) -> Value:
        definition: Any = copy(source())
        here = builder.location
        definition.locate = lambda line: here
        return Caller(builder, Lowering()).run(Compiled(definition), list(arguments), keywords, (definition.node,))

    return Builtin(function.__name__.lstrip("_"), lower, function.__doc__ or "")
