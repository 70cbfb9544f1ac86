#pragma once
// Reductions over each aligned group of LANES lanes, in a fixed order. Every lane gets the result.
#include "common.cuh"

template <int LANES = WARP, class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, Combine combine) {
  for (int step = LANES / 2; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

template <int LANES = WARP, class T>
__device__ __forceinline__ T sum_lanes(T value) {
  return reduce_lanes<LANES>(value, [](T a, T b) { return a + b; });
}
