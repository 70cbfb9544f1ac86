// Sums and quantiles of a node measure for each network of a stack. Values that are not finite,
// and rows past a network's node count, are skipped.
#include "warp.cuh"

// Maps doubles to integers of the same order.
__device__ __forceinline__ u64 to_sort_key(double value) {
  const u64 bits = __double_as_longlong(value);
  return bits >> 63 ? ~bits : bits | 1ull << 63;
}

// One block a network. Warp 0 writes the sum and the count, and warp 1 + q the quantile q / 4,
// interpolated linearly. `summaries` is (warps + 1, networks).
__global__ void summarise_nodes(const double* __restrict__ values, int row_count,
                                const int* __restrict__ node_counts,
                                double* __restrict__ summaries) {
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int node_count = node_counts[blockIdx.x];
  values += i64(blockIdx.x) * row_count;
  summaries += blockIdx.x;
  double sum = 0;
  int count = 0;
  for (int node = lane; node < node_count; node += WARP)
    if (isfinite(values[node])) sum += values[node], ++count;
  sum = sum_lanes(sum), count = sum_lanes(count);
  if (warp == 0) {
    if (lane == 0) summaries[0] = sum, summaries[gridDim.x] = count;
    return;
  }

  // Bisection on the key's bits finds the largest key that has at most `rank` keys below it.
  const auto select_rank = [&](int rank) {
    u64 key = 0;
    for (u64 bit = 1ull << 63; bit; bit >>= 1) {
      int below = 0;
      for (int node = lane; node < node_count; node += WARP)
        below += isfinite(values[node]) && to_sort_key(values[node]) < (key | bit);
      if (sum_lanes(below) <= rank) key |= bit;
    }
    return __longlong_as_double(key >> 63 ? key ^ 1ull << 63 : ~key);
  };
  const i64 quarters = i64(max(count - 1, 0)) * (warp - 1);
  double quantile = select_rank(quarters / 4);
  if (quarters % 4) quantile += (select_rank(quarters / 4 + 1) - quantile) * (quarters % 4 / 4.0);
  if (lane == 0) summaries[i64(warp + 1) * gridDim.x] = quantile;
}
