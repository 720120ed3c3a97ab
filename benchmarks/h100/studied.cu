// The CUDA C++ kernels of studied.py. The first argument of each is its output.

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

KERNEL blur_5x5(float *out, const float *src, int width, int height) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y, count = 0;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++)
    for (int dx = -2; dx <= 2; dx++)
      if (x + dx >= 0 && x + dx < width && y + dy >= 0 && y + dy < height) {
        sum += src[(y + dy) * width + x + dx];
        count++;
      }
  out[y * width + x] = sum / count;
}

KERNEL convolve_with_borders(float *out, const float *src, const float *mask, int count, int taps) {
  int i = THREAD, start = i - taps / 2;
  float sum = 0;
  for (int j = 0; j < taps; j++)
    if (start + j >= 0 && start + j < count) sum += src[start + j] * mask[j];
  out[i] = sum;
}

KERNEL naive_product(float *out, const float *a, const float *b, int size) {
  int column = THREAD, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < size && column < size) {
    float sum = 0;
    for (int k = 0; k < size; k++) sum += a[row * size + k] * b[k * size + column];
    out[row * size + column] = sum;
  }
}

KERNEL tiled_product(float *out, const float *a, const float *b, int size) {
  __shared__ float left[32][32], right[32][32];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 32 + y, column = blockIdx.x * 32 + x;
  float sum = 0;
  for (int start = 0; start < size; start += 32) {
    left[y][x] = row < size && start + x < size ? a[row * size + start + x] : 0;
    right[y][x] = column < size && start + y < size ? b[(start + y) * size + column] : 0;
    __syncthreads();
    for (int k = 0; k < 32; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  out[row * size + column] = sum;
}

KERNEL add_restricted(float *__restrict__ out, const float *__restrict__ a, const float *__restrict__ b, int count) {
  for (int i = THREAD; i < count; i += gridDim.x * blockDim.x) out[i] = a[i] + b[i];
}

KERNEL four_each(float *__restrict__ out, const float *__restrict__ src, int count) {
#pragma unroll
  for (int k = 0; k < 4; k++) {
    int i = blockIdx.x * 1024 + k * 256 + threadIdx.x;
    if (i < count) out[i] = fmaxf(src[i] - 4, 0);
  }
}

KERNEL work_efficient_scan(int *out, const int *src) {
  __shared__ int tree[512];
  int t = threadIdx.x, first = blockIdx.x * 512, offset = 1;
  tree[2 * t] = src[first + 2 * t];
  tree[2 * t + 1] = src[first + 2 * t + 1];
  for (int d = 256; d > 0; d >>= 1, offset *= 2) {
    __syncthreads();
    if (t < d) tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1];
  }
  if (t == 0) tree[511] = 0;
  for (int d = 1; d < 512; d *= 2) {
    offset >>= 1;
    __syncthreads();
    if (t < d) {
      int low = offset * (2 * t + 1) - 1, high = offset * (2 * t + 2) - 1, held = tree[low];
      tree[low] = tree[high];
      tree[high] += held;
    }
  }
  __syncthreads();
  out[first + 2 * t] = tree[2 * t];
  out[first + 2 * t + 1] = tree[2 * t + 1];
}

KERNEL price_options(float *out, const float *src, int count) {
  int i = THREAD;
  if (i >= count) return;
  float price = 20 + src[i], years = 1 + src[i] / 50, spread = 0.3f * sqrtf(years);
  float d = (logf(price / 60) + 0.065f * years) / spread;
  out[i] = price * (1 + erff(d * 0.7071f)) / 2 - 60 * expf(-0.02f * years) * (1 + erff((d - spread) * 0.7071f)) / 2;
}

KERNEL gravity(float *out, const float4 *bodies, int count) {
  float4 me = bodies[THREAD];
  float pull = 0;
  for (int j = 0; j < count; j++) {
    float4 other = bodies[j];
    float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
    float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1);
    pull += other.w * inverse * inverse * inverse * (dx + dy + dz);
  }
  out[THREAD] = pull;
}

KERNEL count_neighbours(int *out, const int *starts, const int *edges, const int *levels) {
  int node = THREAD, found = 0;
  if (levels[node] != 1) return;
  for (int e = starts[node]; e < starts[node + 1]; e++)
    if (levels[edges[e]] == 0) found++;
  out[node] = found;
}

KERNEL rms_norm(float *out, const float *src, const float *gain, int width) {
  __shared__ float sums[8];
  const float *row = src + blockIdx.x * width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += row[i] * row[i];
  for (int step = 16; step > 0; step >>= 1) sum += __shfl_xor_sync(0xFFFFFFFF, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < 8; warp++) sum += sums[warp];
  float scale = 1 / sqrtf(sum / width);
  for (int i = threadIdx.x; i < width; i += blockDim.x) out[blockIdx.x * width + i] = row[i] * scale * gain[i];
}

KERNEL unfold(float *out, const float *src, int size, int window) {
  int i = THREAD, x = i % size, y = i / size % size, tap = i / (size * size);
  int column = x + tap % window - 1, row = y + tap / window % window - 1, channel = tap / (window * window);
  out[i] = row >= 0 && row < size && column >= 0 && column < size ? src[(channel * size + row) * size + column] : 0;
}

KERNEL median_of_9(unsigned char *out, const unsigned char *src, int width) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y;
  unsigned char near[9];
  for (int k = 0; k < 9; k++) near[k] = src[(y + k / 3) * (width + 2) + x + k % 3];
  for (int i = 0; i < 5; i++)
    for (int j = i + 1; j < 9; j++)
      if (near[j] < near[i]) {
        unsigned char held = near[i];
        near[i] = near[j];
        near[j] = held;
      }
  out[y * width + x] = near[4];
}

KERNEL count_matches(int *out, const unsigned char *text, const unsigned char *word, int length) {
  int i = THREAD, k = 0;
  while (k < length && text[i + k] == word[k]) k++;
  if (k == length) atomicAdd(out, 1);
}

KERNEL heat_in_tiles(float *out, const float *src, int size) {
  __shared__ float tile[18][18];
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y, tx = threadIdx.x + 1, ty = threadIdx.y + 1;
  tile[ty][tx] = src[y * size + x];
  if (tx == 1) tile[ty][0] = x > 0 ? src[y * size + x - 1] : 0;
  if (tx == 16) tile[ty][17] = x < size - 1 ? src[y * size + x + 1] : 0;
  if (ty == 1) tile[0][tx] = y > 0 ? src[(y - 1) * size + x] : 0;
  if (ty == 16) tile[17][tx] = y < size - 1 ? src[(y + 1) * size + x] : 0;
  __syncthreads();
  out[y * size + x] = 0.25f * (tile[ty - 1][tx] + tile[ty + 1][tx] + tile[ty][tx - 1] + tile[ty][tx + 1]);
}

KERNEL ell_product(float *out, const int *columns, const float *values, const float *vector, int rows, int width) {
  int row = THREAD;
  if (row >= rows) return;
  float sum = 0;
  for (int k = 0; k < width; ++k) {
    int column = columns[k * rows + row];
    if (column >= 0) sum += values[k * rows + row] * vector[column];
  }
  out[row] = sum;
}

KERNEL rotary_positions(float *out, const float *src, int width) {
  int at = blockIdx.x * width + 2 * threadIdx.x;
  float angle = blockIdx.x % 512 * powf(10000.0f, -2.0f * threadIdx.x / width), c = cosf(angle), s = sinf(angle);
  float even = src[at], odd = src[at + 1];
  out[at] = even * c - odd * s;
  out[at + 1] = even * s + odd * c;
}

KERNEL attention_row(float *out, const float *queries, const float *keys, const float *values, int depth) {
  __shared__ float weights[128];
  int t = threadIdx.x;
  float score = 0;
  for (int k = 0; k < depth; k++) score += queries[blockIdx.x * depth + k] * keys[t * depth + k];
  weights[t] = expf(score / sqrtf((float)depth));
  __syncthreads();
  if (t < depth) {
    float total = 0, sum = 0;
    for (int j = 0; j < 128; j++) {
      total += weights[j];
      sum += weights[j] * values[j * depth + t];
    }
    out[blockIdx.x * depth + t] = sum / total;
  }
}

struct Sphere {
  float x, y, z, radius;
  __device__ float hit(float px, float py) const {
    float dx = px - x, dy = py - y, r = radius / 4;
    return dx * dx + dy * dy < r * r ? z + sqrtf(r * r - dx * dx - dy * dy) : -1;
  }
};

KERNEL trace_spheres(float *out, const Sphere *spheres, int count, int width) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y;
  float nearest = 0;
  for (int i = 0; i < count; i++) {
    float depth = spheres[i].hit(x, y);
    if (depth > nearest) nearest = depth;
  }
  out[y * width + x] = nearest;
}

KERNEL checksums(unsigned *out, const unsigned char *bytes, int length) {
  unsigned crc = ~0u;
  const unsigned char *mine = bytes + (size_t)THREAD * length;
  for (int i = 0; i < length; i++) {
    crc ^= mine[i];
    for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320 : crc >> 1;
  }
  out[THREAD] = ~crc;
}

KERNEL odd_even_sort(int *out, const int *src) {
  __shared__ int keys[256];
  int t = threadIdx.x, first = blockIdx.x * 256;
  keys[t] = src[first + t];
  keys[t + 128] = src[first + t + 128];
  __syncthreads();
  for (int phase = 0; phase < 256; phase++) {
    int i = 2 * t + phase % 2;
    if (i + 1 < 256 && keys[i] > keys[i + 1]) {
      int held = keys[i];
      keys[i] = keys[i + 1];
      keys[i + 1] = held;
    }
    __syncthreads();
  }
  out[first + t] = keys[t];
  out[first + t + 128] = keys[t + 128];
}

__device__ int count_below(const int *sorted, int count, int key) {
  int low = 0, high = count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

KERNEL merge_by_rank(int *out, const int *a, const int *b, int count) {
  int i = THREAD;
  if (i < count) {
    out[i + count_below(b, count, a[i])] = a[i];
    out[i + count_below(a, count, b[i] + 1)] = b[i];
  }
}

KERNEL tridiagonal(double *out, const double *right, double *upper, int length, int systems) {
  int s = THREAD;
  upper[s] = 0.25;
  out[s] = right[s] / 4;
  for (int i = 1; i < length; i++) {
    double pivot = 4 - upper[(i - 1) * systems + s];
    upper[i * systems + s] = 1 / pivot;
    out[i * systems + s] = (right[i * systems + s] - out[(i - 1) * systems + s]) / pivot;
  }
  for (int i = length - 2; i >= 0; i--) out[i * systems + s] -= upper[i * systems + s] * out[(i + 1) * systems + s];
}

KERNEL bias_gradient(float *__restrict__ out, const float *__restrict__ gradients, int rows, int width) {
  __shared__ float sums[8][32];
  int column = THREAD;
  float sum = 0;
  for (int row = blockIdx.y * 8 + threadIdx.y; row < rows; row += gridDim.y * 8) sum += gradients[row * width + column];
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y == 0) {
    for (int k = 1; k < 8; k++) sum += sums[k][threadIdx.x];
    atomicAdd(&out[column], sum);
  }
}

struct Particle {
  float3 place, speed;
};

KERNEL move_particles(Particle *particles, int count, float step) {
  int i = THREAD;
  if (i >= count) return;
  Particle p = particles[i];
  p.speed.z -= 8 * step;
  p.place.x += p.speed.x * step;
  p.place.y += p.speed.y * step;
  p.place.z += p.speed.z * step;
  particles[i] = p;
}

KERNEL reverse_bits(float2 *out, const float2 *src, int bits) { out[__brev(THREAD) >> (32 - bits)] = src[THREAD]; }

KERNEL product_in_strips(float *out, const float *a, const float *b, int size, int depth) {
  __shared__ float left[64 * 8], right[8 * 64];
  const int t = threadIdx.x, column = t % 64, strip = t / 64;
  a += blockIdx.y * 64 * depth;
  b += blockIdx.x * 64;
  out += blockIdx.y * 64 * size + blockIdx.x * 64;
  float sums[8] = {0};
  for (int start = 0; start < depth; start += 8, a += 8, b += 8 * size) {
    left[t] = a[t / 8 * depth + t % 8];
    right[t] = b[strip * size + column];
    __syncthreads();
    for (int k = 0; k < 8; ++k) {
      float held = right[k * 64 + column];
      for (int i = 0; i < 8; ++i) sums[i] += left[(strip * 8 + i) * 8 + k] * held;
    }
    __syncthreads();
  }
  for (int i = 0; i < 8; ++i) out[(strip * 8 + i) * size + column] = sums[i];
}

KERNEL find_roots(int *out, const int *parents, const int *nodes) {
  int node = nodes[THREAD], depth = 0;
  while (parents[node] != node) {
    node = parents[node];
    depth++;
  }
  out[THREAD] = depth;
}

KERNEL quantise_rows(signed char *out, const float *src, int width) {
  int row = THREAD / 32, lane = threadIdx.x % 32;
  float largest = 0;
  for (int i = lane; i < width; i += 32) largest = fmaxf(largest, fabsf(src[row * width + i]));
  for (int step = 16; step > 0; step /= 2) largest = fmaxf(largest, __shfl_xor_sync(0xFFFFFFFF, largest, step));
  for (int i = lane; i < width; i += 32) out[row * width + i] = (signed char)roundf(src[row * width + i] * 127 / largest);
}

KERNEL swiglu(float *out, const float *gate, const float *up, int count) {
  int i = THREAD;
  if (i < count) out[i] = gate[i] / (1.0f + expf(-gate[i])) * up[i];
}

KERNEL online_softmax(float *out, const float *src, int rows, int width) {
  int row = THREAD;
  if (row >= rows) return;
  float largest = -1e30f, total = 0;
  for (int k = 0; k < width; k++) {
    float x = src[row * width + k];
    if (x > largest) {
      total *= expf(largest - x);
      largest = x;
    }
    total += expf(x - largest);
  }
  for (int k = 0; k < width; k++) out[row * width + k] = expf(src[row * width + k] - largest) / total;
}

KERNEL binomial_lattice(float *out, const float *strikes) {
  __shared__ float values[256];
  int t = threadIdx.x;
  values[t] = fmaxf(30 * expf(0.01f * (2 * t - 255)) - strikes[blockIdx.x], 0);
  for (int step = 255; step > 0; step--) {
    __syncthreads();
    float next = t < step ? 0.51f * values[t + 1] + 0.489f * values[t] : 0;
    __syncthreads();
    values[t] = next;
  }
  if (t == 0) out[blockIdx.x] = values[0];
}

KERNEL filter_columns(float *out, const float *src, const float *taps, int width, int height) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = -8; k <= 8; k++) sum += src[min(max(y + k, 0), height - 1) * width + x] * taps[k + 8];
  out[y * width + x] = sum;
}

KERNEL pool_backward(float *out, const float *src, const float *gradients, int width) {
  int i = THREAD, corner = i / width * 4 * width + i % width * 2, best = corner;
  for (int dy = 0; dy < 2; dy++)
    for (int dx = 0; dx < 2; dx++) {
      int at = corner + dy * 2 * width + dx;
      if (src[at] > src[best]) best = at;
    }
  out[best] = gradients[i];
}

KERNEL hash_probes(int *out, const int *table, const int *keys, int mask) {
  int key = keys[THREAD], slot = (key * 2654435761u >> 8) & mask;
  while (table[slot] != 0 && table[slot] != key) slot = (slot + 1) & mask;
  out[THREAD] = slot;
}

KERNEL unrolled_sum(int *out, const int *src) {
  __shared__ int sums[256];
  unsigned t = threadIdx.x, i = blockIdx.x * 512 + t;
  sums[t] = src[i] + src[i + 256];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half >= 32; half >>= 1) {
    if (t < half) sums[t] += sums[t + half];
    __syncthreads();
  }
  if (t < 32) {
    int sum = sums[t];
    for (int step = 16; step > 0; step >>= 1) sum += __shfl_down_sync(0xFFFFFFFF, sum, step);
    if (t == 0) out[blockIdx.x] = sum;
  }
}

KERNEL radix_counts(int *out, const int *keys, int count, int shift) {
  __shared__ int counts[16];
  if (threadIdx.x < 16) counts[threadIdx.x] = 0;
  __syncthreads();
  for (int i = THREAD; i < count; i += blockDim.x * gridDim.x) atomicAdd(&counts[keys[i] >> shift & 15], 1);
  __syncthreads();
  if (threadIdx.x < 16) out[threadIdx.x * gridDim.x + blockIdx.x] = counts[threadIdx.x];
}

KERNEL transposed_gemv(float *out, const float *matrix, const float *vector, int rows, int width) {
  int column = THREAD;
  if (column < width) {
    float sum = 0;
    for (int row = 0; row < rows; row++) sum += matrix[row * width + column] * vector[row];
    out[column] = sum;
  }
}

KERNEL block_transform(float *out, const float *image, const float *basis, int width) {
  __shared__ float pixels[8][8], half[8][8];
  int x = threadIdx.x, y = threadIdx.y, at = (blockIdx.y * 8 + y) * width + blockIdx.x * 8 + x;
  pixels[y][x] = image[at];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 8; k++) sum += basis[y * 8 + k] * pixels[k][x];
  half[y][x] = sum;
  __syncthreads();
  sum = 0;
  for (int k = 0; k < 8; k++) sum += half[y][k] * basis[x * 8 + k];
  out[at] = sum;
}

KERNEL cell_forces(float *out, const float4 *places, const int *neighbours, int count, int most) {
  int i = THREAD;
  float4 me = places[i];
  float force = 0;
  for (int k = 0; k < most; k++) {
    float4 other = places[neighbours[k * count + i]];
    float dx = me.x - other.x, dy = me.y - other.y, dz = me.z - other.z, squared = dx * dx + dy * dy + dz * dz;
    if (squared < 400) force += (400 - squared) * dx;
  }
  out[i] = force;
}

KERNEL align_tiles(int *out, const int *scores) {
  __shared__ int best[33][33], gains[32][32];
  int t = threadIdx.x, first = blockIdx.x * 1024;
  for (int row = 0; row < 32; row++) gains[row][t] = scores[first + row * 32 + t];
  best[0][t + 1] = best[t + 1][0] = -t - 1;
  if (t == 0) best[0][0] = 0;
  __syncthreads();
  for (int diagonal = 0; diagonal < 63; diagonal++) {
    int row = diagonal - t;
    if (row >= 0 && row < 32)
      best[row + 1][t + 1] = max(best[row][t] + gains[row][t], max(best[row][t + 1], best[row + 1][t]) - 1);
    __syncthreads();
  }
  for (int row = 0; row < 32; row++) out[first + row * 32 + t] = best[row + 1][t + 1];
}

KERNEL brighten(uchar4 *pixels, int width, int height, int amount) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  uchar4 p = pixels[y * width + x];
  pixels[y * width + x] = make_uchar4(min(p.x + amount, 255), min(p.y + amount, 255), min(p.z + amount, 255), 255);
}

KERNEL trapezoids(double *out, int steps) {
  double width = 1.0 / (steps * gridDim.x * blockDim.x), sum = 0;
  for (int k = 0; k < steps; k++) {
    double x = (THREAD * steps + k + 0.5) * width;
    sum += 4 / (1 + x * x);
  }
  out[THREAD] = sum * width;
}

KERNEL register_tiles(float *__restrict__ out, const float *__restrict__ a, const float *__restrict__ b, int n, int depth) {
  __shared__ float left[8][128], right[8][128];
  int t = threadIdx.x, x = t % 16 * 8, y = t / 16 * 8;
  float sums[8][8] = {};
  for (int start = 0; start < depth; start += 8) {
    for (int k = t; k < 1024; k += 256) {
      left[k % 8][k / 8] = a[(blockIdx.y * 128 + k / 8) * depth + start + k % 8];
      right[k / 128][k % 128] = b[(start + k / 128) * n + blockIdx.x * 128 + k % 128];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; k++)
#pragma unroll
      for (int i = 0; i < 8; i++)
#pragma unroll
        for (int j = 0; j < 8; j++) sums[i][j] += left[k][y + i] * right[k][x + j];
    __syncthreads();
  }
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j++) out[(blockIdx.y * 128 + y + i) * n + blockIdx.x * 128 + x + j] = sums[i][j];
}

KERNEL softplus(float *__restrict__ out, const float *__restrict__ src, int count) {
  for (int i = THREAD; i < count; i += blockDim.x * gridDim.x) out[i] = logf(1 + expf(src[i]));
}

KERNEL stack_walk(int *out, const int *values, const int *bounds) {
  int stack[16], depth = 0, found = 0, bound = bounds[THREAD];
  stack[depth++] = 1;
  while (depth) {
    int node = stack[--depth];
    found++;
    if (node < 128 && values[node] < bound + 30) stack[depth++] = 2 * node, stack[depth++] = 2 * node + 1;
  }
  out[THREAD] = found;
}

KERNEL channels_first(float *out, const float *src, int height, int width, int channels) {
  int i = THREAD, x = i % width, y = i / width % height, channel = i / width / height;
  out[i] = src[(y * width + x) * channels + channel];
}

KERNEL jacobi_3d(double *__restrict__ out, const double *__restrict__ src, int n, int depth) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= depth - 1) return;
  int i = (z * n + y) * n + x;
  out[i] = (src[i - 1] + src[i + 1] + src[i - n] + src[i + n] + src[i - n * n] + src[i + n * n]) / 6;
}

KERNEL warp_scan(int *out, const int *src) {
  __shared__ int totals[8];
  int value = src[THREAD], lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int step = 1; step < 32; step *= 2) {
    int before = __shfl_up_sync(0xFFFFFFFF, value, step);
    if (lane >= step) value += before;
  }
  if (lane == 31) totals[warp] = value;
  __syncthreads();
  for (int k = 0; k < warp; k++) value += totals[k];
  out[THREAD] = value;
}

KERNEL sum_to_one(float *out, const float *src) {
  float value = src[THREAD];
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(0xFFFFFFFF, value, step);
  if (threadIdx.x % 32 == 0) atomicAdd(out, value);
}

KERNEL long_hashes(long long *out, int rounds, long long modulus) {
  long long hash = THREAD;
  for (int k = 0; k < rounds; k++) hash = (hash * 131 + k) % modulus;
  out[THREAD] = hash;
}

KERNEL symmetric_update(float *out, const float *a, int n, int depth) {
  int j = THREAD, i = blockIdx.y * blockDim.y + threadIdx.y;
  out[i * n + j] *= 3;
  for (int k = 0; k < depth; k++) out[i * n + j] += 2 * a[i * depth + k] * a[j * depth + k];
}

KERNEL sigmoid_gradient(float *__restrict__ out, const float *__restrict__ src, const float *__restrict__ above,
                        int count) {
  for (int i = THREAD; i < count; i += blockDim.x * gridDim.x) {
    float y = 1.0f / (1.0f + expf(-src[i]));
    out[i] = above[i] * y * (1.0f - y);
  }
}

KERNEL row_entropy(float *out, const float *src, int width) {
  __shared__ float sums[128];
  int t = threadIdx.x;
  float sum = 0;
  for (int k = t; k < width; k += blockDim.x) {
    float p = src[blockIdx.x * width + k] * 0.001f;
    sum -= p * log2f(p);
  }
  sums[t] = sum;
  __syncthreads();
  for (int half = 64; half > 0; half >>= 1) {
    if (t < half) sums[t] += sums[t + half];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = sums[0];
}

KERNEL potentials(float *out, const float4 *charges, int count) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < count; k++) {
    float4 q = charges[k];
    float dx = x - q.x, dy = y - q.y;
    sum += q.w * rsqrtf(dx * dx + dy * dy + q.z * q.z + 1);
  }
  out[y * 128 + x] = sum;
}

KERNEL complex_product(float2 *out, const float2 *a, const float2 *b, int count) {
  int i = THREAD;
  if (i < count) out[i] = make_float2(a[i].x * b[i].x - a[i].y * b[i].y, a[i].x * b[i].y + a[i].y * b[i].x);
}

KERNEL batched_small(float *__restrict__ out, const float *__restrict__ a, const float *__restrict__ b) {
  int first = THREAD * 16;
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) {
      float sum = 0;
      for (int k = 0; k < 4; k++) sum += a[first + i * 4 + k] * b[first + k * 4 + j];
      out[first + i * 4 + j] = sum;
    }
}

KERNEL vector_rows(float *out, const int *starts, const int *columns, const float *values, const float *vector) {
  int row = THREAD / 32, lane = threadIdx.x & 31;
  float sum = 0;
  for (int k = starts[row] + lane; k < starts[row + 1]; k += 32) sum += values[k] * vector[columns[k]];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xFFFFFFFF, sum, step);
  if (lane == 0) out[row] = sum;
}

KERNEL dilate_tiles(int *out, const int *src, int width) {
  __shared__ int tile[20][20];
  int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 16, top = blockIdx.y * 16, most = 0;
  for (int k = y * 16 + x; k < 400; k += 256) tile[k / 20][k % 20] = src[(top + k / 20) * (width + 4) + left + k % 20];
  __syncthreads();
  for (int dy = 0; dy < 5; dy++)
    for (int dx = 0; dx < 5; dx++) most = max(most, tile[y + dy][x + dx]);
  out[(top + y) * width + left + x] = most;
}

KERNEL scatter_rows(float *out, const float *gradients, const int *tokens, int width) {
  atomicAdd(&out[tokens[blockIdx.x] * width + threadIdx.x], gradients[blockIdx.x * width + threadIdx.x]);
}

KERNEL count_divisors(int *out) {
  int number = THREAD + 1, count = 0;
  for (int d = 1; d * d <= number; d++)
    if (number % d == 0) count += d * d == number ? 1 : 2;
  out[THREAD] = count;
}

KERNEL butterflies(float *out, const float *src) {
  __shared__ float values[512];
  int t = threadIdx.x, first = blockIdx.x * 512;
  values[t] = src[first + t], values[t + 256] = src[first + t + 256];
  for (int span = 1; span < 512; span *= 2) {
    __syncthreads();
    int low = t / span * 2 * span + t % span;
    float a = values[low], b = values[low + span];
    values[low] = a + b, values[low + span] = a - b;
  }
  __syncthreads();
  out[first + t] = values[t], out[first + t + 256] = values[t + 256];
}

KERNEL pack_signs(unsigned *out, const float *src) {
  unsigned signs = __ballot_sync(0xFFFFFFFF, src[THREAD] < 0);
  if (threadIdx.x % 32 == 0) out[THREAD / 32] = signs;
}

KERNEL top_four(float *out, const float *scores, int count, int length) {
  int i = THREAD;
  float best[4] = {};
  for (int k = 0; k < length; k++) {
    float x = scores[k * count + i];
    for (int place = 0; place < 4; place++)
      if (x > best[place]) {
        float moved = best[place];
        best[place] = x, x = moved;
      }
  }
  for (int place = 0; place < 4; place++) out[i * 4 + place] = best[place];
}

KERNEL covariance(float *out, const float *samples, int width, int count) {
  int j = THREAD, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (j < i) return;
  float sum = 0;
  for (int k = 0; k < count; k++) sum += (samples[k * width + i] - 2) * (samples[k * width + j] - 2);
  out[i * width + j] = out[j * width + i] = sum / (count - 1);
}

KERNEL unshuffle(float *out, const float *src, int height, int width, int factor) {
  int i = THREAD, x = i % width, y = i / width % height, channel = i / (width * height);
  int plane = (channel * factor + y % factor) * factor + x % factor;
  out[(plane * (height / factor) + y / factor) * (width / factor) + x / factor] = src[i];
}

KERNEL cipher_rounds(uint2 *blocks, const unsigned *key, int rounds) {
  unsigned a = blocks[THREAD].x + THREAD, b = blocks[THREAD].y, sum = 0;
  for (int turn = 0; turn < rounds; turn++) {
    a += ((b << 4 ^ b >> 5) + b) ^ (sum + key[sum & 3]);
    sum += 0x9E3779B9u;
    b += ((a << 4 ^ a >> 5) + a) ^ (sum + key[sum >> 11 & 3]);
  }
  blocks[THREAD] = make_uint2(a, b);
}

KERNEL field_update(float *field, const float *across, const float *down, int n) {
  int x = THREAD, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * n + x;
  if (x < n - 1 && y < n - 1) field[i] -= 0.5 * (across[i + 1] - across[i] + down[i + n] - down[i]);
}
