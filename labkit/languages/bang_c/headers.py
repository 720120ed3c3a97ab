"""The headers that BANG C can include. One declares everything, and the rest are empty."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from labkit.compiler.arithmetic import MATHS_FUNCTIONS
from labkit.compiler.c.sources import Sources
from labkit.compiler.types import Scalar
from labkit.languages.bang_c.wording import c_name
from labkit.mlu.intrinsics import DIRECTIONS, INTRINSICS

_EMPTY = """
    bang.h cnrt.h cnml.h cnplugin.h assert.h float.h inttypes.h limits.h math.h stdbool.h stddef.h stdint.h stdio.h
    stdlib.h string.h sys/time.h sys/types.h time.h unistd.h algorithm cassert cfloat climits cmath cstddef cstdint
    cstdio cstdlib cstring iostream string type_traits vector
"""

_LOOKS_INTRINSIC = re.compile(r"\b__(?:bang_|mlvm_|[a-z]{1,2}ramset)\w{0,60}(?=\s{0,9}\()", re.ASCII)

_OTHER_NAMES = {
    **{f"{name}_scalar": f"{name}_const" for name in ("add", "sub", "mul")},
    **{name: f"active_{name}" for name in ("relu", "abs")},
    **{f"{name}_rn": f"{name}_rd" for name in ("half2int8", "half2int16", "float2int8", "float2int16", "float2half")},
    "write_value": "nramset",
    "argmax": "max",
    "argmin": "min",
}
"""Later releases of BANG C renamed these."""

TYPED_FILLS = {
    f"__nramset_{name}": scalar
    for name, scalar in {
        "half": Scalar.FLOAT16,
        "float": Scalar.FLOAT32,
        "short": Scalar.INT16,
        "unsigned_short": Scalar.UINT16,
        "int": Scalar.INT32,
        "unsigned_int": Scalar.UINT32,
    }.items()
}

INTRINSIC_NAMES = {
    **{spelling: name for name in INTRINSICS for spelling in (c_name(name), f"__bang_{name}")},
    **{f"__bang_{other}": name for other, name in _OTHER_NAMES.items()},
    **dict.fromkeys(TYPED_FILLS, "nramset"),
    "__sync_all_ipu": "sync_all",
    **{f"__sync_{stream}": "sync" for stream in ("io", "move", "compute")},
}
"""The row of the MLU's instruction table for each C name."""

MATHS = {
    **{name: (name, 1) for name in MATHS_FUNCTIONS},
    "fabs": ("abs", 1),
    "round": ("round", 1),
    "pow": ("pow", 2),
    "fmod": ("rem", 2),
    "fmin": ("min", 2),
    "fmax": ("max", 2),
}
"""Each function's operation, and its number of arguments."""


def _maths(name: str, count: int) -> str:
    def parameters(kind: str) -> str:
        return ", ".join([kind] * count)

    overloads = [f"{kind} {name}({parameters(kind)});" for kind in ("half", "float")]
    overloads += [f"float {name}f({parameters('float')});", f"template <class... T> double {name}(T...);"]
    return f"{' '.join(overloads)} namespace std {{ using ::{name}; }}"


@cache
def _declarations() -> str:
    directions = ", ".join(f"{name} = {code}" for name, code in DIRECTIONS.items())
    lines = [
        Path(__file__).with_name("mlu.h").read_text(encoding="utf-8"),
        f"typedef enum {{ {directions} }} mluMemcpyDirection_t;",
        # The MLU's own table checks an intrinsic's arguments, and explains better than clang would.
        *(f"void {name}(...);" for name in INTRINSIC_NAMES),
        "void __bang_square(...), __bang_lock(...), __bang_unlock(...);",
        *(_maths(name, count) for name, (_, count) in MATHS.items()),
    ]
    return "\n".join(lines)


def headers(sources: Sources) -> dict[str, str]:
    """An intrinsic that labkit lacks is declared too, so that it is an error only in a function that is used."""
    named = dict.fromkeys(name for _, cell in sources.files for name in _LOOKS_INTRINSIC.findall(cell.text))
    known = set(_LOOKS_INTRINSIC.findall(_declarations()))
    lacking = [f"int {name}(...);" for name in named if name not in known]
    return {"mlu.h": "\n".join([_declarations(), *lacking]), **dict.fromkeys(_EMPTY.split(), "")}
