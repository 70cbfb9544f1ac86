// Compares a matrix with a limit, in float64, and packs the results. A warp writes 32 bits.
#include "floats.cuh"

template <typename T>
__global__ void threshold_matrix(const T* __restrict__ matrix, i64 row_count, int column_count,
                                 double limit, bool is_similarity, u64* __restrict__ bits) {
  const int padded_count = (column_count + 63) / 64 * 64;
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x, row = index / padded_count;
  if (row >= row_count) return;
  const int column = int(index - row * padded_count);
  const double value = to_double(matrix[row * column_count + min(column, column_count - 1)]);
  const bool recurs = column < column_count && (is_similarity ? value >= limit : value <= limit);
  const u32 cells = __ballot_sync(ALL_LANES, recurs);
  if (column % WARP == 0) reinterpret_cast<u32*>(bits)[index / WARP] = cells;
}
