"""The graph layer's refusals, and the wording that they share."""

import difflib
from collections.abc import Iterable

from labkit.errors import LabkitError

LONGEST_QUOTE = 120
LONGEST_LISTING = 12


class GraphError(LabkitError):
    """A graph, or something asked of it, is not valid."""


class EditError(GraphError):
    """A graph edit is malformed, or does more than swap its slot."""


class QuantisationError(GraphError):
    """A quantisation config is malformed, or does not fit its graph."""


class SessionError(GraphError):
    """A session's options are not valid, or its graph cannot run on what it was fed."""


def quoted(value: object) -> str:
    """An untrusted value, short enough for a message. Containers are only described, as they may be huge."""
    if isinstance(value, str):
        return repr(value if len(value) <= LONGEST_QUOTE else value[:LONGEST_QUOTE] + "...")
    if isinstance(value, int) and value.bit_length() > 64:
        return "a huge number"
    if value is None or isinstance(value, int | float):
        return repr(value)
    return f"a {type(value).__name__}"


def listing(names: Iterable[str]) -> str:
    shown = list(names)
    more = f" and {len(shown) - LONGEST_LISTING} more" if len(shown) > LONGEST_LISTING else ""
    return ", ".join(map(quoted, shown[:LONGEST_LISTING])) + more if shown else "none"


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    close = difflib.get_close_matches(word[:LONGEST_QUOTE], list(known), n=1) if isinstance(word, str) else []
    return f" Did you mean {close[0]!r}?" if close else ""


def tensorflow_reason(error: Exception) -> str:
    """TensorFlow's complaint, without the stack trace and node dump that come with it."""
    text = getattr(error, "message", None) or str(error)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    reasons = [line for line in lines if not line.startswith(("Graph execution", "Detected at", "File ", "Node:"))]
    reason = (reasons or lines or [type(error).__name__])[0]
    return reason.replace(" for '{{node", "\0").replace("; NodeDef:", "\0").split("\0")[0][:400].rstrip(".")
