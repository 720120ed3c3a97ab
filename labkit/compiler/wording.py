"""The words in which a message speaks of a line of source. Each `Location` in a function carries its language's."""

from __future__ import annotations

from labkit.compiler.types import Scalar


class Wording:
    """Python's words. A machine's ``wording.py`` adds the terms that its faults need, and a language fills them in."""

    sequence = "the tuple"
    """A row of values in registers."""
    to_integer = "Divide with // rather than /, or convert with int()."
    end_the_loop = "use for with range"

    def type(self, scalar: Scalar) -> str:
        return str(scalar)

    @property
    def endless_loop(self) -> str:
        return (
            "This loop can never end: nothing in it changes its condition, and it has no break or return.\n"
            f"Update the variable that the condition tests, or {self.end_the_loop}."
        )


class CWording(Wording):
    sequence = "the array"
    to_integer = "Cast it with (int)."
    end_the_loop = "add a break"

    def type(self, scalar: Scalar) -> str:
        return {Scalar.FLOAT16: "half", Scalar.FLOAT32: "float"}.get(scalar, str(scalar))


PYTHON = Wording()
