"""What a Chinese input method types, in both dialects of C."""

import pytest

import labkit.opencl as cl
from labkit import CompileError

HEADS = {"k.mlu": "__mlu_entry__ void k(int *out)", "k.cl": "__kernel void k(__global int *out)"}


@pytest.fixture(params=HEADS)
def load_kernel(request, load_c):
    return lambda top, body: load_c(f"{top}\n{HEADS[request.param]} {{\n{body}\n}}", request.param)


@pytest.mark.parametrize(
    ("top", "body", "wanted"),
    [
        ("", "out[0] = 1\uff1b", "type ; in"),
        ("", "out\u30100] = 1;", r"type \[ in"),
        ("#include \u201cmlu.h\u201d", "", 'type " in'),
        ("#define N \uff084)\n#define M \\\n  (N + 1)", "out[0] = M;", r"#define of N\.\n.*type \( in"),
    ],
)
def test_full_width_punctuation_gets_a_hint(load_kernel, top, body, wanted):
    with pytest.raises(CompileError, match=wanted):
        load_kernel(top, body)


def test_it_is_not_blamed_for_another_mistake(load_kernel):
    top = "#define UNUSED 1\uff1b\n#define N 4 // \u56db\u3002"
    body = '/* \u6ce8\n\u91ca\uff1a */ printf("\\"\uff0c"); int\u3000\u5927\u5c0f = N + absent; // \u3002'
    with pytest.raises(CompileError, match=r"undeclared identifier 'absent'\.$"):
        load_kernel(top, body)


def test_a_macro_is_found_in_its_header(load_c, tmp_path):
    (tmp_path / "sizes.h").write_text("#define N 4\uff1b", encoding="gbk")
    with pytest.raises(CompileError, match=r"#define of N\.\n.*type ; in"):
        load_c('#include "sizes.h"\n__mlu_entry__ void k(int *out) { out[0] = N }')


def test_a_failed_build_has_the_hint():
    with pytest.raises(cl.RuntimeError, match="type , in"):
        cl.Program(cl.create_some_context(), "__kernel void k(int a\uff0cint b) {}").build()
