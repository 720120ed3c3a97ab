// Asynchronous copies from global to shared memory.
#pragma once

__device__ inline void __pipeline_memcpy_async(void *to, const void *from, size_t nbytes, size_t zeros = 0) {
  if (zeros == 0) return __labkit<void>("copy_async", to, from, nbytes);
  for (size_t i = 0; i < nbytes; i++) ((char *)to)[i] = i < nbytes - zeros ? ((const char *)from)[i] : 0;
}
__device__ inline void __pipeline_commit() { __labkit<void>("commit"); }
__device__ inline void __pipeline_wait_prior(size_t groups) { __labkit<void>("wait_copies", groups); }
