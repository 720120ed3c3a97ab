// CNRT for host code. cnrt.py fills in the enumerations and the calls that go to the simulator.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <labkit/runtime.h>

// ENUMERATIONS
typedef enum {
  cnrtFuncTypeBlock = 1, CNRT_FUNC_TYPE_BLOCK = 1,
  cnrtFuncTypeUnion1 = 4, CNRT_FUNC_TYPE_UNION1 = 4,
  cnrtFuncTypeUnion2 = 8, CNRT_FUNC_TYPE_UNION2 = 8,
  cnrtFuncTypeUnion4 = 16, CNRT_FUNC_TYPE_UNION4 = 16,
  cnrtFuncTypeUnion8 = 32, CNRT_FUNC_TYPE_UNION8 = 32,
  cnrtFuncTypeUnion16 = 64, CNRT_FUNC_TYPE_UNION16 = 64,
} cnrtFunctionType_t;
typedef enum {
  cnrtMemcpyHostToDev = 0, CNRT_MEM_TRANS_DIR_HOST2DEV = 0,
  cnrtMemcpyDevToDev = 1, CNRT_MEM_TRANS_DIR_DEV2DEV = 1,
  cnrtMemcpyDevToHost = 2, CNRT_MEM_TRANS_DIR_DEV2HOST = 2,
  cnrtMemcpyHostToHost = 3, CNRT_MEM_TRANS_DIR_HOST2HOST = 3,
  cnrtMemcpyPeerToPeer = 4, CNRT_MEM_TRANS_DIR_PEER2PEER = 4,
  cnrtMemcpyNoDirection = 5, CNRT_MEM_TRANS_DIR_NODIR = 5,
} cnrtMemTransDir_t;
typedef enum {
  CNRT_INVALID = 0,
  CNRT_FLOAT16 = 0x12, CNRT_FLOAT32, CNRT_FLOAT64,
  CNRT_INT8 = 0x21, CNRT_INT16, CNRT_INT32, CNRT_INT64,
  CNRT_UINT8 = 0x31, CNRT_UINT16, CNRT_UINT32,
  CNRT_BOOL = 0x61,
} cnrtDataType_t;
typedef enum { CNRT_MEMTYPE_DEFAULT, CNRT_MEMTYPE_LOCKED } cnrtMemType_t;
typedef enum {
  CNRT_CHANNEL_TYPE_DUPLICATE = -2, CNRT_CHANNEL_TYPE_NONE,
  CNRT_CHANNEL_TYPE_0, CNRT_CHANNEL_TYPE_1, CNRT_CHANNEL_TYPE_2, CNRT_CHANNEL_TYPE_3,
} cnrtChannelType_t;
typedef struct cnrtDim3 { unsigned x, y, z; } cnrtDim3_t;
typedef uint64_t cnrtDev_t;
typedef struct cnrtQueue *cnrtQueue_t;
typedef struct cnrtNotifier *cnrtNotifier_t;

// CALLS
// NAMES
inline const char *cnrtGetErrorStr(int error) { return cnrtGetErrorName(error); }
inline cnrtRet_t cnrtGetLastError() { return (cnrtRet_t)labkit::call({}, "error", true); }
inline cnrtRet_t cnrtGetLastErr() { return cnrtGetLastError(); }
inline cnrtRet_t cnrtPeekAtLastError() { return (cnrtRet_t)labkit::call({}, "error", false); }
inline cnrtRet_t cnrtDestroyNotifier(cnrtNotifier_t *notifier, labkit::Site site = {}) {
  return cnrtNotifierDestroy(*notifier, site);
}

#define CNRT_CHECK(call)                                                                            \
  do {                                                                                              \
    if (int labkit_status = (call)) {                                                               \
      fprintf(stderr, "%s:%d: CNRT_CHECK: %s\n", __FILE__, __LINE__, cnrtGetErrorName(labkit_status)); \
      exit(EXIT_FAILURE);                                                                           \
    }                                                                                               \
  } while (0)

inline cnrtRet_t cnrtConvertFloatToHalf(uint16_t *half, float x) { return *half = labkit::to_half(x), cnrtSuccess; }
inline cnrtRet_t cnrtConvertDoubleToHalf(uint16_t *half, double x) { return *half = labkit::to_half(x), cnrtSuccess; }
inline cnrtRet_t cnrtConvertHalfToFloat(float *x, uint16_t half) { return *x = labkit::from_half(half), cnrtSuccess; }
inline cnrtRet_t cnrtConvertHalfToDouble(double *x, uint16_t half) { return *x = labkit::from_half(half), cnrtSuccess; }

// Between float and half only, and with no quantisation.
inline cnrtRet_t cnrtCastDataType(void *src, cnrtDataType_t from, void *dst, cnrtDataType_t to, int count, void *scale) {
  if (scale || from + to != CNRT_FLOAT16 + CNRT_FLOAT32) {
    fprintf(stderr, "labkit's cnrtCastDataType converts only between CNRT_FLOAT32 and CNRT_FLOAT16.\n");
    return cnrtErrorArgsInvalid;
  }
  for (int i = 0; i < count; i++) {
    if (to == CNRT_FLOAT16) ((uint16_t *)dst)[i] = labkit::to_half(((float *)src)[i]);
    else ((float *)dst)[i] = labkit::from_half(((uint16_t *)src)[i]);
  }
  return cnrtSuccess;
}

namespace labkit {
inline void brackets(cnrtDim3_t dim, cnrtFunctionType_t type, cnrtQueue_t queue, Site site = {}) {
  configure({site, {(Word)type, dim.x, dim.y, dim.z}, (Word)queue, nullptr, nullptr, -1});
}
}  // namespace labkit

inline cnrtRet_t cnrtInvokeKernel(const void *kernel, cnrtDim3_t dim, cnrtFunctionType_t type, void **arguments,
                                  size_t, cnrtQueue_t queue, labkit::Site site = {}) {
  labkit::Launch launch = {site, {(labkit::Word)type, dim.x, dim.y, dim.z}, (labkit::Word)queue, arguments, nullptr, -1};
  return (cnrtRet_t)labkit::invoke(kernel, launch);
}

// The older way to launch: the arguments are copied into a buffer one by one.
typedef struct cnrtKernelParamsBuffer {
  void *copies[256];
  labkit::Word sizes[256];
  int count;
} *cnrtKernelParamsBuffer_t;
typedef struct cnrtKernelInitParam *cnrtKernelInitParam_t;

inline cnrtRet_t cnrtGetKernelParamsBuffer(cnrtKernelParamsBuffer_t *buffer) {
  return *buffer = new cnrtKernelParamsBuffer(), cnrtSuccess;
}
inline cnrtRet_t cnrtKernelParamsBufferAddParam(cnrtKernelParamsBuffer_t buffer, const void *value, size_t nbytes) {
  if (buffer->count == 256) return cnrtErrorArgsInvalid;
  buffer->copies[buffer->count] = memcpy(malloc(nbytes), value, nbytes);
  return buffer->sizes[buffer->count++] = nbytes, cnrtSuccess;
}
inline cnrtRet_t cnrtDestroyKernelParamsBuffer(cnrtKernelParamsBuffer_t buffer) {
  while (buffer->count) free(buffer->copies[--buffer->count]);
  return delete buffer, cnrtSuccess;
}
inline cnrtRet_t cnrtCreateKernelInitParam(cnrtKernelInitParam_t *made) { return *made = nullptr, cnrtSuccess; }
inline cnrtRet_t cnrtInitKernelMemory(const void *, cnrtKernelInitParam_t) { return cnrtSuccess; }
inline cnrtRet_t cnrtDestroyKernelInitParamAndMemory(cnrtKernelInitParam_t) { return cnrtSuccess; }
inline cnrtRet_t cnrtInvokeKernel_V2(const void *kernel, cnrtDim3_t dim, cnrtKernelParamsBuffer_t buffer,
                                     cnrtFunctionType_t type, cnrtQueue_t queue, labkit::Site site = {}) {
  labkit::Launch launch = {site, {(labkit::Word)type, dim.x, dim.y, dim.z}, (labkit::Word)queue,
                           buffer->copies, buffer->sizes, buffer->count};
  return (cnrtRet_t)labkit::invoke(kernel, launch);
}
inline cnrtRet_t cnrtInvokeKernel_V3(const void *kernel, cnrtKernelInitParam_t, cnrtDim3_t dim,
                                     cnrtKernelParamsBuffer_t buffer, cnrtFunctionType_t type, cnrtQueue_t queue,
                                     void *, labkit::Site site = {}) {
  return cnrtInvokeKernel_V2(kernel, dim, buffer, type, queue, site);
}

#ifdef LABKIT_BANG_C  // Plain C++ files define half for themselves, usually as uint16_t.
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <sys/time.h>

typedef int8_t int8;
typedef int16_t int16;
struct half {
  uint16_t bits;
  half() = default;
  half(double value) : bits(labkit::to_half(value)) {}
  operator float() const { return labkit::from_half(bits); }
};
struct bfloat16_t { uint16_t bits; };
inline cnrtRet_t cnrtConvertFloatToHalf(half *result, float x) { return *result = x, cnrtSuccess; }
inline cnrtRet_t cnrtConvertHalfToFloat(float *result, half x) { return *result = x, cnrtSuccess; }
// DEVICE TYPES
#endif
