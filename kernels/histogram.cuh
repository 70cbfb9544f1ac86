#pragma once
// A histogram of line lengths. A block counts short lines, which are frequent, in shared memory.
#include "common.cuh"

constexpr int SHARED_BINS = 2048;

struct Histogram {
  u32* shared_counts;
  u64* global_counts;
  int shared_size;
  u32 single_count = 0;  // in noise most lines have length 1, and would contend for one counter

  // Every thread of the block must construct the histogram, and later call `flush_counts`.
  __device__ Histogram(u32* shared_counts, u64* global_counts, int size)
      : shared_counts(shared_counts), global_counts(global_counts),
        shared_size(min(size, SHARED_BINS)) {
    for (int length = threadIdx.x; length < shared_size; length += blockDim.x)
      shared_counts[length] = 0;
    __syncthreads();
  }

  __device__ void add_line(int length) {
    if (length == 1) ++single_count;
    else if (length < SHARED_BINS) atomicAdd(shared_counts + length, 1u);
    else atomicAdd(global_counts + length, 1ull);
  }

  __device__ void flush_counts() {
    if (single_count) atomicAdd(shared_counts + 1, single_count);
    __syncthreads();
    for (int length = threadIdx.x; length < shared_size; length += blockDim.x)
      if (shared_counts[length]) atomicAdd(global_counts + length, u64(shared_counts[length]));
  }
};
