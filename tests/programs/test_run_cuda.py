"""Whole CUDA programs."""

import pytest

PROGRAM = r"""
#include <cstdio>
#include <cuda_fp16.h>
#define CHECK(call) if (cudaError_t e = (call)) return printf("line %d: %s\n", __LINE__, cudaGetErrorString(e))

__constant__ float weights[2];
__device__ int total = 100;
__managed__ int finished;
namespace shapes { struct Row { float *at; int size; }; }
struct Plus { float by; __host__ __device__ float operator()(float x) const { return x + by; } };

template <class F, class... More> __global__ void apply(shapes::Row row, F f, More... more) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < row.size) row.at[i] = f(row.at[i] * weights[i % 2]) + (0 + ... + float(more)), atomicAdd(&total, 1);
}
__global__ void finish(int *pinned, const float *unused) { *pinned = finished *= 2; printf("device\n"); }
__global__ void finish(double *managed) { managed[-1] = 0.1; }

int main() {
  cudaDeviceProp card;
  CHECK(cudaGetDeviceProperties(&card, 0));
  printf("%s has %d SMs\n", card.name, card.multiProcessorCount);

  float h[2][3] = {{1, 2, 3}, {4, 5, 6}}, *d, w[] = {10, 100}, ms;
  size_t pitch;
  cudaStream_t stream;
  cudaEvent_t start, end;
  cudaStreamCreate(&stream), cudaEventCreate(&start), cudaEventCreate(&end);
  CHECK(cudaMallocPitch(&d, &pitch, 12, 2));
  CHECK(cudaMemcpy2D(d, pitch, h, 12, 12, 2, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpyToSymbol(weights, w, sizeof w));
  cudaEventRecord(start, stream);
  apply<<<1, 32, 0, stream>>>({d, 3}, Plus{0.5f});
  cudaEventRecord(end, stream);
  w[0] = -1;
  CHECK(cudaMemcpyToSymbol(weights, w, sizeof(float)));
  apply<<<dim3(2), 2>>>({d + pitch / 4, 3}, Plus{0}, half(0.25), 'A');
  CHECK(cudaMemcpy2D(h, 12, d, pitch, 12, 2, cudaMemcpyDefault));
  int count, *pinned;
  CHECK(cudaMemcpyFromSymbol(&count, total, sizeof count));
  CHECK(cudaEventElapsedTime(&ms, start, end));
  printf("%g %g %g %d %d\n", h[0][1], h[1][0], Plus{1}(h[1][1]), count, 0 < ms && ms < 0.1);

  double *managed;
  CHECK(cudaMallocHost(&pinned, 4));
  CHECK(cudaMallocManaged(&managed, 16));
  finished = 21, managed++;
  finish<<<1, 1>>>(pinned, NULL);
  void *arguments[] = {&managed};
  CHECK(cudaLaunchKernel((void *)(void (*)(double *))finish, 1, 1, arguments));
  CHECK(cudaDeviceSynchronize());
  printf("%d %d %g\n", *pinned, finished, managed[-1]);

  finish<<<1, 2000>>>(managed);
  printf("%s ", cudaGetErrorName(cudaPeekAtLastError()));
  printf("%s ", cudaGetErrorString(cudaGetLastError()));
  printf("%d ", cudaGetLastError());
  printf("%d\n", cudaMemcpyToSymbol(h, w, 4));
}
"""


def test_memory_symbols_streams_events_errors_and_queries(run):
    done = run({"p.cu": PROGRAM}, "--device", "h100")
    assert done.out.split("\n") == [
        "h100 (simulated) has 132 SMs",
        "200.5 61.25 566.25 106 1",
        "device",
        "42 42 0.1",
        "cudaErrorInvalidConfiguration invalid configuration argument 0 13",
        "",
    ]
    assert done.status == 0 and "kernel<<<blocks, threads per block>>>" in done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("each<<<1, 1>>>([] __device__ (int i) { return threadIdx.x; });", "A lambda cannot be passed"),
        ("return only();", "which is for the device only"),
        ("int *p; cudaMallocManaged(&p, 4); cudaFree(p); return *p;", "which was freed on line 3"),
    ],
)
def test_mistakes_in_host_code(run, line, says):
    device = "template <class F> __global__ void each(F f) { f(0); }\n__device__ int only() { return threadIdx.x; }"
    done = run({"p.cu": f"{device}\nint main() {{ {line} }}"})
    assert done.status and says in done.err
