// Runs each kernel of kernels.cu, and writes their inputs and then each one's results. To record them again:
//   nvcc -arch=sm_90 -std=c++17 -DKERNELS="$(sed -nE 's/^(EXACT|CLOSE)\((\w+).*/X(\2)/p' kernels.cu | xargs)" record.cu
//   ./a.out | gzip -n > h100.bin.gz
#include <cstdio>
#include <random>

#include "kernels.cu"

int main() {
  unsigned *in, *out;
  float *x;
  cudaMallocManaged(&in, 2048), cudaMallocManaged(&x, 2048), cudaMallocManaged(&out, 4096);
  std::mt19937 random;
  for (int i = 0; i < 512; i++) in[i] = random(), x[i] = int(random()) * 0x1p-29f;
  fwrite(in, 4, 512, stdout), fwrite(x, 4, 512, stdout);
  void *arguments[] = {&in, &x, &out};
#define X(name) (void *)name,
  for (void *kernel : {KERNELS}) {
    cudaMemset(out, 0, 4096);
    if (cudaLaunchCooperativeKernel(kernel, 2, 64, arguments, 512) || cudaDeviceSynchronize()) return 1;
    fwrite(out, 4, 1024, stdout);
  }
}
