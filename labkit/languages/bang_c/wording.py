"""BANG C's words for the MLU's messages."""

from __future__ import annotations

import re

from labkit.compiler.wording import CWording
from labkit.mlu.intrinsics import INTRINSICS
from labkit.mlu.wording import MluWording

_WITHOUT_BANG = re.compile(r"memcpy.*|.*ramset|svm.*|sync.*")
_SPELLINGS = {"nram": "__nram__", "wram": "__wram__", "sram": "__mlu_shared__", "barrier": "barrier.sync.local"}


def c_name(intrinsic: str) -> str:
    return f"__{intrinsic}" if _WITHOUT_BANG.fullmatch(intrinsic) else f"__bang_{intrinsic.rstrip('_')}"


class BangCWording(CWording, MluWording):
    pointer_to_element = "p + i"
    not_on_the_memory_core = "if (coreId != 0x80)"
    view_first = "Cast the pointer first, and then add to it."
    before_the_start = "The pointer is before the start."
    go_round = "Check the loop's end. To go round and round, use the index"

    def name(self, name: str) -> str:
        return _SPELLINGS.get(name) or (c_name(name) if name in INTRINSICS else name)
