// Times single units of a real GPU with its own clock, and prints the figures of units.json.
//
//     nvcc -O2 -arch=sm_90 benchmarks/h100/units.cu -o units && ./units

#include <cooperative_groups.h>
#include <cstdio>
#include <cuda_fp16.h>

constexpr int TURNS = 2048;
__device__ long long elapsed;
__device__ float sink;
__device__ int misplaced;

#define TIMED(body)                                          \
  __syncthreads();                                           \
  long long start = clock64();                               \
  _Pragma("unroll 8") for (int turn = 0; turn < TURNS; turn++) { body; } \
  __syncthreads();                                           \
  if (threadIdx.x + blockIdx.x == 0) elapsed = clock64() - start;

__device__ void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

template <int CHAINS> __global__ void tensor() {
  unsigned a[4] = {threadIdx.x, 1, 2, 3}, b[2] = {threadIdx.x, 5};
  float c[CHAINS][4] = {};
  TIMED(for (int k = 0; k < CHAINS; k++) mma(c[k], a, b))
  for (int k = 0; k < CHAINS; k++) sink += c[k][0];
}

__device__ int left(int row, int k) { return (row * 7 + k * 3) % 11 - 5; }
__device__ int right(int k, int column) { return (k * 5 + column * 9) % 13 - 6; }
__device__ unsigned pair(int low, int high) {
  return __half_as_ushort(__int2half_rn(low)) | __half_as_ushort(__int2half_rn(high)) << 16;
}

// Counts the results that are not where the simulator's layout of a fragment puts them.
__global__ void layout() {
  int g = threadIdx.x / 4, q = threadIdx.x % 4 * 2;
  unsigned a[4], b[2];
  float c[4] = {};
  for (int r = 0; r < 4; r++) a[r] = pair(left(g + r % 2 * 8, q + r / 2 * 8), left(g + r % 2 * 8, q + r / 2 * 8 + 1));
  for (int r = 0; r < 2; r++) b[r] = pair(right(q + r * 8, g), right(q + r * 8 + 1, g));
  mma(c, a, b);
  for (int r = 0; r < 4; r++) {
    int wanted = 0;
    for (int k = 0; k < 16; k++) wanted += left(g + r / 2 * 8, k) * right(k, q + r % 2);
    atomicAdd(&misplaced, c[r] != wanted);
  }
}

// Lane i reads the 16 bytes at (i / together % different) * apart.
template <bool MATRIX> __global__ void wide_shared(int together, int different, int apart) {
  __shared__ float4 tile[1024];
  unsigned at = __cvta_generic_to_shared(tile) + threadIdx.x % 32 / together % different * apart, x, y, z, w, all = 0;
  TIMED(if (MATRIX) asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(at + turn % 8 * 512));
        else asm volatile("ld.volatile.shared.v4.b32 {%0,%1,%2,%3}, [%4];"
                          : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(at));
        all ^= x ^ w; all ^= y ^ z)
  sink = all;
}

__global__ void grid_barrier() { TIMED(cooperative_groups::this_grid().sync()) }

// Each warp adds to `lines` lines in turn. In one line, lane i adds to word i % words.
__global__ void contended(int *data, int lines, int words) {
  int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  TIMED(atomicAdd(data + (warp + turn) % lines * 32 + threadIdx.x % words, threadIdx.x))
}

void report(const char *name, double instructions = 1) {
  long long cycles;
  cudaMemcpyFromSymbol(&cycles, elapsed, sizeof cycles);
  printf(" \"%s\": %.2f,\n", name, cudaGetLastError() ? -1 : cycles / instructions / TURNS);
}

int main() {
  char name[100];
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  printf("{\n \"gpu\": \"%s\",\n \"unit\": \"cycles for each warp instruction\",\n", card.name);
  tensor<1><<<1, 32>>>(), report("mma, one chain");
  tensor<8><<<1, 128>>>(), report("mma, 8 chains in one warp of a scheduler", 8);
  tensor<4><<<132, 512>>>(), report("mma, 4 chains in 4 warps of a scheduler", 16);
  int patterns[][3] = {{1, 32, 16}, {32, 1, 16}, {16, 2, 16}, {8, 4, 16}, {4, 8, 16}, {2, 16, 16}, {1, 2, 16},
                       {1, 4, 16},  {1, 8, 16},  {1, 16, 16}, {1, 32, 32}, {1, 32, 128}, {1, 32, 144}};
  for (auto [together, different, apart] : patterns) {
    sprintf(name, "128-bit shared load, lane i at i / %d %% %d * %d", together, different, apart);
    wide_shared<false><<<1, 1024>>>(together, different, apart), report(name, 32);
  }
  for (int apart : {16, 32, 128, 144}) {
    sprintf(name, "ldmatrix, rows %d bytes apart", apart);
    wide_shared<true><<<1, 1024>>>(1, 32, apart), report(name, 32);
  }
  for (int blocks : {16, 132, 528}) {
    sprintf(name, "barrier of %d blocks", blocks);
    cudaLaunchCooperativeKernel((void *)grid_barrier, blocks, 128, nullptr), report(name);
  }
  int *data, wrong;
  cudaMalloc(&data, 1 << 20);
  for (int lines : {1, 2, 4, 8, 16, 64, 1024})
    for (int words : {32, 8}) {
      sprintf(name, "atomic add by all SMs on %d lines, %d words in each", lines, words);
      contended<<<132, 256>>>(data, lines, words), report(name, 132 * 8);
    }
  layout<<<1, 32>>>();
  cudaMemcpyFromSymbol(&wrong, misplaced, sizeof wrong);
  printf(" \"misplaced results of mma\": %d\n}\n", wrong);
}
