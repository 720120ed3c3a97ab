// What device code can use with no #include. It comes before every file.
#pragma once

#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define CUDART_VERSION 12000
#define __CUDA_RUNTIME_H__
#define __global__ __attribute__((global, annotate("entry")))
#define __device__ __attribute__((device, annotate("device")))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared, annotate("shared")))
#define __constant__ __attribute__((constant, annotate("constant")))
#define __managed__ __device__

#include "labkit/standard.h"
#include "vector_types.h"

// One operation of the GPU, with a result of type R. target.py has the table of them.
template <class R, class... A> __host__ __device__ R __labkit(const char *operation, A... operands);

extern const __device__ uint3 threadIdx, blockIdx;
extern const __device__ dim3 blockDim, gridDim;
constexpr int warpSize = 32;

extern "C" __host__ __device__ int printf(const char *format, ...);
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) __labkit<void>("assert", #condition, (bool)(condition))
#endif
#define __trap() __labkit<void>("assert", "__trap() was reached.", false)
#define __builtin_assume(condition) ((void)0)
#define __builtin_assume_aligned(pointer, ...) ((void *)(pointer))

// Barriers, votes and shuffles. clang itself declares __syncthreads.

__device__ inline int __syncthreads_count(int test) { return __labkit<int>("barrier count", test); }
__device__ inline int __syncthreads_and(int test) { return __labkit<int>("barrier and", test); }
__device__ inline int __syncthreads_or(int test) { return __labkit<int>("barrier or", test); }
__device__ inline void __syncwarp(unsigned mask = ~0u) { __labkit<void>("syncwarp", mask); }
__device__ inline void __threadfence() { __labkit<void>("fence"); }
__device__ inline void __threadfence_block() { __threadfence(); }
__device__ inline void __threadfence_system() { __threadfence(); }
__device__ inline void __nanosleep(unsigned) {}
__device__ inline unsigned __activemask() { return __labkit<unsigned>("activemask"); }
__device__ inline unsigned __ballot_sync(unsigned mask, int test) { return __labkit<int>("vote ballot", mask, test); }
__device__ inline int __all_sync(unsigned mask, int test) { return __labkit<bool>("vote all", mask, test); }
__device__ inline int __any_sync(unsigned mask, int test) { return __labkit<bool>("vote any", mask, test); }
__device__ inline int __uni_sync(unsigned mask, int test) { return __labkit<bool>("vote eq", mask, test); }

namespace labkit {
__device__ inline unsigned lane() { return __labkit<int>("laneid"); }
template <class T> __host__ __device__ T select(bool test, T a, T b) { return __labkit<T>("select", test, a, b); }

template <class T> __device__ T shuffle(const char *how, unsigned mask, T x, int source) {
  if constexpr (__is_arithmetic(T)) {
    return __labkit<T>(how, mask, x, source);
  } else {  // A struct goes in pieces.
    typedef std::conditional_t<alignof(T) % 4 == 0, unsigned, std::conditional_t<alignof(T) == 2, ushort, char>> Piece;
    if constexpr (sizeof(T) == sizeof(Piece)) *(Piece *)&x = shuffle(how, mask, *(Piece *)&x, source);
    else for (Piece &piece : (Piece(&)[sizeof(T) / sizeof(Piece)])x) piece = shuffle(how, mask, piece, source);
    return x;
  }
}
template <class T> __device__ T from_lane(unsigned mask, T x, bool exists, int source) {
  return shuffle("shuffle index", mask, x, select<int>(exists, source, lane()));
}
}  // namespace labkit

template <class T> __device__ T __shfl_sync(unsigned mask, T x, int source, int width = 32) {
  if (width == 32) return labkit::shuffle("shuffle index", mask, x, source);
  return labkit::from_lane(mask, x, true, (labkit::lane() & -width) | (source & (width - 1)));
}
template <class T> __device__ T __shfl_up_sync(unsigned mask, T x, unsigned delta, int width = 32) {
  if (width == 32) return labkit::shuffle("shuffle up", mask, x, delta);
  return labkit::from_lane(mask, x, (labkit::lane() & (width - 1)) >= delta, labkit::lane() - delta);
}
template <class T> __device__ T __shfl_down_sync(unsigned mask, T x, unsigned delta, int width = 32) {
  if (width == 32) return labkit::shuffle("shuffle down", mask, x, delta);
  return labkit::from_lane(mask, x, (labkit::lane() & (width - 1)) + delta < width, labkit::lane() + delta);
}
template <class T> __device__ T __shfl_xor_sync(unsigned mask, T x, int bits, int width = 32) {
  if (width == 32 || (unsigned)bits < width) return labkit::shuffle("shuffle xor", mask, x, bits);
  return labkit::from_lane(mask, x, (labkit::lane() ^ bits) < (labkit::lane() & -width) + width, labkit::lane() ^ bits);
}

// Integers.

template <class A, class B> __host__ __device__ constexpr auto min(A a, B b) -> std::enable_if_t<__is_arithmetic(A) && __is_arithmetic(B), decltype(a + b)> {
  return __builtin_is_constant_evaluated() ? (b < a ? b : a) : __labkit<decltype(a + b)>("min", a, b);
}
template <class A, class B> __host__ __device__ constexpr auto max(A a, B b) -> std::enable_if_t<__is_arithmetic(A) && __is_arithmetic(B), decltype(a + b)> {
  return __builtin_is_constant_evaluated() ? (a < b ? b : a) : __labkit<decltype(a + b)>("max", a, b);
}
template <class T> __host__ __device__ auto abs(T x) -> std::enable_if_t<__is_arithmetic(T), decltype(+x)> {
  return __labkit<decltype(+x)>("abs", x);
}
__device__ inline long labs(long x) { return abs(x); }
__device__ inline long long llabs(long long x) { return abs(x); }
__device__ inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
__device__ inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }

#define __LABKIT_BITS(name) \
  __device__ inline int __##name(unsigned x) { return __labkit<unsigned>(#name, x); } \
  __device__ inline int __##name##ll(unsigned long long x) { return __labkit<uint64_t>(#name, x); }
__LABKIT_BITS(popc) __LABKIT_BITS(clz) __LABKIT_BITS(ffs)
__device__ inline unsigned __brev(unsigned x) { return __labkit<unsigned>("brev", x); }
__device__ inline unsigned long long __brevll(unsigned long long x) { return __labkit<uint64_t>("brev", x); }
__device__ inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
__device__ inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
__device__ inline int __mulhi(int a, int b) { return (int64_t)a * b >> 32; }
__device__ inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
__device__ inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  uint64_t a0 = (unsigned)a, b0 = (unsigned)b, middle = (a >> 32) * b0 + (a0 * b0 >> 32);
  return (a >> 32) * (b >> 32) + (middle >> 32) + ((a0 * (b >> 32) + (unsigned)middle) >> 32);
}
__device__ inline long long __mul64hi(long long a, long long b) { return __umul64hi(a, b) - (a >> 63 & b) - (b >> 63 & a); }
__device__ inline int __hadd(int a, int b) { return ((int64_t)a + b) >> 1; }
__device__ inline int __rhadd(int a, int b) { return ((int64_t)a + b + 1) >> 1; }
__device__ inline unsigned __sad(int a, int b, unsigned c) { return max(a, b) - min(a, b) + c; }
__device__ inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return max(a, b) - min(a, b) + c; }
__device__ inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return ((uint64_t)high << 32 | low) << (by & 31) >> 32;
}
__device__ inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((uint64_t)high << 32 | low) >> (by & 31);
}
__device__ inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
  auto byte = [=](int at) { return (unsigned)(((uint64_t)high << 32 | low) >> 8 * (choice >> 4 * at & 7) & 255) << 8 * at; };
  return byte(0) | byte(1) | byte(2) | byte(3);
}
#define __LABKIT_DP4A(Word, Byte, Four) \
  __device__ inline Word __dp4a(Word a, Word b, Word c) { \
    auto product = [=](int shift) { return (Word)(Byte)(a >> shift) * (Byte)(b >> shift); }; \
    return c + product(0) + product(8) + product(16) + product(24); \
  } \
  __device__ inline Word __dp4a(Four a, Four b, Word c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
__LABKIT_DP4A(int, int8_t, char4) __LABKIT_DP4A(unsigned, uint8_t, uchar4)

namespace labkit {
// Every lane of the mask gets the combination of all their values.
template <class T, class Combine> __device__ T across(unsigned mask, T x, Combine combine) {
  if (mask == ~0u) {
    for (int bits = 16; bits; bits /= 2) x = combine(x, __shfl_xor_sync(mask, x, bits));
    return x;
  }
  T total = __shfl_sync(mask, x, __ffs(mask) - 1);
  for (unsigned rest = mask & (mask - 1); rest; rest &= rest - 1) total = combine(total, __shfl_sync(mask, x, __ffs(rest) - 1));
  return total;
}
}  // namespace labkit
#define __LABKIT_REDUCE(name, combined) \
  template <class T> __device__ std::enable_if_t<__is_integral(T), T> __reduce_##name##_sync(unsigned mask, T x) { \
    return labkit::across(mask, x, [](T a, T b) -> T { return combined; }); \
  }
__LABKIT_REDUCE(add, a + b) __LABKIT_REDUCE(min, min(a, b)) __LABKIT_REDUCE(max, max(a, b))
__LABKIT_REDUCE(and, a & b) __LABKIT_REDUCE(or, a | b) __LABKIT_REDUCE(xor, a ^ b)
template <class T> __device__ unsigned __match_any_sync(unsigned mask, T x) {
  unsigned same = 0;
  for (unsigned rest = mask; rest; rest &= rest - 1) same |= (rest & -rest) * (__shfl_sync(mask, x, __ffs(rest) - 1) == x);
  return same;
}
template <class T> __device__ unsigned __match_all_sync(unsigned mask, T x, int *are_equal) {
  *are_equal = __all_sync(mask, __shfl_sync(mask, x, __ffs(mask) - 1) == x);
  return mask * *are_equal;
}

// Memory. The hints about caches change nothing.

#define __LABKIT_LOAD(name) template <class T> __device__ T name(const T *p) { return *p; }
__LABKIT_LOAD(__ldg) __LABKIT_LOAD(__ldca) __LABKIT_LOAD(__ldcg) __LABKIT_LOAD(__ldcs) __LABKIT_LOAD(__ldlu)
template <class T> __device__ T __ldcv(const T *p) { return *(const volatile T *)p; }
#define __LABKIT_STORE(name) template <class T> __device__ void name(T *p, std::remove_cv_t<T> x) { *p = x; }
__LABKIT_STORE(__stwb) __LABKIT_STORE(__stcg) __LABKIT_STORE(__stcs) __LABKIT_STORE(__stwt)

__host__ __device__ inline void *memset(void *to, int byte, size_t count) {
  for (size_t i = 0; i < count; i++) ((char *)to)[i] = byte;
  return to;
}
__host__ __device__ inline void *memcpy(void *to, const void *from, size_t count) {
  for (size_t i = 0; i < count; i++) ((char *)to)[i] = ((const char *)from)[i];
  return to;
}
// The usual way to see one object's bits as another's. It leaves both in registers.
template <class A, class B, class = std::enable_if_t<sizeof(A) == sizeof(B) && !__is_array(A) && !__is_array(B)>>
__host__ __device__ void *memcpy(A *to, const B *from, size_t count) {
  if (count != sizeof(A)) return memcpy((void *)to, (const void *)from, count);
  if constexpr (alignof(A) <= alignof(B)) *to = *(const A *)from;
  else *(B *)to = *from;
  return to;
}

#define __LABKIT_ATOMIC(Name, name, T) \
  __device__ inline T atomic##Name(T *p, T x) { return __labkit<T>("atomic " #name, p, x); }
#define __LABKIT_ATOMICS(T) \
  __LABKIT_ATOMIC(Min, min, T) __LABKIT_ATOMIC(Max, max, T) __LABKIT_ATOMIC(And, and, T) __LABKIT_ATOMIC(Or, or, T) \
  __LABKIT_ATOMIC(Xor, xor, T)
#define __LABKIT_MORE_ATOMICS(T) \
  __LABKIT_ATOMICS(T) __LABKIT_ATOMIC(Add, add, T) __LABKIT_ATOMIC(Exch, exch, T) \
  __device__ inline T atomicCAS(T *p, T expected, T x) { return __labkit<T>("atomic cas", p, expected, x); }
__LABKIT_MORE_ATOMICS(int) __LABKIT_MORE_ATOMICS(unsigned) __LABKIT_MORE_ATOMICS(unsigned long long)
__LABKIT_ATOMICS(long long) __LABKIT_ATOMIC(Add, add, float) __LABKIT_ATOMIC(Add, add, double)
__LABKIT_ATOMIC(Sub, sub, int) __LABKIT_ATOMIC(Sub, sub, unsigned)
__LABKIT_ATOMIC(Inc, inc, unsigned) __LABKIT_ATOMIC(Dec, dec, unsigned)
__device__ inline float atomicExch(float *p, float x) {
  return __labkit<float>("bits", atomicExch((int *)p, __labkit<int>("bits", x)));
}
#define __LABKIT_SCOPES(name) \
  template <class... A> __device__ auto name##_block(A... a) { return name(a...); } \
  template <class... A> __device__ auto name##_system(A... a) { return name(a...); }
__LABKIT_SCOPES(atomicAdd) __LABKIT_SCOPES(atomicSub) __LABKIT_SCOPES(atomicMin) __LABKIT_SCOPES(atomicMax)
__LABKIT_SCOPES(atomicAnd) __LABKIT_SCOPES(atomicOr) __LABKIT_SCOPES(atomicXor) __LABKIT_SCOPES(atomicExch)
__LABKIT_SCOPES(atomicInc) __LABKIT_SCOPES(atomicDec) __LABKIT_SCOPES(atomicCAS)

#include "math_functions.h"

// Host code is passed over, but it can name these with no #include.
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
typedef int cudaError_t, cudaError;
struct cudaDeviceProp {};
extern "C" int cudaConfigureCall(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = 0);
extern "C" int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = 0);
