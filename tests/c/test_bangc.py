"""BANG C as the course writes it: its qualifiers, intrinsics and headers, and what its mistakes are told."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import labkit
from labkit import CompileError, KernelError, bang
from labkit.languages.bang_c.headers import INTRINSIC_NAMES
from labkit.mlu.intrinsics import INTRINSICS

PUBLISHED = labkit.load(Path(__file__).parents[2] / "benchmarks" / "mlu270_kernels.py")

MACROS = """\
#ifndef MACRO_H_
#define MACRO_H_
#define SIDE 256  // 矩阵的边长
#if __BANG_ARCH__ >= 270
#define LOG(format, ...) __bang_printf("[%d] " format, taskId, ##__VA_ARGS__)
#else
#error 需要 MLU270
#endif
#ifdef __cplusplus
extern "C" {
#endif
void gemm(half *out, int8_t *a, int8_t *b, uint32_t n, int16_t pos);
#ifdef __cplusplus
}
#endif
#endif
"""

GEMM = """\
#include "mlu.h"
#include <sys/time.h>
#include "../include/macro.h"
/* 右矩阵经过 SRAM,每个核取 256 列 */
__mlu_entry__ void gemm(half *out, int8_t *a, int8_t *b, uint32_t n, int16_t pos) {
  struct timeval start, end, unused;
  gettimeofday(&start, NULL);
  __nram__ half pool[SIDE * SIDE * 5 / 2];
  __nram__ half never_used[1 << 20];
  __nram__ int8_t *left = (int8_t *)(pool + SIDE * SIDE), *loaded = left + SIDE * SIDE;
  int8_t __nram__ *dealt = (__nram__ int8_t *)((half *)loaded + SIDE * SIDE / 2);
  __wram__ int8 weights[SIDE * SIDE];
  __mlu_shared__ int8_t shared[4 * SIDE * SIDE];
  __memcpy(left, a, SIDE * SIDE * sizeof(int8_t), GDRAM2NRAM);
  for (uint32_t first = clusterId * 4 * SIDE; first < n; first += taskDimX * SIDE) {
    __memcpy(shared, b + first * SIDE, sizeof shared, GDRAM2SRAM);
    __sync_cluster();
    __nramset_half(loaded, SIDE * SIDE / 2, 0);
    __memcpy(loaded, shared + coreId * SIDE * SIDE, SIDE * SIDE, SRAM2NRAM);
#pragma unroll
    for (int j = 0; j < 4; ++j)
      __memcpy(dealt + j * SIDE, loaded + j * 64 * SIDE, SIDE, NRAM2NRAM, 4 * SIDE, SIDE, 64 - 1);
    __memcpy(weights, dealt, SIDE * SIDE, NRAM2WRAM);
    __bang_conv(pool, left, weights, SIDE, SIDE, 1, 1, 1, 1, 1, SIDE, pos);
    __memcpy(out + first + coreId * SIDE, pool, SIDE * sizeof(half), NRAM2GDRAM, n * 2, SIDE * 2, SIDE - 1);
    __asm__ volatile("sync;");
    __sync_cluster();
  }
  gettimeofday(&end, NULL);
  if (taskId == 1) LOG("用时 %u us\\n", (uint32_t)end.tv_usec - (uint32_t)start.tv_usec);
}

int main() {
  cnrtQueue_t queue;
  CNRT_CHECK(cnrtCreateQueue(&queue));
  gemm<<<dim, CNRT_FUNC_TYPE_UNION4, queue>>>(out, a, b, 4096, -1);
}
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("gbk", "\r\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_a_matrix_product_in_the_courses_style(tmp_path, encoding, newline):
    for name, text in (("我的 src/gemm.mlu", GEMM), ("include/macro.h", MACROS)):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
    rng = np.random.default_rng(0)
    a, b = rng.integers(-2, 3, (256, 256), np.int8), rng.integers(-2, 3, (4096, 256), np.int8)
    out = np.zeros((256, 4096), np.float16)
    launch = labkit.load(tmp_path / "我的 src" / "gemm.mlu").gemm[bang.UNION4, 16](out, a, b, 4096, -1)
    assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32).T / 2)
    label, microseconds = launch.printed.removesuffix(" us\n").rsplit(" ", 1)
    assert label == "[1] 用时"
    assert 0.8 * launch.seconds < int(microseconds) / 1e6 < launch.seconds
    assert [each.name for each in launch.buffers if each.location] == ["pool", "shared", "weights"]
    hottest = launch.hottest(1)[0][0].location
    assert (hottest.source, hottest.function, hottest.text) == ("gemm.mlu", "gemm", GEMM.split("\n")[hottest.line - 1])
    assert {line.location for line in launch.lines} <= set(launch.source)


def test_scalar_code_takes_the_same_cycles_and_rounds_to_half_as_in_python(load_c):
    kernel = load_c("""
        __mlu_entry__ void product(half *out, half *a, half *b, uint32_t m, uint32_t k, uint32_t n) {
          for (int row = 0; row < m; row++)
            for (int column = 0; column < n; column++) {
              half total = 0;
              for (int t = 0; t < k; t++) total += a[row * k + t] * b[t * n + column];
              out[row * n + column] = total;
            }
        }""").product
    a, b = np.random.default_rng(0).normal(size=(2, 16, 16)).astype(np.float16)
    outs = np.zeros((2, 16, 16), np.float16)
    in_c, in_python = (
        each[bang.BLOCK, 1](out, a, b, 16, 16, 16)
        for each, out in zip((kernel, PUBLISHED.from_gdram), outs, strict=True)
    )
    assert_array_equal(*outs)
    assert in_c.cycles == pytest.approx(in_python.cycles, rel=0.001)


def test_every_intrinsic_has_a_c_name_and_later_names_work(load_c):
    assert set(INTRINSIC_NAMES.values()) == set(INTRINSICS) - {"barrier"}  # That one is assembly.
    data = np.arange(64, dtype=np.float32) - 9
    load_c("""__mlu_global__ void k(float *data) {
      __nram__ float a[64], b[64];
      __memcpy_async(a, data, sizeof a, GDRAM2NRAM);
      __sync();
      __bang_write_value(b, 64, 2);
      __svmax_relu(a, a, b, 64);
      __bang_square(a, a, 64);
      __bang_sub_scalar(a, a, 0.5, 64);
      __memcpy(data, a, sizeof a, NRAM2GDRAM);
    }""").k[bang.BLOCK, 1](data)
    assert_array_equal(data, np.maximum(np.arange(64) - 9, 2) ** 2 - 0.5)


def test_habits_of_real_kernels(load_c):
    out = np.zeros(64, np.float16)
    load_c("""
    #define WAIT() __asm__ volatile("sync;\\n\\t")
    extern "C" {
    __mlu_func__ void never_called(half *p) { __bang_avgpool(p, p, 1, 2, 3); }
    __mlu_entry__ void k(void *out, uint32_t pos) {
      __nram__ half data[64] = {1, 7, 2}, best[64];
      __nram__ int16 whole[64];
      __bang_max(best, data, ceil(3 / 64.0) * 64);
      int index = ((uint16_t *)best)[1] * (sizeof(half) == 2) + ((uint32_t *)best)[1] * (sizeof(half) == 4);
      __bang_half2int16_rd(whole, data, 64, pos);
      __bang_not(data, data, 64);
      data[0] = whole[index];
      __bang_lock(0, 0);
      __memcpy_async(out, data, 128, NRAM2GDRAM);
      WAIT();
      __bang_unlock(0, 0);
      data[0] = 0;
    }
    }""").k[bang.BLOCK, 1](out, -2)
    assert_array_equal(out[:4], [28, 0, 0, 1])


def test_the_memory_core_has_a_stack_and_takes_part_when_it_is_tested_for(load_c):
    out = np.zeros(5, np.int32)
    load_c("""__mlu_entry__ void k(int *out) {
      int squares[9];
      for (int i = 0; i < 9; i++) squares[i] = i * i;
      uint32_t core = coreId;
      out[core == 0x80 ? 4 : core] = squares[core % 7];
    }""").k[bang.UNION1, 4](out)
    assert_array_equal(out, [0, 1, 4, 9, (0x80 % 7) ** 2])


TEMPLATES = """
enum Addr { NRAM, SRAM, GDRAM };
const float THIRD = 1 / 3.f;
template <typename T>
__mlu_func__ void where(int &code, const T *data, Addr space, const T &factor, float &product) {
  code = 10 * space + sizeof(T);
  product = data[1] * factor;
}
template <typename T, int N = 1> __mlu_entry__ void fill(T *out, void *spare, int times = 2) {
  for (int i = 0; i < N; i++) out[i] = spare ? -1 : times * sizeof(T);
}
template <int N> __mlu_entry__ void count(int *out) { *out = N; }
template <typename T> __mlu_entry__ void bitwise(T *out) { *out = ~*out; }
"""


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_python_calls_a_template_and_gets_its_references_back(load_c, dtype):
    module = load_c(TEMPLATES)

    @bang.kernel
    def caller(out, data, space):
        out[0], out[1] = module.where(data, bang.GDRAM, 0.5)
        out[2], _ = module.where(data, space, module.THIRD)

    out, size = np.zeros(3, np.float32), dtype().itemsize
    launch = caller[bang.BLOCK, 1](out, np.array([0, 3], dtype), bang.NRAM)
    assert_array_equal(out, [20 + size, 1.5, size])
    assert module.where.parameters == ["data", "space", "factor"]
    assert {line.location.function for line in launch.lines} == {"caller", "where"}
    assert (2, np.float32(1 / 3)) == (module.GDRAM, module.THIRD)


def test_a_template_kernel_takes_its_type_from_the_launch_or_is_told(load_c):
    module, out = load_c(TEMPLATES), np.zeros(3, np.int16)
    module.fill[bang.BLOCK, 1](out, 0)
    assert_array_equal(out, [4, 0, 0])
    module.fill.instance("short, 2")[bang.BLOCK, 1](out, np.zeros(1, np.float32), 5)
    assert_array_equal(out, [-1, -1, 0])
    with pytest.raises(CompileError, match=r"count\.instance"):
        module.count[bang.BLOCK, 1](np.zeros(1, np.int32))
    with pytest.raises(CompileError, match=r"line 13 .*\n.*\nInvalid argument type 'float'"):
        module.bitwise[bang.BLOCK, 1](np.zeros(1, np.float32))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ((np.zeros(4, np.float32), 1), r"declares data as half \*, but it is given a pointer to float32"),
        ((np.zeros(4, np.float16), 1.5), "declares n as int, but it is given a float"),
        ((3, 1), "pass an array, or 0 for NULL"),
        ((np.zeros(4, np.float16),), r"k\(data, n\) takes 2 arguments"),
    ],
)
def test_a_launch_must_suit_the_declaration(load_c, arguments, says):
    with pytest.raises(KernelError, match=says) as caught:
        load_c("__mlu_entry__ void k(half *data, int n) { data[0] = n; }").k[bang.BLOCK, 1](*arguments)
    assert caught.value.kind == "launch"


FAULTS = {
    "after the end": ("out-of-bounds", "tile[n + 124] = 1;", "tile[n + 123] = 1;", "128 elements"),
    "before the start": ("out-of-bounds", "(tile + 3)[-n] = 1;", "(tile + 4)[-n] = 1;", "element -1"),
    "a local array": ("out-of-bounds", "int a[9]; a[9] = 1;", "int a[9]; a[8] = 1;", "a has 9 elements"),
    "a short array": ("out-of-bounds", "int a[4]; a[n] = 1;", "int a[4]; a[n - 1] = 1;", "the array has 4 items"),
    "an array of pointers": (
        "out-of-bounds",
        "half *p[2] = {tile, out}; *p[3 - n] = 1;",
        "half *p[2] = {tile, out}; *p[4 - n] = 1;",
        "has 2 items",
    ),
    "null": (
        "out-of-bounds",
        "half *p = NULL; __memcpy(tile, p + n, 2, GDRAM2NRAM);",
        "half *p = NULL; p = out; p[0] = 1;",
        "is NULL",
    ),
    "a count under 0": ("out-of-bounds", "__memcpy(tile, out, (3 - n) * sizeof(half), GDRAM2NRAM);", ";", "is -2"),
    "a length": ("alignment", "__bang_add(tile, tile, tile, n);", "__bang_add(tile, tile, tile, 16 * n);", "n is 4"),
    "a cast": ("alignment", "*(int *)(tile + 1) = 1;", "*(int *)(tile + 2) = 1;", "Cast the pointer first"),
    "a direction": (
        "address-space",
        "__memcpy(tile, out, 2, NRAM2GDRAM);",
        "__memcpy(tile, out, 2, GDRAM2NRAM);",
        "or use GDRAM2NRAM",
    ),
    "a space": (
        "address-space",
        "__bang_add(tile, out, out, 64);",
        ";",
        "__bang_add needs it in NRAM.\nDeclare a buffer with __nram__",
    ),
    "capacity": (
        "capacity",
        "__nram__ char big[1 << 19]; *big = 0;",
        "__nram__ char big[1 << 18]; *big = 0;",
        "big 524,288",
    ),
    "an unset variable": (
        "uninitialised",
        "int x; if (n > 9) x = 1; *out = x;",
        "int x; if (n < 9) x = 1; *out = x;",
        "not set",
    ),
    "a copy in flight": (
        "race",
        "__memcpy_async(tile, out, 2, GDRAM2NRAM); *tile = 1;",
        "__memcpy_async(tile, out, 2, GDRAM2NRAM); __sync(); *tile = 1;",
        r"Call __sync\(\)",
    ),
    "division": ("arithmetic", "*out = 7u % (n - 4);", "*out = 7u % n;", "7 is divided by zero"),
    "an assertion": ("launch", "assert(n % 3 == 0);", "assert(n % 2 == 0);", "n % 3 == 0"),
    "no way out": ("step-limit", "while (1) n++;", "while (1) if (n++) break;", "never end"),
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Each statement of the table in a kernel of three lines, the mistake before the mended one."""
    statements = [statement for row in FAULTS.values() for statement in row[1:3]]
    head = "(half *out, int n) { __nram__ half tile[128]; tile[0] = 0;"
    path = tmp_path_factory.mktemp("faults") / "faults.mlu"
    path.write_text("".join(f"__mlu_entry__ void k{i}{head}\n{each}\n}}\n" for i, each in enumerate(statements)))
    return labkit.load(path)


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_names_its_line_in_the_words_of_c(faulty, case):
    number, (kind, _, _, says) = 2 * list(FAULTS).index(case), FAULTS[case]
    with pytest.raises(KernelError, match=says) as caught:
        faulty[f"k{number}"][bang.BLOCK, 1](np.zeros(64, np.float16), 4)
    assert (caught.value.kind, caught.value.line, caught.value.location.source) == (kind, 3 * number + 2, "faults.mlu")
    faulty[f"k{number + 1}"][bang.BLOCK, 1](np.zeros(64, np.float16), 4)


DECLARATIONS = (
    "struct Made { virtual void f() {} }; struct Ends { int *p; ~Ends() { *p = 1; } };"
    " struct Flags { int a : 1; }; __mlu_device__ int counter; void elsewhere(int);"
    "__mlu_func__ int again(int n) { return n ? again(n - 1) : 0; }"
)
UNSUPPORTED = {
    "int a[n]; a[0] = 1;": "array whose size is not a constant",
    "Ends e{out};": "whose destructor does something",
    "int *p = new int;": "cannot use new",
    "Made made;": "Made, which has virtual functions",
    "Flags flags;": "bit-fields",
    "long double x = n;": "long double",
    "back: n++; goto back;": "only jump forward",
    "goto in; if (n) { in: n++; }": "only jump forward",
    "switch (n) { case 0: if (n) { case 1: n++; } }": "case label inside",
    "(n ? *out : n) = 1;": "cannot be assigned to",
    "if (n = 2; n) n++;": "expression before the condition",
    "*out = **(int **)out;": "pointer cannot be kept in memory",
    "*out = *(int *)(long)n;": "integer to a pointer",
    'asm volatile("barrier.arrive.local 1, 5;");': "inline assembly",
    "__bang_unpool(out, out, 64);": "__bang_unpool is not defined here",
    "__bang_cycle_subb(out);": "Did you mean __bang_cycle_sub",
    "elsewhere(n);": "elsewhere is not defined",
    'char text[] = "abc";': "Text cannot be kept",
    "__bang_add(out, out, out, 64);": "The mlu270 has no __bang_add on integers",
    "__bang_relu(out, out, 64);": r"In __bang_active_relu\(dst, src, n\), dst must point to half or float",
    "__memcpy(out, out, 4);": r"The call is __memcpy\(dst, src, bytes, direction\) or",
    'printf("%d %d", n);': "more fields",
}


@pytest.fixture(scope="module")
def unsupported(tmp_path_factory):
    kernels = [f"__mlu_entry__ void k{i}(int *out, int n) {{ {each} }}" for i, each in enumerate(UNSUPPORTED)]
    path = tmp_path_factory.mktemp("unsupported") / "unsupported.mlu"
    others = "__mlu_entry__ void recurs(int n) { again(n); } __mlu_entry__ void counts(int n) { counter = n; }"
    path.write_text("\n".join([DECLARATIONS, *kernels, others]))
    return labkit.load(path)


@pytest.mark.parametrize("statement", UNSUPPORTED)
def test_unsupported_c_is_named_with_its_file_and_line(unsupported, statement):
    number = list(UNSUPPORTED).index(statement)
    with pytest.raises(CompileError, match=UNSUPPORTED[statement]) as caught:
        unsupported[f"k{number}"][bang.BLOCK, 1](np.zeros(1, np.int32), 1)
    assert (caught.value.location.source, caught.value.line) == ("unsupported.mlu", number + 2)


def test_recursion_and_variables_in_dram_are_refused(unsupported):
    for name, says in (("recurs", "again calls itself"), ("counts", "counter is a variable in DRAM")):
        with pytest.raises(CompileError, match=says):
            unsupported[name][bang.BLOCK, 1](1)


@pytest.mark.parametrize(
    ("text", "place", "says"),
    [
        ("__mlu_entry__ void k() {\n  int x = 1\n}", ("kernel.mlu", 2), "Expected ';'"),
        (
            "__mlu_entry__ void k(half *p) {\n\n __frobnicate(p); }",
            ("kernel.mlu", 3),
            "__frobnicate is not declared",
        ),
        ('\n#include "absent.h"', ("kernel.mlu", 2), "cannot reach absent.h"),
        ('#include "broken.h"', ("broken.h", 3), "Unknown type name 'halve'"),
        ("int helper() { return oops; }\n__mlu_entry__ void k() { helper(); }", ("kernel.mlu", 1), "'oops'"),
    ],
)
def test_clangs_errors_name_the_file_and_line(load_c, tmp_path, text, place, says):
    (tmp_path / "broken.h").write_text("\n\nhalve x;")
    with pytest.raises(CompileError, match=says) as caught:
        load_c(text)
    assert (caught.value.location.source, caught.value.line) == place
