// A kernel for each part of CUDA C++. record.cu runs them on a real card, and h100.bin.gz holds what they gave there.
// Each runs as 2 blocks of 64 threads, with 512 bytes of dynamic shared memory. `in` has 512 random words, and `x` 512
// floats from -4 to 4. A thread can write 8 words that must match bit for bit, or 8 floats that must be close.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cfloat>
#include <cstdint>
#include <type_traits>

namespace cg = cooperative_groups;

struct Results {
  unsigned *at;
  __device__ Results(unsigned *all) : at(all + 8 * (blockIdx.x * blockDim.x + threadIdx.x)) {}
  template <class T> __device__ Results &operator,(T value) {
    if constexpr (std::is_same_v<T, float>) *at++ = __float_as_uint(value);
    else if constexpr (std::is_same_v<T, double>) *this, __double2hiint(value) ^ __double2loint(value);
    else if constexpr (sizeof(T) == 8) *at++ = unsigned(value) ^ unsigned(value >> 32) * 3;
    else *at++ = value;
    return *this;
  }
};

#define KERNEL(name) \
  __device__ void name##_body(const unsigned *in, const float *x, unsigned *out, Results put, int t, int i); \
  extern "C" __global__ void __launch_bounds__(64) name(const unsigned *__restrict__ in, const float *x, unsigned *out) { \
    name##_body(in, x, out, out, threadIdx.x, blockIdx.x * blockDim.x + threadIdx.x); \
  } \
  __device__ void name##_body(const unsigned *in, const float *x, unsigned *out, Results put, int t, int i)
#define EXACT KERNEL
#define CLOSE KERNEL
#define ALL 0xffffffffu

EXACT(indices) { put, threadIdx.x, blockIdx.x, blockDim.x, gridDim.x, threadIdx.y + blockDim.z, warpSize, dim3(blockIdx).x - 1; }

EXACT(integer_division) {
  int a = in[i], b = int(in[i + 1]) >> 20 | 2;
  long long wide = (long long)a << 20;
  put, a / b, a % b, in[i] / b, in[i] % 7, a / 8, wide / b, wide % 1000, a >> (b & 31);
}

EXACT(bit_counts) {
  unsigned a = in[i] >> t % 32 << i % 5;
  unsigned long long wide = (unsigned long long)a << t;
  put, __popc(a), __clz(a), __ffs(a), __brev(a), __popcll(wide), __clzll(wide), __ffsll(wide), __brevll(wide);
}

EXACT(wide_products) {
  unsigned a = in[i], b = in[i + 128];
  long long p = (long long)a << 32 | b, q = (long long)b << 32 | in[i + 256];
  put, __mulhi(a, b), __umulhi(a, b), __mul24(a, b), __umul24(a, b), __umul64hi(p, q), __mul64hi(p, q), __rhadd(a, b);
}

EXACT(bytes) {
  unsigned a = in[i], b = in[i + 128], c = in[i + 256];
  put, __dp4a(a, b, c), __dp4a(int(a), int(b), 5), __byte_perm(a, b, c & 0x7777), __funnelshift_l(a, b, c);
  put, __funnelshift_r(a, b, c), __sad(a, b, 1), __usad(a, b, c), __dp4a(((const char4 *)in)[i], make_char4(1, -2, 3, -4), 0);
}

EXACT(extremes) {
  int a = in[i];
  float odd = t % 4 ? x[i] : x[i] * 0 / (t % 4);
  put, min(a, 5), max(a, in[i + 1]), abs(a), min((long long)a, -7LL), fminf(odd, 1), fmaxf(-1, odd), __saturatef(odd);
}

EXACT(float_arithmetic) {
  float a = x[i], b = x[i + 128], c = x[i + 256];
  put, a + b, a / b, sqrtf(fabsf(a)), fmaf(a, b, c), __fadd_rn(__fmul_rn(a, c), b), fmodf(a, b), __frcp_rn(c), b * c + 1;
}

EXACT(double_arithmetic) {
  double a = x[i], b = x[i + 128] / 3.0;
  put, a + b, a / b, sqrt(fabs(b)), fma(a, b, 0.1), __dmul_rn(b, b), float(b), floor(b * 1e6), x[i] * 0.1;
}

EXACT(rounding) {
  float a = t % 2 ? x[i] : (t - 32) / 4.0f;
  put, floorf(a), ceilf(a), truncf(a), rintf(a), roundf(a), __float2int_rn(a), __float2int_rd(a), lroundf(a);
}

EXACT(conversions) {
  float huge = x[i] * 1e9f, nan = x[i] * INFINITY * (t & 1);
  put, __float2int_rz(huge), __float2uint_rz(huge), __float2int_rn(nan), __float2ll_rz(huge * 1e10f), float(in[i]);
  put, float(int(in[i])), int(x[i]), (unsigned char)in[i] + (signed char)in[i];
}

EXACT(parts_of_floats) {
  int exponent;
  float whole, fraction = modff(x[i], &whole), mantissa = frexpf(x[i] * t, &exponent), a = x[i];
  put, fraction, whole, mantissa, exponent, ldexpf(a, t - 30), copysignf(2, a), signbit(a) + 2 * isinf(a / (t % 2));
  put, *reinterpret_cast<unsigned *>(&a) >> 3;
}

CLOSE(exponentials) {
  float a = x[i], size = fabsf(a) + 0.1f;
  put, expf(a), exp2f(a), expm1f(a), logf(size), log2f(size), log1pf(size), powf(size, x[i + 1]), rsqrtf(size);
}

CLOSE(trigonometry) {
  float a = x[i], s, c;
  sincosf(a, &s, &c);
  put, s, c, tanhf(a), atan2f(a, x[i + 1]), asinf(a / 4), sinpif(a), cospif(a), hypotf(a, 2);
}

CLOSE(special_functions) {
  float a = x[i];
  put, erff(a), erfcf(a), normcdff(a), cbrtf(a), tgammaf(a + 5), coshf(a), float(exp(double(a))), exp10f(a / 2);
}

CLOSE(fast_forms) {
  float a = x[i], size = fabsf(a) + 0.1f;
  put, __expf(a), __logf(size), __log2f(size), __powf(size, a), __fdividef(a, size), __sinf(a / 2), __cosf(a / 2), __exp10f(a);
}

EXACT(shuffles) {
  unsigned a = in[i];
  put, __shfl_sync(ALL, a, a), __shfl_up_sync(ALL, a, 3), __shfl_down_sync(ALL, x[i], 5), __shfl_xor_sync(ALL, a * 0.5, 9);
  put, __shfl_sync(ALL, a, t + 3, 8), __shfl_up_sync(ALL, a, 2, 4), __shfl_down_sync(ALL, a, 6, 16), __shfl_xor_sync(ALL, a, 10, 8);
}

EXACT(votes) {
  unsigned a = in[i];
  put, __ballot_sync(ALL, a & 1), __all_sync(ALL, t < 50), __any_sync(ALL, t == 7), __uni_sync(ALL, t > 31);
  put, __syncthreads_count(a & 2), __syncthreads_and(t < 63) != 0, __syncthreads_or(t == 9) != 0, __match_any_sync(ALL, a % 5);
}

EXACT(warp_reductions) {
  unsigned a = in[i], chosen = __ballot_sync(ALL, a % 3);
  put, __reduce_add_sync(ALL, a), __reduce_min_sync(ALL, int(a)), __reduce_max_sync(ALL, a), __reduce_xor_sync(ALL, a);
  if (a % 3) put, __reduce_add_sync(chosen, a);
}

EXACT(integer_atomics) {
  unsigned a = in[i];
  atomicAdd(out, a), atomicSub(out + 1, a), atomicMax(out + 2, a), atomicMin((int *)out + 3, int(a));
  atomicOr(out + 4, 1 << a % 40 % 29), atomicXor(out + 5, a), atomicInc(out + 6, 16), atomicDec(out + 7, 36);
  atomicAdd((unsigned long long *)(out + 8), (unsigned long long)a << 8), atomicExch(out + 16 + i, a);
  atomicCAS(out + 200 + i, t % 2, a), atomicAdd_system(out + 10, 2), atomicAnd(out + 16 + i, 0xff00ff);
}

__device__ float atomic_max(float *p, float value) {
  int old = __float_as_int(*p), assumed;
  do {
    assumed = old;
    old = atomicCAS((int *)p, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (old != assumed);
  return __int_as_float(old);
}

EXACT(float_atomics) {
  float whole = rintf(x[i]);  // So that the order of the sums does not matter.
  atomicAdd((float *)out, whole), atomicAdd((double *)(out + 2), whole), atomic_max((float *)out + 4, x[i]);
  atomicAdd((half *)(out + 6) + t % 2, half(whole)), atomicExch((float *)out + 16 + i, x[i]);
  atomicAdd((__nv_bfloat16 *)(out + 7) + t % 2, __float2bfloat16(t % 3));
}

EXACT(histogram) {
  __shared__ unsigned bins[16];
  if (t < 16) bins[t] = 0;
  __syncthreads();
  for (int k = i; k < 512; k += blockDim.x * gridDim.x) atomicAdd(&bins[in[k] >> 28], 1);
  __syncthreads();
  if (t < 16) atomicAdd(out + t, bins[t]);
}

template <class T> struct Dynamic {
  __device__ operator T *() {
    extern __shared__ __align__(16) unsigned char room[];
    return reinterpret_cast<T *>(room);
  }
};

EXACT(dynamic_shared) {
  float *sums = Dynamic<float>();
  short *marks = (short *)(sums + 64);
  sums[t] = x[i], marks[63 - t] = in[i];
  for (int step = 32; step; step /= 2) {
    __syncthreads();
    if (t < step) sums[t] += sums[t + step];
  }
  __syncthreads();
  put, sums[0], marks[t];
}

EXACT(transpose) {
  __shared__ float tile[8][8 + 1];
  tile[t / 8][t % 8] = __ldg(x + i);
  __syncthreads();
  put, tile[t % 8][t / 8];
}

__constant__ float weights[5] = {0.5f, -1, 2, 0.25f};
__constant__ struct { int scale; char shifts[4]; } settings = {3, {1, 2, 3, 4}};
__device__ const int primes[] = {2, 3, 5, 7, 11};
__device__ unsigned arrivals = 10;

EXACT(variables) {
  put, weights[t % 5], settings.scale << settings.shifts[t % 4], primes[in[i] % 5];
  __threadfence();
  if (atomicInc(&arrivals, 1000) == 137) out[1023] = 77;
}

struct alignas(16) Particle { float position[3]; int id; };

EXACT(vectors) {
  float4 v = reinterpret_cast<const float4 *>(x)[i];
  uchar4 pixel = ((const uchar4 *)in)[i];
  Particle p = ((const Particle *)x)[127 - i];
  float registers[4];
  *reinterpret_cast<float4 *>(registers) = v;
  reinterpret_cast<float4 *>(out)[2 * i] = make_float4(v.w, registers[1], p.position[t % 3], pixel.z);
  reinterpret_cast<int2 *>(out)[4 * i + 2] = make_int2(p.id, sizeof(double3) + alignof(short4));
}

EXACT(halves) {
  half a = __float2half(x[i]), b = x[i + 128];
  auto bits = [](half h) { return __half_as_ushort(h); };
  put, bits(a), bits(a + b), bits(__hmul(a, b)), bits(__hfma(a, b, a)), bits(__hmax(a, b)), __half2float(b);
  put, int(a) + 100 * __half2int_rn(b), __hlt(a, b);
}

EXACT(pairs_of_halves) {
  half2 a = __floats2half2_rn(x[i], x[i + 128]), b = __float2half2_rn(x[i + 256]);
  half2 *results = (half2 *)out + 8 * i;
  results[0] = __hadd2(a, b), results[1] = a * b, results[2] = __hfma2(a, b, a), results[3] = __lowhigh2highlow(a);
  results[4] = __hgt2(a, b), results[5] = __shfl_xor_sync(ALL, a, 1), results[6] = -a;
  out[8 * i + 7] = *(unsigned *)&a;
}

EXACT(bfloats) {
  __nv_bfloat16 a = __float2bfloat16(x[i]), b = x[i + 128];
  __nv_bfloat162 pair = __floats2bfloat162_rn(x[i], x[i + 1]);
  put, float(a), float(a + b), __bfloat162float(__hmul(a, b)), __bfloat16_as_ushort(-b), a < b;
  put, __bfloat1622float2(__hsub2(pair, __bfloat162bfloat162(b))).y;
}

struct Affine {
  int scale, offset = 1;
  __host__ __device__ explicit Affine(int scale) : scale(scale) {}
  __device__ int operator()(int a) const { return a * scale + offset; }
};
template <int N, class F> __device__ __forceinline__ int repeated(F f, int a) {
#pragma unroll
  for (int k = 0; k < N; k++) a = f(a);
  return a;
}
__host__ __device__ constexpr int factorial(int n) { return n ? n * factorial(n - 1) : 1; }

EXACT(functors) {
  constexpr int count = factorial(3);
  int table[count] = {t, 2, 3}, total = 0;
  for (int &each : table) total += each++;
  put, repeated<3>(Affine(t), in[i] % 100), repeated<count>([&](int a) { return a + table[a % count]; }, t), total;
}

EXACT(register_tiles) {
  float sums[4][4] = {}, a[4], b[4];
  for (int k = 0; k < 3; k++) {
    *(float4 *)a = ((const float4 *)x)[t + k], *(float4 *)b = ((const float4 *)x)[64 + k];
    for (int r = 0; r < 4; r++)
      for (int c = 0; c < 4; c++) sums[r][c] += a[r] * b[c];
  }
  for (int r = 0; r < 4; r++) put, sums[r][r], sums[r][3 - r];
}

EXACT(volatile_sum) {
  __shared__ unsigned shared[96];
  volatile unsigned *sums = shared;
  sums[t] = in[i];
  __syncthreads();
  if (t >= 32) return;
  for (int step = 32; step; step /= 2) {
    unsigned sum = sums[t] + sums[t + step];
    __syncwarp();
    sums[t] = sum;
    __syncwarp();
  }
  put, sums[0];
}

EXACT(tiles) {
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  auto eight = cg::tiled_partition<8>(warp);
  unsigned a = in[i];
  put, cg::reduce(warp, a, cg::plus<unsigned>()), cg::reduce(eight, x[i], cg::greater<float>()), eight.shfl_down(a, 2);
  put, eight.ballot(a & 1), 100 * eight.meta_group_rank() + 10 * warp.meta_group_size() + eight.thread_rank();
  put, cg::inclusive_scan(eight, a), cg::exclusive_scan(warp, a), eight.shfl(a, 3);
}

__device__ unsigned sum_of(cg::thread_group group, unsigned *room, unsigned value) {
  for (unsigned rank = group.thread_rank(), step = group.size() / 2; step; step /= 2) {
    room[rank] = value;
    group.sync();
    if (rank < step) value += room[rank + step];
    cg::sync(group);
  }
  return value;
}

EXACT(groups) {
  __shared__ unsigned room[64];
  cg::thread_block block = cg::this_thread_block();
  put, sum_of(block, room, in[i]), sum_of(cg::tiled_partition(block, 16), room + t / 16 * 16, in[i]);
  auto side = cg::binary_partition(cg::tiled_partition<32>(block), in[i] & 1);
  put, side.size(), side.thread_rank(), side.shfl(in[i], 1), cg::reduce(side, t, cg::plus<int>());
}

EXACT(whole_grid) {
  cg::grid_group grid = cg::this_grid();
  out[8 * i] = in[i] + grid.size();
  grid.sync();
  out[8 * i + 1] = out[8 * (127 - grid.thread_rank())];
}

EXACT(asynchronous_copies) {
  __shared__ uint4 stages[2][64];
  for (int stage = 0; stage < 2; stage++) {
    __pipeline_memcpy_async(&stages[stage][t], (const uint4 *)in + 64 * stage + t, sizeof(uint4));
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  put, stages[0][t].y;
  __pipeline_wait_prior(0);
  __syncthreads();
  put, stages[1][63 - t].w;
}

// The factors are small whole numbers, so that no sum is rounded.
template <class T, class Sum, class A, class B>
__device__ void product(const float *x, Sum *out, nvcuda::wmma::layout_t layout) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) T factors[512];
  for (int k = threadIdx.x; k < 512; k += 64) factors[k] = T(rintf(x[k]) + blockIdx.x);
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, T, A> a;
  fragment<matrix_b, 16, 16, 16, T, B> b;
  fragment<accumulator, 16, 16, 16, Sum> sums;
  fill_fragment(sums, Sum(threadIdx.x / 32));
  load_matrix_sync(a, factors, 32);
  load_matrix_sync(b, factors + 256, 16);
  mma_sync(sums, a, b, sums);
  for (int k = 0; k < sums.num_elements; k++) sums.x[k] += sums.x[k];
  store_matrix_sync(out + 256 * (2 * blockIdx.x + threadIdx.x / 32), sums, 16, layout);
}

using nvcuda::wmma::col_major;
using nvcuda::wmma::row_major;
EXACT(tensor_cores) { product<half, float, row_major, col_major>(x, (float *)out, nvcuda::wmma::mem_row_major); }
EXACT(tensor_cores_in_half) { product<half, half, col_major, row_major>(x, (half *)out, nvcuda::wmma::mem_col_major); }
EXACT(tensor_cores_in_bfloat16) {
  product<__nv_bfloat16, float, row_major, row_major>(x, (float *)out, nvcuda::wmma::mem_row_major);
}
