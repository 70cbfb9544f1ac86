// Epanechnikov smoothing of a real matrix, and the reductions around it.
#include "floats.cuh"

constexpr int RANGE_THREADS = 256;

// Writes the minimum and the maximum of each block's values to `out`; NaN propagates.
template <typename T>
__global__ void __launch_bounds__(RANGE_THREADS)
    find_range(const T* __restrict__ values, i64 size, T* __restrict__ out) {
  __shared__ T lows[RANGE_THREADS], highs[RANGE_THREADS];
  const int thread = threadIdx.x;
  T low = values[0], high = low;
  auto include = [&](T value) {
    if (value < low || isnan(value)) low = value;
    if (value > high || isnan(value)) high = value;
  };
#pragma unroll 4
  for (i64 i = (i64)blockIdx.x * RANGE_THREADS + thread; i < size; i += gridDim.x * RANGE_THREADS)
    include(values[i]);
  for (int offset = RANGE_THREADS / 2; offset > 0; offset /= 2) {
    if (thread >= offset && thread < 2 * offset) lows[thread] = low, highs[thread] = high;
    __syncthreads();
    if (thread < offset) include(lows[thread + offset]), include(highs[thread + offset]);
  }
  if (thread == 0) out[2 * blockIdx.x] = low, out[2 * blockIdx.x + 1] = high;
}

// `Stencil` in primitives/fields.py describes the method, which takes O(w) operations per entry.
//
// A warp computes a tile of 32 columns and TILE_ROWS rows, and a lane one column of it, so there
// are no atomics and no block barriers. Each source row is staged in shared memory once, while
// the next one is loaded into registers.
constexpr int SMOOTH_WARPS = 4, TILE_ROWS = 32;
constexpr int HALO = 80;  // staged columns on each side; a wider kernel reads the others directly
constexpr int LANE_LOADS = (WARP + 2 * HALO) / WARP;

template <typename Input>
__global__ void __launch_bounds__(SMOOTH_WARPS* WARP, 5)
    smooth_rows(i64 first_block, const Input* __restrict__ matrix, int height, int width,
                int first_row, int row_count, const int* __restrict__ half_widths,
                const double* __restrict__ edge_weights, const double* __restrict__ increments,
                int row_radius, const double* __restrict__ factors, int class_count,
                const int* __restrict__ row_classes, const int* __restrict__ column_classes,
                const Input* __restrict__ value_range, int grid_bits, double* __restrict__ out) {
  __shared__ double lines[SMOOTH_WARPS][LANE_LOADS * WARP];
  __shared__ double tiles[SMOOTH_WARPS][TILE_ROWS][WARP];
  const int lane = threadIdx.x, tiles_per_row = (width + WARP - 1) / WARP;
  const i64 tile = (first_block + blockIdx.x) * SMOOTH_WARPS + threadIdx.y;
  const int tile_top = (int)(tile / tiles_per_row) * TILE_ROWS;
  if (tile_top >= row_count) return;
  const int x = (int)(tile % tiles_per_row) * WARP + lane, top = first_row + tile_top;
  const int tile_rows = min(TILE_ROWS, row_count - tile_top), column_radius = half_widths[0];
  double *line = &lines[threadIdx.y][HALO + lane], *sums = &tiles[threadIdx.y][0][lane];

  const double low = value_range[0], span = value_range[1] - low;
  int exponent;
  frexp(span, &exponent);
  const double step = ldexp(1.0, max(exponent - grid_bits, -1000)), inverse_step = 1 / step;
  const double base = span > 0 ? trunc(low * inverse_step) * step : low;
  auto read_entry = [&](int y, int column) {
    if (column < 0 || column >= width) return 0.0;
    return rint((matrix[(i64)y * width + column] - base) * inverse_step);
  };
  double prefetched[LANE_LOADS];
  auto prefetch_row = [&](int y) {
#pragma unroll
    for (int i = 0; i < LANE_LOADS; ++i) {
      const int offset = i * WARP - HALO + lane;
      const bool is_needed = offset >= -column_radius && offset < WARP + column_radius;
      prefetched[i] = is_needed ? read_entry(y, x - lane + offset) : 0.0;
    }
  };

  for (int row = 0; row < tile_rows; ++row) sums[row * WARP] = 0;
  const int begin = max(0, top - row_radius), end = min(height, top + tile_rows + row_radius);
  prefetch_row(begin);
  for (int y = begin; y < end; ++y) {
#pragma unroll
    for (int i = 0; i < LANE_LOADS; ++i) line[i * WARP - HALO] = prefetched[i];
    __syncwarp();
    if (y + 1 < end) prefetch_row(y + 1);

    const int row = y - top, min_dy = max(0, max(-row, row - tile_rows + 1));
    double box_sum = line[0], inner_sum = 0;
    int k = 0;
    for (int dy = min(row_radius, max(row, tile_rows - 1 - row)); dy >= min_dy; --dy) {
      const int half_width = half_widths[dy];
#pragma unroll 1
      for (; k < min(half_width, HALO); ++k) {
        inner_sum += increments[k] * box_sum;
        box_sum += line[-k - 1] + line[k + 1];
      }
#pragma unroll 1
      for (; k < half_width; ++k) {
        inner_sum += increments[k] * box_sum;
        box_sum += read_entry(y, x - k - 1) + read_entry(y, x + k + 1);
      }
      const double value = inner_sum + edge_weights[dy] * box_sum;
      if ((u32)(row - dy) < (u32)tile_rows) sums[(row - dy) * WARP] += value;
      if (dy > 0 && (u32)(row + dy) < (u32)tile_rows) sums[(row + dy) * WARP] += value;
    }
    __syncwarp();
  }
  if (x >= width) return;
  for (int row = 0; row < tile_rows; ++row) {
    const double factor = factors[(i64)row_classes[top + row] * class_count + column_classes[x]];
    out[(i64)(tile_top + row) * width + x] = base + step * rint(sums[row * WARP] * factor);
  }
}

// A float32 comparison would read subnormals as zero; see floats.cuh.
__device__ __forceinline__ double to_comparable(float value) { return to_double(value); }
template <typename T>
__device__ __forceinline__ T to_comparable(T value) {
  return value;
}

template <typename T>
__global__ void find_column_extrema(const T* __restrict__ matrix, i64 size, i64 width, bool maxima,
                                    bool* __restrict__ out) {
  const i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const auto value = to_comparable(matrix[i]);
  auto exceeds = [&](i64 other) {
    const auto neighbour = to_comparable(matrix[other]);
    return maxima ? value > neighbour : value < neighbour;
  };
  out[i] = i >= width && i + width < size && exceeds(i - width) && exceeds(i + width);
}

// A block of WARP x WARP threads sums WARP diagonals, in a fixed order.
template <typename T>
__global__ void __launch_bounds__(WARP* WARP)
    sum_diagonals(const T* __restrict__ matrix, int size, double* __restrict__ out) {
  __shared__ double partial_sums[WARP][WARP];
  const int lag = blockIdx.x * WARP + threadIdx.x;
  double sum = 0;
  for (int row = threadIdx.y; row + lag < size; row += WARP) sum += matrix[row * (size + 1ll) + lag];
  partial_sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || lag >= size) return;
  for (int part = 1; part < WARP; ++part) sum += partial_sums[part][threadIdx.x];
  out[lag] = sum;
}
