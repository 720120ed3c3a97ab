// The CUDA C++ kernels of unseen.py. The first argument of each is its output.

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL scale_fours(float4 *out, const float4 *src, int count) {
  for (int i = THREAD; i < count; i += gridDim.x * blockDim.x) {
    float4 v = src[i];
    out[i] = make_float4(2 * v.x, 3 * v.y, 4 * v.z, 5 * v.w);
  }
}

KERNEL dot_by_shuffles(float *out, const float *a, const float *b, int count) {
  float sum = 0;
  for (int i = THREAD; i < count; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(0xFFFFFFFF, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(out + blockIdx.x % 16, sum);
}

KERNEL padded_transpose(float *out, const float *src, int size) {
  __shared__ float tile[32][33];
  int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = src[(top + y) * size + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * size + top + x] = tile[x][y];
}

KERNEL product_in_registers(float *out, const float *a, const float *b, int size) {
  __shared__ float left[8][64], right[8][64];
  int t = threadIdx.x, x = t % 16 * 4, y = t / 16 * 4, row = blockIdx.y * 64, column = blockIdx.x * 64;
  float sums[4][4] = {};
  for (int start = 0; start < size; start += 8) {
    for (int i = t; i < 512; i += 256) {
      left[i % 8][i / 8] = a[(row + i / 8) * size + start + i % 8];
      right[i / 64][i % 64] = b[(start + i / 64) * size + column + i % 64];
    }
    __syncthreads();
    for (int k = 0; k < 8; k++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sums[i][j] += left[k][y + i] * right[k][x + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) out[(row + y + i) * size + column + x + j] = sums[i][j];
}

KERNEL filter_9_taps(float *out, const float *src, const float *taps) {
  __shared__ float window[264];
  window[threadIdx.x] = src[THREAD];
  if (threadIdx.x < 8) window[256 + threadIdx.x] = src[THREAD + 256];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 9; k++) sum += window[threadIdx.x + k] * taps[k];
  out[THREAD] = sum;
}

KERNEL grey_pixels(unsigned char *out, const unsigned char *pixels) {
  int i = THREAD;
  out[i] = (77 * pixels[3 * i] + 150 * pixels[3 * i + 1] + 29 * pixels[3 * i + 2]) >> 8;
}

KERNEL collatz_steps(int *out) {
  unsigned n = THREAD + 1;
  int steps = 0;
  for (; n != 1; steps++) n = n & 1 ? 3 * n + 1 : n / 2;
  out[THREAD] = steps;
}

KERNEL count_bytes(int *out, const unsigned char *src) { atomicAdd(out + blockIdx.x % 8 * 256 + src[THREAD], 1); }

KERNEL row_maxima(float *out, const float *src, int width) {
  __shared__ float best[256];
  float mine = 0;
  for (int i = threadIdx.x; i < width; i += 256) mine = fmaxf(mine, src[blockIdx.x * width + i]);
  best[threadIdx.x] = mine;
  for (int half = 128; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) best[threadIdx.x] = fmaxf(best[threadIdx.x], best[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) out[blockIdx.x] = best[0];
}

KERNEL running_sums(float *out, const float *src, int rows, int width) {
  float sum = 0;
  for (int row = 0; row < rows; row++) out[row * width + THREAD] = sum += src[row * width + THREAD];
}

KERNEL mix_bits(unsigned *out, int rounds) {
  unsigned state = THREAD + 1;
  for (int i = 0; i < rounds; i++) {
    state ^= state << 13;
    state ^= state >> 17;
    state = (state ^ state << 5) * 2654435761u;
  }
  out[THREAD] = state;
}

KERNEL look_up_twice(int *out, const int *table, const int *keys) { out[THREAD] = table[table[keys[THREAD]]]; }

KERNEL polynomial(double *out, const float *src) {
  double x = src[THREAD], sum = 1;
  for (int k = 2; k < 26; k++) sum = sum * x + k;
  out[THREAD] = sum;
}
