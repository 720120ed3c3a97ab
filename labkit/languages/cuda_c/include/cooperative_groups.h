// Cooperative groups: the block, its tiles of up to 32 threads, the lanes that run together, and the grid.
#pragma once
#include "cuda_pipeline.h"

namespace cooperative_groups {
// The compiler follows a group's kind through every copy, so choosing its barrier costs nothing.
struct thread_group {
  enum Kind { of_lanes, of_block, of_grid } kind_;
  unsigned mask_, size_, rank_;
  __device__ thread_group(Kind kind, unsigned mask, unsigned size, unsigned rank)
      : kind_(kind), mask_(mask), size_(size), rank_(rank) {}
  __device__ unsigned size() const { return size_; }
  __device__ unsigned num_threads() const { return size_; }
  __device__ unsigned thread_rank() const { return rank_; }
  __device__ void sync() const {
    if (kind_ == of_lanes) __syncwarp(mask_);
    else if (kind_ == of_block) __syncthreads();
    else __labkit<void>("barrier grid");
  }
};

namespace details {
__device__ inline unsigned count(dim3 sizes) { return sizes.x * sizes.y * sizes.z; }
__device__ inline unsigned rank(uint3 at, dim3 sizes) { return at.x + sizes.x * (at.y + sizes.y * at.z); }
__device__ inline unsigned tile_mask(unsigned size) { return size == 32 ? ~0u : ((1u << size) - 1) << (labkit::lane() & -size); }
}  // namespace details

struct thread_block : thread_group {
  __device__ thread_block(thread_group made) : thread_group(made) {}
  static __device__ dim3 group_index() { return blockIdx; }
  static __device__ dim3 thread_index() { return threadIdx; }
  static __device__ dim3 group_dim() { return blockDim; }
  static __device__ dim3 dim_threads() { return blockDim; }
};
__device__ inline thread_block this_thread_block() {
  return thread_group(thread_group::of_block, 0, details::count(blockDim), details::rank(threadIdx, blockDim));
}

struct grid_group : thread_group {
  __device__ grid_group(thread_group made) : thread_group(made) {}
  __device__ bool is_valid() const { return true; }
  __device__ unsigned long long size() const { return size_; }
  __device__ unsigned long long num_threads() const { return size_; }
  __device__ unsigned long long thread_rank() const { return rank_; }
  static __device__ unsigned long long num_blocks() { return details::count(gridDim); }
  static __device__ unsigned long long block_rank() { return details::rank(blockIdx, gridDim); }
  static __device__ dim3 block_index() { return blockIdx; }
  static __device__ dim3 dim_blocks() { return gridDim; }
  static __device__ dim3 group_dim() { return gridDim; }
};
__device__ inline grid_group this_grid() {
  thread_block block = this_thread_block();
  unsigned first = grid_group::block_rank() * block.size();
  return thread_group(thread_group::of_grid, 0, grid_group::num_blocks() * block.size(), first + block.thread_rank());
}

namespace details {
// Some lanes of one warp.
struct lanes : thread_group {
  unsigned meta_size_, meta_rank_;
  __device__ lanes(thread_group made, unsigned size, unsigned rank) : thread_group(made), meta_size_(size), meta_rank_(rank) {}
  __device__ unsigned meta_group_size() const { return meta_size_; }
  __device__ unsigned meta_group_rank() const { return meta_rank_; }
  __device__ int any(int test) const { return __any_sync(mask_, test); }
  __device__ int all(int test) const { return __all_sync(mask_, test); }
};

template <unsigned N> struct tile : lanes {
  static_assert(N <= 32 && (N & (N - 1)) == 0, "labkit has tiles of 1, 2, 4, 8, 16 and 32 threads");
  __device__ tile(lanes made) : lanes(made) {}
  static __device__ constexpr unsigned size() { return N; }
  static __device__ constexpr unsigned num_threads() { return N; }
  template <class T> __device__ T shfl(T x, int rank) const { return __shfl_sync(mask_, x, rank, N); }
  template <class T> __device__ T shfl_up(T x, unsigned delta) const { return __shfl_up_sync(mask_, x, delta, N); }
  template <class T> __device__ T shfl_down(T x, unsigned delta) const { return __shfl_down_sync(mask_, x, delta, N); }
  template <class T> __device__ T shfl_xor(T x, unsigned bits) const { return __shfl_xor_sync(mask_, x, bits, N); }
  __device__ unsigned ballot(int test) const { return own(__ballot_sync(mask_, test)); }
  template <class T> __device__ unsigned match_any(T x) const { return own(__match_any_sync(mask_, x)); }
  __device__ unsigned own(unsigned bits) const { return N == 32 ? bits : (bits & mask_) >> (labkit::lane() & -N); }
};
}  // namespace details

template <unsigned N, class Parent = void> using thread_block_tile = details::tile<N>;
template <unsigned = 1024, unsigned = 0> struct block_tile_memory {};
template <unsigned A, unsigned B> __device__ thread_block this_thread_block(block_tile_memory<A, B> &) {
  return this_thread_block();
}

__device__ inline thread_group tiled_partition(const thread_group &parent, unsigned size) {
  return {thread_group::of_lanes, details::tile_mask(size), size, parent.rank_ & (size - 1)};
}
template <unsigned N, class Parent> __device__ details::tile<N> tiled_partition(const Parent &parent) {
  return details::lanes(tiled_partition(parent, N), (parent.size_ + N - 1) / N, parent.rank_ / N);
}
__device__ inline details::tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }

struct coalesced_group : details::lanes {
  __device__ coalesced_group(unsigned mask, unsigned count = 1, unsigned number = 0)
      : lanes(of(mask), count, number) {}
  static __device__ thread_group of(unsigned mask) {
    return thread_group(of_lanes, mask, __popc(mask), __popc(mask & ((1u << labkit::lane()) - 1)));
  }
  template <class T> __device__ T shfl(T x, unsigned rank) const {
    unsigned rest = mask_;
    for (unsigned i = 0; i < rank; i++) rest &= rest - 1;
    __syncwarp(mask_);
    return __shfl_sync(mask_, x, __ffs(rest) - 1);
  }
  template <class T> __device__ T shfl_up(T x, unsigned delta) const { return shfl(x, rank_ - delta * (rank_ >= delta)); }
  template <class T> __device__ T shfl_down(T x, unsigned delta) const {
    return shfl(x, rank_ + delta * (rank_ + delta < size_));
  }
  __device__ unsigned ballot(int test) const { return __reduce_or_sync(mask_, unsigned(test != 0) << rank_); }
};
__device__ inline coalesced_group coalesced_threads() { return __activemask(); }
template <class Group> __device__ coalesced_group binary_partition(const Group &group, bool side) {
  unsigned chosen = __ballot_sync(group.mask_, side) & group.mask_;
  return {labkit::select(side, chosen, group.mask_ & ~chosen), 2, side};
}
template <class Group, class T> __device__ coalesced_group labeled_partition(const Group &group, T label) {
  return __match_any_sync(group.mask_, label);
}

template <class Group> __device__ void sync(const Group &group) { group.sync(); }
template <class Group> __device__ auto thread_rank(const Group &group) { return group.thread_rank(); }
template <class Group> __device__ auto group_size(const Group &group) { return group.size(); }

#define __LABKIT_COMBINER(name, combined) \
  template <class T> struct name { __device__ T operator()(T a, T b) const { return combined; } };
__LABKIT_COMBINER(plus, a + b) __LABKIT_COMBINER(less, (::min)(a, b)) __LABKIT_COMBINER(greater, (::max)(a, b))
__LABKIT_COMBINER(bit_and, a & b) __LABKIT_COMBINER(bit_or, a | b) __LABKIT_COMBINER(bit_xor, a ^ b)

template <unsigned N, class T, class Combine> __device__ T reduce(const details::tile<N> &tile, T x, Combine combine) {
  for (unsigned bits = N / 2; bits; bits /= 2) x = combine(x, tile.shfl_xor(x, bits));
  return x;
}
template <class T, class Combine> __device__ T reduce(const coalesced_group &group, T x, Combine combine) {
  return labkit::across(group.mask_, x, combine);
}
template <class Group, class T, class Combine = plus<T>>
__device__ T inclusive_scan(const Group &group, T x, Combine combine = {}) {
  for (unsigned delta = 1; delta < group.size(); delta *= 2) {
    T below = group.shfl_up(x, delta);
    if (group.thread_rank() >= delta) x = combine(below, x);
  }
  return x;
}
template <class Group, class T, class Combine = plus<T>>
__device__ T exclusive_scan(const Group &group, T x, Combine combine = {}) {
  T below = group.shfl_up(inclusive_scan(group, x, combine), 1);
  return group.thread_rank() ? below : T{};
}

template <class Group, class T> __device__ void memcpy_async(const Group &group, T *to, const T *from, size_t nbytes) {
  for (unsigned i = group.thread_rank(); i < nbytes / sizeof(T); i += group.size()) {
    if constexpr (alignof(T) == sizeof(T) && sizeof(T) >= 4) __pipeline_memcpy_async(to + i, from + i, sizeof(T));
    else to[i] = from[i];
  }
  __pipeline_commit();
}
template <unsigned N, class Group> __device__ void wait_prior(const Group &group) { __pipeline_wait_prior(N), group.sync(); }
template <class Group> __device__ void wait(const Group &group) { wait_prior<0>(group); }
}  // namespace cooperative_groups
