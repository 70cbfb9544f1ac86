// Order statistics of arrays; see gpurec/backend/selection.py.
// Unordered: count_brackets appends candidates in the order in which the warps find them.
#include "bracket.cuh"
#include "floats.cuh"

constexpr int BLOCK_THREADS = 256, BLOCK_VALUES = 1 << 14;
constexpr int DIGIT_BITS = 8, DIGIT_COUNT = 64 / DIGIT_BITS, DIGIT_VALUES = 1 << DIGIT_BITS;
constexpr u64 SIGN_BIT = 1ull << 63;

// Adjacent blocks read the same values for different brackets, so all but one read from L2.
template <typename T>
__global__ void count_brackets(const T* __restrict__ values, i64 length,
                               const double* __restrict__ brackets, int bracket_count, i64 capacity,
                               u64* counts, T* candidates) {
  constexpr int LOADS = 8;
  const i64 index = blockIdx.x % bracket_count;
  const i64 begin = i64(blockIdx.x / bracket_count) * BLOCK_VALUES;
  const i64 end = min(begin + BLOCK_VALUES, length);
  BracketCounter<T> counter{brackets[2 * index], brackets[2 * index + 1], counts + 4 * index,
                            candidates + index * capacity, capacity};
  for (i64 start = begin; start < end; start += LOADS * BLOCK_THREADS) {
    T loaded[LOADS];
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
      const i64 offset = start + k * BLOCK_THREADS + threadIdx.x;
      loaded[k] = offset < end ? values[offset] : T(__int_as_float(0x7fc00000));
    }
#pragma unroll
    for (int k = 0; k < LOADS; ++k) counter.add_value(to_double(loaded[k]), loaded[k]);
  }
  counter.flush_counts();
}

// An unsigned key with the same order as `value`. NaN has the largest key.
__device__ inline u64 encode_key(double value) {
  const u64 bits = __double_as_longlong(value);
  return value != value ? ~0ull : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

// Radix selection, most significant digit first. Query blockIdx.x is a (row, rank) pair.
//
// With one block per query, `histograms` is null and one launch finds all digits. Otherwise the
// blocks split the row: each launch replays the `counted_digits` histograms of the earlier launches
// and adds to the next one, and the launch after the last digit writes the result.
template <typename T>
__global__ void select_rank(const T* __restrict__ values, i64 length,
                            const i64* __restrict__ queries, int counted_digits, u32* histograms,
                            double* __restrict__ selected) {
  __shared__ u32 counts[DIGIT_VALUES];
  __shared__ u32 selected_digit, skipped_count;
  const i64 query = blockIdx.x;
  const T* row = values + queries[2 * query] * length;
  u32 rank = u32(queries[2 * query + 1]);
  u64 prefix = 0;
  for (int digit = 0; digit < DIGIT_COUNT; ++digit) {
    const i64 bin = (query * DIGIT_COUNT + digit) * DIGIT_VALUES + threadIdx.x;
    counts[threadIdx.x] = digit < counted_digits ? histograms[bin] : 0;
    __syncthreads();
    if (digit >= counted_digits) {
      const int shift = 64 - DIGIT_BITS * (digit + 1);
#pragma unroll 4
      for (i64 i = blockIdx.y * BLOCK_THREADS + threadIdx.x; i < length;
           i += gridDim.y * BLOCK_THREADS) {
        const u64 key = encode_key(to_double(row[i])) >> shift;
        if (key >> DIGIT_BITS == prefix) atomicAdd(counts + key % DIGIT_VALUES, 1u);
      }
      __syncthreads();
      if (histograms) {
        if (counts[threadIdx.x]) atomicAdd(histograms + bin, counts[threadIdx.x]);
        return;
      }
    }
    if (threadIdx.x < WARP) {
      constexpr int LANE_BINS = DIGIT_VALUES / WARP;
      u32 lane_total = 0, candidate = threadIdx.x * LANE_BINS;
      for (int k = 0; k < LANE_BINS; ++k) lane_total += counts[candidate + k];
      u32 cumulative = lane_total;
      for (int step = 1; step < WARP; step *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, cumulative, step);
        if (threadIdx.x >= step) cumulative += earlier;
      }
      u32 skipped = cumulative - lane_total;
      if (skipped <= rank && rank < cumulative) {
        while (skipped + counts[candidate] <= rank) skipped += counts[candidate++];
        selected_digit = candidate;
        skipped_count = skipped;
      }
    }
    __syncthreads();
    prefix = prefix << DIGIT_BITS | selected_digit;
    rank -= skipped_count;
  }
  if (blockIdx.y == 0 && threadIdx.x == 0)
    selected[query] = __longlong_as_double(prefix & SIGN_BIT ? prefix ^ SIGN_BIT : ~prefix);
}
