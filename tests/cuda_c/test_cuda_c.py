"""CUDA C++ from Python: launches, faults in its own words, variables, and answers."""

import numpy as np
import pytest

import labkit
from labkit import CompileError, KernelError, cuda
from labkit.compiler.cells import Cell
from labkit.loading import load_cells

SOURCE = """
#include <cuda_fp16.h>
#include <cublas_v2.h>
#include <vector>
struct Matrix { int width; float *elements; };
__constant__ float weights[2][2] = {{1, 2}, {3, 4}};
__device__ int launches;
template <class T, int STEP = 1> __global__ void fill(T *out, T first, int n = 4) {
  if (threadIdx.x < n) out[threadIdx.x] = first + STEP * threadIdx.x + N;
}
__global__ void corner(Matrix m, float4 v) { m.elements[m.width + 1] = v.z; }
__global__ void weigh(float *out) { *out = weights[1][threadIdx.x] + launches++; }
__global__ void copy(float4 *to, const float *from, int skip) { to[threadIdx.x] = *(float4 *)(from + skip); }
__global__ void races(int *out) {
  __shared__ int s[64];
  s[threadIdx.x] = 1;
  out[threadIdx.x] = s[63 - threadIdx.x];
}
__global__ void overruns(int *out) {
  atomicAdd(out + threadIdx.x, 1);
}
__global__ void says(int n) { printf("%d of %s\\n", threadIdx.x, "two"); assert(n > 0); }
__device__ float twice(float x) { return 2 * x; }
int main() { std::vector<float> v; cublasHandle_t h; fill<<<1, 4>>>(v.data(), 1.0f); }
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "k.cu"
    path.write_text(SOURCE)
    return labkit.load(path, define={"N": 10, "K": 1})


def test_templates_structs_and_defaults(module):
    out = np.zeros((2, 3))
    module.fill[1, 32](out, 0.1)
    assert out.ravel().tolist() == [0.1 + i + 10 for i in range(4)] + [0, 0]
    halves = np.zeros(2, np.float16)
    module.fill.instance("half, 3")[1, 32](halves, 1, 2)
    assert halves.tolist() == [11, 14]
    elements = np.zeros((2, 2), np.float32)
    module.corner[1, 1]((2, elements), (1, 2, 3, 4))
    assert elements[1, 1] == 3
    with pytest.raises(KernelError, match="a pointer is flat"):
        module.fill[1, 1](np.zeros((2, 3), order="F"), 0.0)


def test_variables_last_from_one_launch_to_the_next(module):
    out, kernel = np.zeros(1, np.float32), module.weigh
    kernel[1, 1](out)
    assert out[0] == 3
    kernel.variable("weights")[1, 0] = 30
    kernel[1, 1](out)
    assert (out[0], kernel.variable("launches")[0]) == (31, 2)


def test_a_float4_moves_in_one_instruction_and_must_be_aligned(module):
    to, source = np.zeros((32, 4), np.float32), np.arange(8, dtype=np.float32)
    launch = module.copy[1, 32](to, source, 4)
    assert (to == source[4:]).all()
    assert [each.text[:2] for each in launch.listing.instructions if each.text[:3] in ("ld.", "st.")] == ["ld", "st"]
    with pytest.raises(KernelError, match="alignment: line 13"):
        module.copy[1, 32](to, source, 1)


def test_faults_are_on_the_users_lines_and_in_cudas_words(module):
    with pytest.raises(KernelError, match=r"__syncthreads\(\)") as caught:
        module.races[1, 64](np.zeros(64, np.int32))
    assert caught.value.line == 17
    with pytest.raises(KernelError, match="out-of-bounds: line 20 of overruns"):
        module.overruns[1, 8](np.zeros(7, np.int32))
    launch = module.overruns[1, 8](np.zeros(8, np.int32))
    assert {each.source for each in launch.source} == {each.location.source for each in launch.lines} == {"k.cu"}
    assert module.says[1, 2](1).printed == "0 of two\n1 of two\n"
    with pytest.raises(KernelError, match="n > 0"):
        module.says[1, 2](0)


def test_a_python_kernel_can_call_a_device_function(module):
    twice = module.twice

    @cuda.jit
    def kernel(out):
        out[0] = twice(21)

    kernel[1, 1](out := np.zeros(1))
    assert out[0] == 42


def answer(text):
    return load_cells([Cell(f"%%cuda\n{text}", "cell 1")])


def test_an_answers_host_code_is_never_built(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    host = f'int made = system("touch {tmp_path}/made");\nint main() {{ fopen("{tmp_path}/opened", "w"); }}\n'
    kernel = answer(f"#include <stdlib.h>\n{host}__global__ void k(int *out) {{ *out = 5; }}").k
    kernel[1, 1](out := np.zeros(1, np.int32))
    assert out[0] == 5 and not list(tmp_path.iterdir())


REFUSED = {
    "kept = 1;": "An answer cannot keep kept",
    "static int seen; seen++;": "An answer cannot keep seen",
    'asm("exit;");': "Inline PTX",
    "*out = **(int **)out;": "pointer cannot be kept in memory",
    '__labkit<int>("mma", out);': "no operation mma",
    '__labkit<float>("atomic cas", out, 1, 2);': "no operation atomic cas",
    '__labkit<int>("check", 1, 2);': "no operation check",
}


@pytest.mark.parametrize("statement", REFUSED)
def test_what_an_answer_cannot_do(statement):
    kernels = (f"__global__ void k{number}(int *out) {{ {each} }}" for number, each in enumerate(REFUSED))
    module = answer("\n".join(["__device__ int kept;", *kernels]))
    with pytest.raises(CompileError, match=REFUSED[statement]):
        module[f"k{list(REFUSED).index(statement)}"][1, 1](np.zeros(2, np.int32))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('#include "/absent.h"\n__global__ void k() {}', "cannot reach"),
        ("#define D(x) x x\n__global__ void k() { " + "D(" * 60 + ";" + ")" * 60 + " }", "takes more than"),
        ("int plain() { return 1; }\n__global__ void k() { plain(); }", "call to __host__ function"),
        ("__global__ void k() { k<<<1, 1>>>(); }", "__global__"),
        ("#include <mma.h>\n__global__ void k() { nvcuda::wmma::fragment<int, 8, 32, 16, half> f; }", "16 x 16 x 16"),
    ],
)
def test_what_an_answer_cannot_hold(monkeypatch, text, says):
    monkeypatch.setattr("labkit.compiler.c.parsing.PARSE_SECONDS", 1)
    with pytest.raises(CompileError, match=says):
        answer(text)["k"]
