// CUDA's runtime for host code. cudart.py fills in the enumerations, the properties and the calls to the simulator.
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <labkit/runtime.h>
#include "vector_types.h"

#define CUDART_VERSION 12000
#define CUDA_VERSION CUDART_VERSION
#define CUDART_CB
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__
#ifndef __CUDACC__
#define __global__
#define __device__
#define __host__
#define __constant__
#endif

// ENUMERATIONS
typedef cudaError cudaError_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)

enum cudaMemcpyKind {
  cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};
enum cudaComputeMode { cudaComputeModeDefault, cudaComputeModeExclusive, cudaComputeModeProhibited };

struct cudaDeviceProp {
// PROPERTIES
  int maxThreadsDim[3] = {1024, 1024, 64}, maxGridSize[3] = {2147483647, 65535, 65535};
  int maxTexture1D = 0, maxTexture2D[2] = {}, maxTexture3D[3] = {}, maxTexture1DLayered[2] = {}, maxTexture2DLayered[3] = {};
  int surfaceAlignment = 0, cooperativeMultiDeviceLaunch = 0;
};

namespace labkit {
// The address of a pointer of any type.
struct Result {
  void *at;
  template <class T> Result(T **at) : at((void *)at) {}
  Result(decltype(nullptr)) : at(nullptr) {}
  explicit operator Word() const { return (Word)at; }
};
// A variable or a kernel, or its address as a void pointer.
struct Symbol {
  Word at;
  template <class T> Symbol(const T &named) : at((Word)&named) {}
  Symbol(const void *&&address) : at((Word)address) {}
  Symbol(void *&&address) : at((Word)address) {}
  explicit operator Word() const { return at; }
};

inline Launch described(dim3 grid, dim3 block, size_t nbytes, cudaStream_t stream, void **arguments, Site site) {
  return {site, {grid.x, grid.y, grid.z, block.x, block.y, block.z, nbytes}, (Word)stream, arguments, nullptr, -1};
}
inline void brackets(dim3 grid, dim3 block, size_t nbytes = 0, cudaStream_t stream = 0, Site site = {}) {
  configure(described(grid, block, nbytes, stream, nullptr, site));
}
}  // namespace labkit

// CALLS
inline cudaError_t cudaGetLastError() { return (cudaError_t)labkit::call({}, "error", true); }
inline cudaError_t cudaPeekAtLastError() { return (cudaError_t)labkit::call({}, "error", false); }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device, labkit::Site site = {}) {
  return *properties = {}, cudaSetDevice(device, site);
}

template <class Kernel>
cudaError_t cudaLaunchKernel(Kernel *kernel, dim3 grid, dim3 block, void **arguments, size_t nbytes = 0,
                             cudaStream_t stream = 0, labkit::Site site = {}) {
  return (cudaError_t)labkit::invoke((const void *)kernel, labkit::described(grid, block, nbytes, stream, arguments, site));
}
#define cudaLaunchCooperativeKernel cudaLaunchKernel

template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int *blocks, int *threads, Kernel kernel, size_t nbytes = 0, int most = 0) {
  *threads = most > 0 && most < 256 ? most : 256;
  cudaError_t status = cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, *threads, nbytes);
  return *blocks *= cudaDeviceProp().multiProcessorCount, status;
}

// All earlier work has been done by the time of a call, so a callback can run at once.
typedef void (*cudaHostFn_t)(void *);
typedef void (*cudaStreamCallback_t)(cudaStream_t, cudaError_t, void *);
inline cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t callback, void *data) { return callback(data), cudaSuccess; }
inline cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data, unsigned) {
  return callback(stream, cudaSuccess, data), cudaSuccess;
}

// Hints and flags that change nothing in the simulator.
#define __LABKIT_HINT(name) template <class... A> cudaError_t name(A...) { return cudaSuccess; }
__LABKIT_HINT(cudaMemPrefetchAsync) __LABKIT_HINT(cudaMemAdvise) __LABKIT_HINT(cudaStreamAttachMemAsync)
__LABKIT_HINT(cudaSetDeviceFlags) __LABKIT_HINT(cudaDeviceSetLimit) __LABKIT_HINT(cudaDeviceSetCacheConfig)
__LABKIT_HINT(cudaDeviceSetSharedMemConfig) __LABKIT_HINT(cudaFuncSetCacheConfig) __LABKIT_HINT(cudaFuncSetAttribute)
__LABKIT_HINT(cudaProfilerStart) __LABKIT_HINT(cudaProfilerStop)
enum {
  cudaCpuDeviceId = -1, cudaStreamDefault = 0, cudaStreamNonBlocking = 1,
  cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2,
  cudaHostAllocDefault = 0, cudaHostAllocPortable = 1, cudaHostAllocMapped = 2, cudaHostAllocWriteCombined = 4,
  cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1, cudaHostRegisterMapped = 2,
  cudaMemAttachGlobal = 1, cudaMemAttachHost = 2, cudaMemAttachSingle = 4,
  cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1, cudaDeviceScheduleYield = 2,
  cudaDeviceScheduleBlockingSync = 4, cudaDeviceBlockingSync = 4, cudaDeviceMapHost = 8,
};
enum cudaMemoryAdvise { cudaMemAdviseSetReadMostly = 1, cudaMemAdviseSetPreferredLocation = 3, cudaMemAdviseSetAccessedBy = 5 };
enum cudaLimit { cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize };
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout };
enum cudaSharedMemConfig { cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte, cudaSharedMemBankSizeEightByte };
enum cudaMemLocationType { cudaMemLocationTypeInvalid, cudaMemLocationTypeDevice, cudaMemLocationTypeHost };
struct cudaMemLocation {
  cudaMemLocationType type;
  int id;
};

#ifdef __CUDACC__  // What nvcc gives a .cu file with no #include.
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <time.h>

#include <type_traits>

static const uint3 threadIdx = {}, blockIdx = {};  // A device constructor's list of members can name these.
static const dim3 blockDim, gridDim;
constexpr int warpSize = 32;

#define __LABKIT_EXTREME(name, test) \
  template <class A, class B, class = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>>> \
  constexpr auto name(A a, B b) -> decltype(a + b) { return test || a != a ? b : a; }
__LABKIT_EXTREME(min, b < a) __LABKIT_EXTREME(max, a < b)
template <class = void> float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class = void> double rsqrt(double x) { return 1 / sqrt(x); }
#endif
