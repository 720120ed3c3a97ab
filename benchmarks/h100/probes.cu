// The CUDA C++ kernels of probes.py. The first argument of each is its output.

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

// Code that runs once, so that each instruction has to be fetched.
template <int COUNT> __device__ float straight(float x) {
  float a = threadIdx.x, b = x, c = x + 1, d = x + 2;
#pragma unroll
  for (int i = 0; i < COUNT / 16; i++)
#pragma unroll
    for (int j = 0; j < 4; j++) a = a * x + b, b = b * x + c, c = c * x + d, d = d * x + a;
  return a + b + c + d;
}
KERNEL straight_256(float *out, float x) { out[threadIdx.x] = straight<256>(x); }
KERNEL straight_1024(float *out, float x) { out[threadIdx.x] = straight<1024>(x); }

// Neighbours in shared memory, which the compiler can load together as it knows their alignment.
template <int COUNT> __device__ float neighbours(int rounds) {
  __shared__ float table[2048];
  for (int i = threadIdx.x; i < 2048; i += 256) table[i] = i & 3;
  __syncthreads();
  float sum = 0;
  for (int turn = 0; turn < rounds; turn++)
    for (int k = 0; k < COUNT; k++) sum += table[(threadIdx.x + turn) * COUNT + k];
  return sum;
}
KERNEL neighbours_2(float *out, int rounds) { out[threadIdx.x] = neighbours<2>(rounds); }
KERNEL neighbours_4(float *out, int rounds) { out[threadIdx.x] = neighbours<4>(rounds); }

// Two chains that do not depend on each other. Do they overlap?
KERNEL two_roots(float *out, int rounds) {
  float a = threadIdx.x, b = a + 1;
  for (int turn = 0; turn < rounds; turn++) a = sqrtf(a + 2), b = sqrtf(b + 3);
  out[threadIdx.x] = a + b;
}

KERNEL two_quotients(float *out, int rounds) {
  float a = threadIdx.x + 1, b = a + 1;
  for (int turn = 0; turn < rounds; turn++) a = 3 / a, b = 5 / b;
  out[threadIdx.x] = a + b;
}

KERNEL short_ifs(float *out, int rounds) {
  int sum = 0;
  for (int turn = 0; turn < rounds; turn++)
    if ((turn ^ threadIdx.x) & 5) sum += turn;
  out[threadIdx.x] = sum;
}

// How many loads does the compiler keep in flight in a loop?
KERNEL sum_down(float *out, const float *src, int rounds) {
  float sum = 0;
  for (int turn = 0; turn < rounds; turn++) sum += src[turn * 128 + threadIdx.x];
  out[threadIdx.x] = sum;
}

KERNEL sum_two_down(float *out, const float *src, int rounds) {
  float sum = 0;
  for (int turn = 0; turn < rounds; turn++) sum += src[turn * 128 + threadIdx.x] * src[turn * 128 + 64 + threadIdx.x];
  out[threadIdx.x] = sum;
}

KERNEL sum_down_if(float *out, const float *src, int rounds) {
  float sum = 0;
  for (int turn = 0; turn < rounds; turn++)
    if (src[turn * 128 + threadIdx.x] > 3) sum += turn;
  out[threadIdx.x] = sum;
}

// Without __restrict__, each turn must store the sum.
KERNEL accumulate_plain(float *out, const float *matrix, const float *vector, int rows, int width) {
  for (int row = 0; row < rows; row++) out[THREAD] += matrix[row * width + THREAD] * vector[row];
}

KERNEL accumulate_restricted(float *__restrict__ out, const float *__restrict__ matrix,
                             const float *__restrict__ vector, int rows, int width) {
  for (int row = 0; row < rows; row++) out[THREAD] += matrix[row * width + THREAD] * vector[row];
}

// Without it, each load must wait for the store before it.
KERNEL scale_plain(float *out, const float *src, int count) {
  for (int k = 0; k < count / 4096; k++) out[k * 4096 + THREAD] = 2 * src[k * 4096 + THREAD];
}

KERNEL scale_restricted(float *__restrict__ out, const float *__restrict__ src, int count) {
  for (int k = 0; k < count / 4096; k++) out[k * 4096 + THREAD] = 2 * src[k * 4096 + THREAD];
}

// So many values are alive at once. A thread has at most 255 registers.
template <int COUNT> __device__ float live(const float *src, int rounds) {
  float values[COUNT], sum = 0;
#pragma unroll
  for (int k = 0; k < COUNT; k++) values[k] = threadIdx.x + k;
  for (int turn = 0; turn < rounds; turn++) {
    float x = src[turn];
#pragma unroll
    for (int k = 0; k < COUNT; k++) values[k] = values[k] * x + turn;
  }
#pragma unroll
  for (int k = 0; k < COUNT; k++) sum += values[k];
  return sum;
}
KERNEL live_100(float *out, const float *src, int rounds) { out[THREAD] = live<100>(src, rounds); }
KERNEL live_200(float *out, const float *src, int rounds) { out[THREAD] = live<200>(src, rounds); }
KERNEL live_260(float *out, const float *src, int rounds) { out[THREAD] = live<260>(src, rounds); }
KERNEL live_300(float *out, const float *src, int rounds) { out[THREAD] = live<300>(src, rounds); }
KERNEL live_400(float *out, const float *src, int rounds) { out[THREAD] = live<400>(src, rounds); }
KERNEL __launch_bounds__(1024) live_bounded(float *out, const float *src, int rounds) {
  out[THREAD] = live<80>(src, rounds);
}

// Each lane has a line of its own.
KERNEL rows_by_thread(float *out, const float *src, int width) {
  int row = THREAD;
  for (int k = 0; k < width; k++) out[row * width + k] = src[row * width + k] + 1;
}

KERNEL rows_read_only(float *out, const float *src, int width) {
  int row = THREAD;
  float sum = 0;
  for (int k = 0; k < width; k++) sum += src[row * width + k];
  out[row] = sum;
}

KERNEL rows_written(float *out, int width) {
  int row = THREAD;
  for (int k = 0; k < width; k++) out[row * width + k] = k;
}
