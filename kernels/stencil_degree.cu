// Each pixel's number of edges, without storing them.
//
// A thread has ROWS pixels of one column in registers, so each neighbour that it loads is compared
// ROWS times. Loads of neighbours are coalesced, and loads of limits are the same across a warp.
#include "common.cuh"

constexpr int ROWS = 4;

// The sum of squared differences over channels that are `stride` apart. Float32 is used only for
// small integers, for which a fused operation is exact.
template <class T>
__device__ __forceinline__ T compute_colour_difference(const T* a, const T* b, int channel_count,
                                                       i64 stride) {
  T sum = 0;
  for (int c = 0; c < channel_count; ++c) sum = add_square(sum, a[c * stride] - b[c * stride]);
  return sum;
}

template <class T, bool GREY>
__global__ void count_neighbours(const T* __restrict__ values, int channel_count, int depth,
                                 int height, int width, const T* __restrict__ limits, int size_z,
                                 int size_y, int size_x, int first_row, int rows,
                                 int* __restrict__ degree) {
  const int block_columns = (width + blockDim.x - 1) / blockDim.x;
  const int block_rows = (rows + ROWS - 1) / ROWS;
  const int x = blockIdx.x % block_columns * blockDim.x + threadIdx.x;
  const int y = first_row + blockIdx.x / block_columns % block_rows * ROWS;
  const int z = blockIdx.x / block_columns / block_rows;
  if (x >= width) return;
  const i64 stride = i64(depth) * height * width;

  const T* pixel[ROWS];
  T pixel_value[ROWS];
  int count[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    pixel[r] = values + (i64(z) * height + min(y + r, height - 1)) * width + x;
    pixel_value[r] = *pixel[r];
    // The loop visits the pixel itself, and counts it unless it is missing.
    count[r] = pixel_value[r] == pixel_value[r] ? -1 : 0;
  }
  const int radius_z = size_z - 2, radius_y = size_y - 2, radius_x = size_x - 2;
  for (int z2 = max(0, z - radius_z); z2 < min(depth, z + radius_z + 1); ++z2) {
    for (int y2 = max(0, y - radius_y); y2 < min(height, y + ROWS + radius_y); ++y2) {
      const T* line = values + (i64(z2) * height + y2) * width + x;
      const T* limit[ROWS];
#pragma unroll
      for (int r = 0; r < ROWS; ++r)
        limit[r] = limits + (abs(z2 - z) * size_y + min(abs(y2 - y - r), size_y - 1)) * size_x;
      for (int dx = -radius_x; dx <= radius_x; ++dx) {
        if (x + dx < 0 || x + dx >= width) continue;
        const T value = line[dx];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
          const T difference =
              GREY ? fabs(value - pixel_value[r])
                   : compute_colour_difference(line + dx, pixel[r], channel_count, stride);
          count[r] += difference <= limit[r][abs(dx)];
        }
      }
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS; ++r)
    if (y + r < first_row + rows)
      degree[(i64(z) * rows + y + r - first_row) * width + x] = count[r];
}
