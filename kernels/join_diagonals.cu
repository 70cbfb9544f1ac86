// Joins the diagonal lines of two consecutive strips; see gpurec/backend/diagonals.py.
#include "common.cuh"

// Thread k of a plot adds bin k of the histograms and joins diagonal k.
// `histograms` must be zero on entry.
__global__ void join_diagonals(const i64* __restrict__ upper_histograms,
                               const int* __restrict__ upper_ends, int upper_rows,
                               const i64* __restrict__ lower_histograms,
                               const int* __restrict__ lower_ends, int lower_rows, int batch,
                               int first_lag, int lag_count, u64* histograms,
                               int* __restrict__ ends) {
  const int size = upper_rows + lower_rows + 1, plot_threads = max(size, lag_count);
  const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x, item = thread / plot_threads;
  const int index = int(thread % plot_threads);
  if (item >= batch) return;
  for (i64 row = item; row < 2 * batch; row += batch) {
    i64 count = index <= upper_rows ? upper_histograms[row * (upper_rows + 1) + index] : 0;
    if (index <= lower_rows) count += lower_histograms[row * (lower_rows + 1) + index];
    if (count) atomicAdd(histograms + row * size + index, u64(count));
  }
  if (index >= lag_count) return;
  const i64 points = item * lag_count + index, heads = points + i64(batch) * lag_count;
  const i64 tails = heads + i64(batch) * lag_count;
  const int upper = upper_ends[tails], lower = lower_ends[heads];
  ends[points] = upper_ends[points] + lower_ends[points];
  ends[heads] = upper_ends[heads] + (upper == upper_rows ? lower : 0);
  ends[tails] = lower_ends[tails] + (lower == lower_rows ? upper : 0);
  if (upper && lower) {
    u64* histogram = histograms + (first_lag + index == 0 ? batch + item : item) * size;
    atomicAdd(histogram + upper, ~0ull);  // adds -1
    atomicAdd(histogram + lower, ~0ull);
    atomicAdd(histogram + upper + lower, 1ull);
  }
}
