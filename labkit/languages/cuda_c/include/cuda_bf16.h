// bfloat16 and its pair. The GPU has no such type, so each operation is done in float and then rounded.
#pragma once

struct __nv_bfloat16 {
  unsigned short __x;
  __nv_bfloat16() = default;
  __host__ __device__ __nv_bfloat16(float x) {
    unsigned bits;
    memcpy(&bits, &x, sizeof bits);
    __x = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    if (x != x) __x = 0x7fff;
  }
  __host__ __device__ operator float() const {
    unsigned bits = unsigned(__x) << 16;
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
  }
};
typedef __nv_bfloat16 __bfloat16, nv_bfloat16;
__host__ __device__ inline unsigned short __bfloat16_as_ushort(__bfloat16 x) { return x.__x; }
__host__ __device__ inline __bfloat16 __ushort_as_bfloat16(unsigned short bits) {
  __bfloat16 x;
  x.__x = bits;
  return x;
}
#ifdef __CUDA_ARCH__
__device__ inline __bfloat16 __hfma(__bfloat16 a, __bfloat16 b, __bfloat16 c) { return fmaf(a, b, c); }
// It swaps the whole 32-bit word that holds the number.
template <class = void> __device__ __bfloat16 atomicAdd(__bfloat16 *p, __bfloat16 x) {
  unsigned within = (size_t)p & 2, shift = 8 * within, *word = (unsigned *)((char *)p - within);
  for (unsigned old = atomicOr(word, 0);;) {
    __bfloat16 before = __ushort_as_bfloat16(old >> shift), sum = float(before) + float(x);
    unsigned found = atomicCAS(word, old, (old & ~(0xffffu << shift)) | unsigned(sum.__x) << shift);
    if (found == old) return before;
    old = found;
  }
}
#endif

#define __LABKIT_IS_STRUCT
#define __LABKIT_NAME bfloat16
#define __LABKIT_PAIR __nv_bfloat162
#include "narrow_float.h"
typedef __nv_bfloat162 nv_bfloat162;
