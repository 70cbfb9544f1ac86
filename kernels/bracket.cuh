#pragma once
// Counts of values relative to a bracket [low, high]; see gpurec/backend/selection.py.
#include "warp.cuh"

constexpr int BELOW = 0, ON_LOW = 1, INSIDE = 2, ON_HIGH = 3;

// One thread's counts. Values strictly inside the bracket are also appended to `candidates`.
template <typename T> struct BracketCounter {
  double low, high;
  u64* global_counts;
  T* candidates;
  i64 capacity;
  u32 counts[4] = {};
  bool is_full = false;

  // Every lane of the warp must call this; a lane without a value passes NaN.
  __device__ void add_value(double value, T stored) {
    counts[BELOW] += value < low;
    counts[ON_LOW] += value == low;
    counts[ON_HIGH] += value > low && value == high;
    const bool is_inside = value > low && value < high;
    if (is_full) {
      counts[INSIDE] += is_inside;
      return;
    }
    const u32 lanes = __ballot_sync(ALL_LANES, is_inside), lane = threadIdx.x % WARP;
    if (!lanes) return;
    i64 slot = lane == 0 ? atomicAdd(global_counts + INSIDE, u64(__popc(lanes))) : 0;
    slot = __shfl_sync(ALL_LANES, slot, 0);
    is_full = slot >= capacity;
    slot += __popc(lanes & ((1u << lane) - 1));
    if (is_inside && slot < capacity) candidates[slot] = stored;
  }

  // Every lane of the warp must call this once, last.
  __device__ void flush_counts() {
#pragma unroll
    for (int region = 0; region < 4; ++region) {
      const u32 sum = sum_lanes(counts[region]);
      if (threadIdx.x % WARP == 0 && sum) atomicAdd(global_counts + region, u64(sum));
    }
  }
};
