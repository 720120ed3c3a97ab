// The CUDA C++ kernels of unseen.py. The first argument of each is its output.

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__device__ float logistic(float x) { return 1 / (1 + expf(-x)); }

KERNEL tanh_cell(float *out, const float *gates, const float *cells, int count) {
  int i = THREAD;
  float cell = logistic(gates[i]) * cells[i] + logistic(gates[count + i]) * tanhf(gates[2 * count + i]);
  out[i] = logistic(gates[3 * count + i]) * tanhf(cell);
}

KERNEL normalise_rows(float *__restrict__ out, const float *__restrict__ src, int width) {
  int row = THREAD / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int k = lane; k < width; k += 32) sum += src[row * width + k] * src[row * width + k];
  for (int step = 16; step > 0; step >>= 1) sum += __shfl_xor_sync(0xFFFFFFFF, sum, step);
  float scale = rsqrtf(sum);
  for (int k = lane; k < width; k += 32) out[row * width + k] = src[row * width + k] * scale;
}

KERNEL growth_paths(float *out, int steps) {
  unsigned state = THREAD * 747796405u + 1;
  float price = 100;
  for (int k = 0; k < steps; k++) {
    state = state * 1664525u + 1013904223u;
    price *= expf(0.02f * ((state >> 8) / 16777216.0f - 0.5f));
  }
  out[THREAD] = fmaxf(price - 50, 0);
}

KERNEL coarse_product(float *out, const float *a, const float *b, int n) {
  __shared__ float left[32][32], right[32][32];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 32 + x, top = blockIdx.y * 32;
  float sums[4] = {0, 0, 0, 0};
  for (int start = 0; start < n; start += 32) {
    for (int r = 0; r < 4; r++) {
      left[y + 8 * r][x] = a[(top + y + 8 * r) * n + start + x];
      right[y + 8 * r][x] = b[(start + y + 8 * r) * n + column];
    }
    __syncthreads();
    for (int k = 0; k < 32; k++)
      for (int r = 0; r < 4; r++) sums[r] += left[y + 8 * r][k] * right[k][x];
    __syncthreads();
  }
  for (int r = 0; r < 4; r++) out[(top + y + 8 * r) * n + column] = sums[r];
}

KERNEL triad(double *out, const double *a, const double *b, double factor) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = a[i] + factor * b[i];
}

KERNEL lower_bounds(int *out, const int *sorted, const int *keys, int count) {
  int key = keys[THREAD], first = 0;
  while (count > 0) {
    int half = count >> 1;
    if (sorted[first + half] < key) first += half + 1, count -= half + 1;
    else count = half;
  }
  out[THREAD] = first;
}

KERNEL interleave(float *out, const float *planes, int count) {
  int i = THREAD;
  if (i < count)
    for (int channel = 0; channel < 3; channel++) out[3 * i + channel] = planes[channel * count + i];
}

KERNEL segment_sums(float *out, const int *starts, const float *values) {
  int i = THREAD;
  float sum = 0;
  for (int k = starts[i]; k < starts[i + 1]; k++) sum += values[k];
  out[i] = sum;
}

KERNEL band_product(float *out, const float *bands, const float *vector, int n, int reach) {
  int row = THREAD;
  if (row >= n) return;
  float sum = 0;
  for (int k = -reach; k <= reach; k++)
    if (row + k >= 0 && row + k < n) sum += bands[(k + reach) * n + row] * vector[row + k];
  out[row] = sum;
}

KERNEL best_in_block(int *out, const float *scores, int width) {
  __shared__ float values[512];
  __shared__ int places[512];
  int t = threadIdx.x, place = 0;
  float best = -1;
  for (int k = t; k < width; k += 512) {
    float score = scores[blockIdx.x * width + k];
    if (score > best) best = score, place = k;
  }
  values[t] = best, places[t] = place;
  for (int half = 256; half; half /= 2) {
    __syncthreads();
    if (t < half && values[t + half] > values[t]) values[t] = values[t + half], places[t] = places[t + half];
  }
  if (t == 0) out[blockIdx.x] = places[0];
}

KERNEL shift_register(unsigned *out, int steps) {
  unsigned state = THREAD + 1;
  for (int k = 0; k < steps; k++) state = state & 1 ? state >> 1 ^ 0xEDB88320u : state >> 1;
  out[THREAD] = state;
}

KERNEL rotate_tiles(int *out, const int *src, int n) {
  __shared__ int tile[32][33];
  int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = src[(top + y) * n + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * n + n - 1 - top - x] = tile[x][y];
}

KERNEL viterbi(float *out, const float *moves, const float *emissions, int length) {
  __shared__ float scores[64];
  int state = threadIdx.x;
  scores[state] = 0;
  for (int step = 0; step < length; step++) {
    __syncthreads();
    float best = -1e30f;
    for (int from = 0; from < 64; from++) best = fmaxf(best, scores[from] + moves[from * 64 + state]);
    __syncthreads();
    scores[state] = best + emissions[(blockIdx.x * length + step) * 64 + state];
  }
  out[THREAD] = scores[state];
}

KERNEL triangle_areas(float *out, const float3 *points, const int3 *corners, int count) {
  int i = THREAD;
  if (i >= count) return;
  float3 a = points[corners[i].x], b = points[corners[i].y], c = points[corners[i].z];
  out[i] = fabsf((b.x - a.x) * (c.y - a.y) - (c.x - a.x) * (b.y - a.y)) / 2 + a.z + b.z + c.z;
}

KERNEL clamp_few(float *out, const float *src, int count) {
  int i = THREAD;
  if (i < count) out[i] = fminf(fmaxf(src[i], 10), 80);
}
