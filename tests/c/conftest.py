import ctypes
import shutil
import subprocess

import pytest

import labkit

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
    """Compiles BANG C without intrinsics for this computer."""
    if not shutil.which("g++"):
        pytest.skip("g++, the oracle, is not installed")

    def build(text):
        library = tmp_path_factory.mktemp("gcc") / "oracle.so"
        options = ["-xc++", "-std=gnu++17", "-w", "-fwrapv", "-fsigned-char", "-ffp-contract=off", "-shared", "-fPIC"]
        subprocess.run(["g++", *options, "-o", library, "-"], input=(AS_PLAIN_CPP + text).encode(), check=True)
        return ctypes.CDLL(str(library))

    return build
