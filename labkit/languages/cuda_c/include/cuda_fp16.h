// half and half2. On the device, half is the compiler's own type. On the host, it is a struct that holds the bits.
#pragma once

#ifdef __CUDA_ARCH__
typedef _Float16 __half;
__device__ inline __half __ushort_as_half(unsigned short bits) { return __labkit<__half>("bits", bits); }
__device__ inline unsigned short __half_as_ushort(__half x) { return __labkit<unsigned short>("bits", x); }
__device__ inline __half __hfma(__half a, __half b, __half c) { return __labkit<__half>("fma", a, b, c); }
__device__ inline __half atomicAdd(__half *p, __half x) { return __labkit<__half>("atomic add", p, x); }
#else
struct __half {
  unsigned short __x;
  __half() = default;
  __half(double x) : __x(labkit::to_half(x)) {}
  operator float() const { return labkit::from_half(__x); }
};
inline __half __ushort_as_half(unsigned short bits) { return labkit::from_half(bits); }
inline unsigned short __half_as_ushort(__half x) { return x.__x; }
#define __LABKIT_IS_STRUCT
#endif

#define __LABKIT_NAME half
#define __LABKIT_PAIR __half2
#include "narrow_float.h"
typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;
