// labkit's declarations for BANG C. They come before every file, and headers.py adds the intrinsics.
#pragma once

#define __BANG__ 1

#define __mlu_entry__ __attribute__((annotate("entry")))
#define __mlu_global__ __mlu_entry__
#define __mlu_func__ __attribute__((annotate("func")))
#define __mlu_device__ __attribute__((annotate("device")))
#define __mlu_host__
#define __mlu_const__ const
#define __nram__ __attribute__((annotate("nram")))
#define __wram__ __attribute__((annotate("wram")))
#define __mlu_shared__ __attribute__((annotate("sram")))
#define __ldram__ __attribute__((annotate("ldram")))
#define __forceinline__ inline
#define restrict __restrict

#include <labkit/standard.h>

typedef _Float16 half;
typedef __bf16 bfloat16_t;  // The 500 series has it. Libraries name it in templates that these cards never run.
typedef int8_t int8;
typedef int16_t int16;
typedef long time_t, suseconds_t;

extern const int taskId, taskDim, coreId, coreDim, clusterId, clusterDim;
extern const int taskIdX, taskIdY, taskIdZ, taskDimX, taskDimY, taskDimZ;
#define __is_mpu() (coreId == 0x80)
#define __is_ipu() (coreId != 0x80)

int printf(const char *format, ...);
int __bang_printf(const char *format, ...);
void __labkit_assert(bool condition, const char *text);
#define assert(condition) __labkit_assert((bool)(condition), #condition)
#define __assert(condition, ...) assert(condition)
#define __abort() __labkit_assert(false, "__abort() was reached.")

struct timeval {
  long tv_sec, tv_usec;
};
int gettimeofday(struct timeval *now, ...);

template <class T> T abs(T x);
template <class A, class B> auto min(A a, B b) -> decltype(a + b);
template <class A, class B> auto max(A a, B b) -> decltype(a + b);
template <class T> bool isnan(T x);
template <class T> bool isinf(T x);
#define __half2float(x) ((float)(half)(x))
#define __float2half(x) ((half)(float)(x))
#define __float2half_rd(x) __float2half(x)
#define __float2half_rn(x) __float2half(x)

// As in a strided copy, the stride counts bytes, and there is one more piece than `further`. That it waits is assumed.
#define __nramset_async(dst, count, value, stride, further)                         \
  for (int __piece = 0; __piece <= (further); ++__piece)                            \
  __nramset((decltype((dst) + 0))((char *)(dst) + __piece * (stride)), count, value)

namespace std {
using ::abs, ::min, ::max, ::isnan, ::isinf;
}

// Host code in a .mlu file is passed over, but the types in its functions' heads must exist.
typedef struct { unsigned x, y, z; } cnrtDim3_t;
typedef struct cnrtQueue *cnrtQueue_t;
typedef struct cnrtNotifier *cnrtNotifier_t;
typedef int cnrtRet_t, cnrtFunctionType_t, cnrtDataType_t;
