import ctypes
import shutil
import subprocess

import pytest

import labkit

AS_PLAIN_C = "#include <stdint.h>\n#include <stdbool.h>\n#define __mlu_entry__\n"
AS_PLAIN_CPP = """
#include <stdint.h>
#include <stddef.h>
#include <math.h>
#include <algorithm>
#define __mlu_entry__ extern "C"
#define __mlu_func__ static inline
#define __mlu_device__
#define __nram__
"""


@pytest.fixture
def load_c(tmp_path):
    def load(text, name="kernel.mlu"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return labkit.load(tmp_path / name)

    return load


@pytest.fixture(scope="session")
def gcc(tmp_path_factory):
    """Compiles device code that has no intrinsics for this computer."""
    if not shutil.which("g++"):
        pytest.skip("g++, the oracle, is not installed")

    def build(text, *, as_c=False):
        library = tmp_path_factory.mktemp("gcc") / "oracle.so"
        options = [
            "-xc" if as_c else "-xc++",
            "-w",
            "-fwrapv",
            "-fsigned-char",
            "-ffp-contract=off",
            "-shared",
            "-fPIC",
        ]
        source = (AS_PLAIN_C if as_c else AS_PLAIN_CPP) + text
        subprocess.run(["g++", *options, "-o", library, "-"], input=source.encode(), check=True)
        return ctypes.CDLL(str(library))

    return build
