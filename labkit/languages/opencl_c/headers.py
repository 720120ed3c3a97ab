"""What comes before every OpenCL C program."""

from __future__ import annotations

import math
from functools import cache
from itertools import product
from pathlib import Path

SIZES = {"char": 1, "uchar": 1, "short": 2, "ushort": 2, "int": 4, "uint": 4, "long": 8, "ulong": 8}
SIZES |= {"half": 2, "float": 4, "double": 8}
WIDTHS = (2, 3, 4, 8, 16)

_CONSTANTS = {
    "E": math.e,
    "LOG2E": math.log2(math.e),
    "LOG10E": math.log10(math.e),
    "LN2": math.log(2),
    "LN10": math.log(10),
    "PI": math.pi,
    "PI_2": math.pi / 2,
    "PI_4": math.pi / 4,
    "1_PI": 1 / math.pi,
    "2_PI": 2 / math.pi,
    "2_SQRTPI": 2 / math.sqrt(math.pi),
    "SQRT2": math.sqrt(2),
    "SQRT1_2": math.sqrt(0.5),
}


@cache
def headers() -> dict[str, str]:
    vectors = list(product(SIZES, WIDTHS))
    sizes = SIZES | {f"{name}{width}": SIZES[name] * (4 if width == 3 else width) for name, width in vectors}
    lines = [
        Path(__file__).with_name("opencl.h").read_text(encoding="utf-8"),
        *(f"typedef {name} {name}{width} __attribute__((ext_vector_type({width})));" for name, width in vectors),
        *(f"#define M_{name} {value!r}\n#define M_{name}_F {value!r}f" for name, value in _CONSTANTS.items()),
        *(
            f"{result} __attribute__((overloadable)) as_{result}({given});"
            for result, given in product(sizes, sizes)
            if sizes[result] == sizes[given]
        ),
        "void __labkit_swizzle(float2 v) { v.x = 0; }",  # It shows the reader what a swizzle looks like.
        "#pragma OPENCL EXTENSION cl_khr_fp16 : disable",
    ]
    return {"opencl.h": "\n".join(lines)}
