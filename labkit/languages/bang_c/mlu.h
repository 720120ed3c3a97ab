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

typedef _Float16 half;
typedef __bf16 bfloat16_t;  // The 500 series has it. Libraries name it in templates that these cards never run.
typedef signed char int8_t, int8;
typedef unsigned char uint8_t;
typedef short int16_t, int16;
typedef unsigned short uint16_t, ushort;
typedef int int32_t;
typedef unsigned uint32_t, uint;
typedef long int64_t, intptr_t, ptrdiff_t, ssize_t, time_t, suseconds_t;
typedef unsigned long uint64_t, uintptr_t, size_t, ulong;

#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

#define CHAR_BIT 8
#define INT8_MAX 127
#define INT8_MIN (-128)
#define UINT8_MAX 255
#define INT16_MAX 32767
#define INT16_MIN (-32768)
#define UINT16_MAX 65535
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 4294967295U
#define INT64_MAX 9223372036854775807L
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 18446744073709551615UL
#define SHRT_MAX INT16_MAX
#define SHRT_MIN INT16_MIN
#define USHRT_MAX UINT16_MAX
#define INT_MAX INT32_MAX
#define INT_MIN INT32_MIN
#define UINT_MAX UINT32_MAX
#define LONG_MAX INT64_MAX
#define LONG_MIN INT64_MIN
#define SIZE_MAX UINT64_MAX
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define INFINITY (1.0f / 0.0f)
#define NAN (0.0f / 0.0f)
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354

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

namespace std {
using ::abs, ::min, ::max, ::isnan, ::isinf, ::size_t;
template <class A, class B> struct is_same { static constexpr bool value = __is_same(A, B); };
template <class A, class B> constexpr bool is_same_v = __is_same(A, B);
}

// Host code in a .mlu file is passed over, but the types in its functions' heads must exist.
typedef struct { unsigned x, y, z; } cnrtDim3_t;
typedef struct cnrtQueue *cnrtQueue_t;
typedef struct cnrtNotifier *cnrtNotifier_t;
typedef int cnrtRet_t, cnrtFunctionType_t, cnrtDataType_t;
