"""Whole BANG C programs, and host code that goes wrong."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import labkit
from labkit.programs.splitting import DEVICE, HOST, KERNEL, host_side

SCALE = """
template <class T, int N> __mlu_global__ void scale(T *data, float by, int) {
  __nram__ T tile[N];
  __memcpy(tile, data + taskId * N, sizeof tile, GDRAM2NRAM);
  __bang_mul_const(tile, tile, by, N);
  __memcpy(data + taskId * N, tile, sizeof tile, NRAM2GDRAM);
  if (taskId == 0) __bang_printf("on the card\\n");
}
"""
MAIN = """
int main(int argc, char **argv) {
  half values[256], *data;
  for (int i = 0; i < 256; i++) values[i] = i;
  cnrtQueue_t queue;
  cnrtNotifier_t start, end;
  CNRT_CHECK(cnrtQueueCreate(&queue));
  CNRT_CHECK(cnrtNotifierCreate(&start));
  CNRT_CHECK(cnrtNotifierCreate(&end));
  CNRT_CHECK(cnrtMalloc((void **)&data, sizeof values));
  CNRT_CHECK(cnrtMemcpy(data, values, sizeof values, cnrtMemcpyHostToDev));
  CNRT_CHECK(cnrtPlaceNotifier(start, queue));
  for (int turn = 0; turn < 4; turn++)
    scale<half, 64><<<{4, 1, 1}, cnrtFuncTypeUnion1, queue>>>(data, atof(argv[1]), 0);
  CNRT_CHECK(cnrtPlaceNotifier(end, queue));
  printf("<<<launched>>>\\n");
  CNRT_CHECK(cnrtQueueSync(queue));
  float microseconds;
  CNRT_CHECK(cnrtNotifierDuration(start, end, &microseconds));
  CNRT_CHECK(cnrtMemcpy(values, data, sizeof values, cnrtMemcpyDevToHost));
  printf("%g %.3f\\n", (float)values[255], microseconds);
  return STATUS;
}
"""
FILL = "__mlu_entry__ void fill(int *out, int n) { for (int i = 0; i < n; i++) out[i] = i; }\n"
ONE_TASK = "<<<{1, 1, 1}, cnrtFuncTypeBlock, 0>>>"


def program(*lines):
    """The first of the lines is line 5."""
    start = "#include <unistd.h>\nint main() {\nint *d, h[8] = {}; cnrtMalloc((void **)&d, sizeof h);\n"
    return {"p.mlu": FILL + start + "\n".join(lines) + "\n}"}


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=pytest.mark.slow)])
def test_a_program_has_its_own_output_and_status_and_its_notifiers_give_simulated_time(
    run, tmp_path, monkeypatch, compiler
):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("CXX", compiler)
    text = f"// 乘法\n#include <scale.h>\n{MAIN}".replace("\n", "\r\n").encode("gbk")
    done = run({"p.mlu": text, "include/scale.h": SCALE}, "-DSTATUS=3", "--html", "views.html", "--", "2")
    kernel = labkit.load(tmp_path / "include/scale.h").scale.instance("half, 64")
    alone = kernel[labkit.bang.UNION1, 4](np.zeros(256, np.float16), np.float32(2), np.int32(0))
    assert done.out == "<<<launched>>>\n" + "on the card\n" * 4 + f"4080 {4e6 * alone.seconds:.3f}\n"
    assert done.status == 3
    assert "simulated" in done.err and "scale<half, 64>[UNION1, 4 tasks]" in done.err
    assert "scale[UNION1, 4 tasks]" in (tmp_path / "views.html").read_text(encoding="utf-8")


def test_the_older_way_to_launch_from_a_plain_cpp_file(run):
    host = """
    #include "cnrt.h"
    extern "C" void fill(int *, int);
    int main() {
      int *d, h[4], n = 4;
      cnrtKernelParamsBuffer_t given;
      CNRT_CHECK(cnrtMalloc((void **)&d, sizeof h));
      cnrtGetKernelParamsBuffer(&given);
      cnrtKernelParamsBufferAddParam(given, &d, sizeof d);
      printf("%d ", cnrtInvokeKernel_V2((void *)&fill, {1, 1, 1}, given, CNRT_FUNC_TYPE_BLOCK, 0) != 0);
      cnrtKernelParamsBufferAddParam(given, &n, sizeof n);
      for (int i = 0; i < 5; i++)
        CNRT_CHECK(cnrtInvokeKernel_V2((void *)&fill, {1, 1, 1}, given, CNRT_FUNC_TYPE_BLOCK, 0));
      CNRT_CHECK(cnrtMemset(d, 0, sizeof h));  // The next launch looks like those before, but it has work to do.
      CNRT_CHECK(cnrtInvokeKernel_V2((void *)&fill, {1, 1, 1}, given, CNRT_FUNC_TYPE_BLOCK, 0));
      CNRT_CHECK(cnrtMemcpy(h, d, sizeof h, CNRT_MEM_TRANS_DIR_DEV2HOST));
      printf("%d", h[3]);
      for (unsigned bits = 0; bits < 65536; bits++) {
        float x;
        uint16_t back;
        cnrtConvertHalfToFloat(&x, bits), cnrtConvertFloatToHalf(&back, x);
        if (x == x && back != bits) return 1;
      }
    }"""
    done = run({"fill.mlu": FILL, "main.cpp": host})
    assert (done.status, done.out) == (0, "1 3")
    assert "takes parameters of [8, 4] bytes, but it is given [8]" in done.err


def test_a_bad_call_gets_an_error_code_and_a_message_on_its_line(run):
    calls = {
        "cnrtMemcpy(h, d, 32, cnrtMemcpyHostToDev)": "src must point to host memory, but it is the start of the 32",
        "cnrtMemcpy(d + 1, h, 32, cnrtMemcpyHostToDev)": "needs 32 bytes at dst, which is at byte 4 of the 32 bytes",
        "cnrtMemcpy(d, (void *)64, 32, cnrtMemcpyHostToDev)": "src is 0x40, but the program has no 32 bytes there",
        'cnrtMemcpy((void *)"constant", d, 4, cnrtMemcpyDevToHost)': "no 4 bytes there that it may use",
        "cnrtMemcpy(0, h, 32, cnrtMemcpyHostToDev)": "dst must point to device memory, but it is NULL",
        "cnrtMalloc((void **)d, 8)": "Pass the address of a variable",
        "cnrtMalloc((void **)h, -1)": "bytes of device memory are wanted",
        "cnrtQueueSync((cnrtQueue_t)h)": "This queue was never created",
        "cnrtSetDevice(1)": "There is no device 1",
        "cnrtFree(h)": "which is not device memory",
        "(cnrtFree(d), cnrtFree(d))": "which was freed on line 15 of p.mlu",
    }
    done = run(program(*(f'printf("%d", {call} != cnrtSuccess);' for call in calls), "CNRT_CHECK(cnrtFree(d));"))
    assert (done.status, done.out) == (1, "1" * len(calls))
    messages = done.err.split("labkit: ")[1:]
    for line, (message, expected) in enumerate(zip(messages, calls.values(), strict=False), start=5):
        assert f"failed: line {line} of p.mlu" in message and expected in message
    assert len(messages) == len(calls) + 1


slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("line", "status", "expected"),
    [
        ("return d[2];", 139, "Host code cannot follow a device pointer"),
        ("for (volatile int i = 0;;) i = 1;", 124, "Its own code ran for 0.5 s"),
        (f"fill{ONE_TASK}(h, 8);", 1, "which is not device memory"),
        pytest.param(f"fill{ONE_TASK}(d, 9);", 1, "out-of-bounds: line 1 of fill", marks=slow),
        pytest.param("fill(d, 8);", 1, "must be called with <<<...>>>", marks=slow),
        pytest.param("*(volatile int *)0 = 1;", 139, "pointer that is NULL", marks=slow),
        pytest.param("*(volatile char *)alloca(1 << 28) = 1;", 139, "too large for the stack", marks=slow),
        pytest.param("throw 1;", 134, "exception was not caught", marks=slow),
        pytest.param("pause();", 124, "a wait that never ends", marks=slow),
    ],
)
def test_a_program_that_goes_wrong_is_explained_and_leaves_nothing_behind(run, monkeypatch, line, status, expected):
    monkeypatch.setattr("os.isatty", lambda descriptor: False)
    helper = 'if (int child = fork()) printf("%d\\n", child); else for (;;) pause();'
    done = run(program(helper, line), "--timeout", "0.5")
    assert done.status == status and expected in done.err
    if status > 1 and shutil.which("addr2line"):
        assert "on line 6 of p.mlu" in done.err
    assert has_ended(int(done.out))


def has_ended(pid):
    for _ in range(100):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


@slow
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_the_program_ends_with_labkit(run, tmp_path, ending):
    (tmp_path / "p.mlu").write_text(program('printf("%d\\n", getpid());', "for (;;) pause();")["p.mlu"])
    command = [sys.executable, "-m", "labkit", "run", "p.mlu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as command:
        pid = int(command.stdout.readline())
        command.send_signal(getattr(signal, ending))
    assert has_ended(pid)
    assert ending == "SIGKILL" or not list(tmp_path.glob("labkit-run-*"))


def test_what_cannot_be_built_says_why(run, monkeypatch):
    assert "has no main()" in run({"k.mlu": FILL}).err
    assert "does not have cnrtLoadModel" in run(program('cnrtLoadModel(0, "x");')).err
    assert "arguments go after --" in run(program(), "256").err
    assert "cannot run BANG C" in run(program(), "--device", "h100").err
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    assert "apt install g++" in run(program()).err


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if (a) n::k<A<int>, (1 > 2)><<<g, b>>>(x);", "if (a) (labkit::brackets(g, b), n::k<A<int>, (1 > 2)>(x));"),
        ("if (a) (*k) << <f(n >> 1), b >> > ();", "if (a) (labkit::brackets(f(n >> 1), b ), (*k) ());"),
        ("else table[i + 1]<<<1, 2>>>(x);", "else (labkit::brackets(1, 2), table[i + 1](x));"),
        ("""s << "<<<" << '"' << 1'0; friend void operator<< <T>();""", None),
        (f"{HOST} {DEVICE} int f() {{ return 1; }}", "  int f() { return 1; }"),
        (f"{DEVICE} S::S(int a) : b{{a}}, c(1) {{ x;\n}}", " S::S(int a) : b{a}, c(1) { labkit::device_only(); }\n"),
        (f"{DEVICE} int operator()(int a) const {{ x; }}", " int operator()(int a) const { labkit::device_only(); }"),
    ],
)  # fmt: skip
def test_splitting(source, expected):
    assert host_side(source, 0).text == (expected or source)


def test_a_kernels_stub_passes_each_parameter():
    parameters = "const P<int, 2> a, float (*b)[N], unsigned int, T, ns::U, int c[4], T *__restrict__ d = 0, A... e"
    text = host_side(f"template <class T, int N = (1, 2), class... A> {KERNEL} void k({parameters}) {{}}", 0).text
    assert text.endswith(" 3, a, b, " + "labkit::unnamed, " * 3 + "c, d, e...); }")
