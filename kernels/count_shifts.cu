// Counts the pixels of an image that recur with the pixel a given shift away.
//
// blockIdx.x selects the shift, and a warp reads entire rows, so loads are coalesced. Concurrent
// blocks read the same rows at neighbouring shifts, which therefore come from the cache.
#include "warp.cuh"

// `limit` bounds the absolute difference of one channel, or the sum of squares of several.
template <typename T>
__global__ void count_shifts(const T* __restrict__ image, i64 channels, i64 depth, i64 height,
                             i64 width, const int* __restrict__ shifts, T limit, u64* counts) {
  const int* shift = shifts + 3 * (i64)blockIdx.x;
  const i64 dz = shift[0], dy = shift[1], dx = shift[2];
  const i64 rows = depth * height, plane = rows * width;
  const i64 offset = (dz * height + dy) * width + dx;
  const i64 first = max(-dx, 0LL), last = width - max(dx, 0LL);
  u64 count = 0;
  for (i64 row = blockIdx.y * blockDim.y + threadIdx.y; row < rows; row += gridDim.y * blockDim.y) {
    const i64 z = row / height + dz, y = row % height + dy;
    if (z < 0 || z >= depth || y < 0 || y >= height) continue;
    for (i64 x = first + threadIdx.x; x < last; x += WARP) {
      const T* pixel = image + row * width + x;
      T distance = fabs(pixel[0] - pixel[offset]);
      if (channels > 1) {
        distance = add_square(T(0), distance);
#pragma unroll 1  // unrolling would halve the occupancy, for one channel too
        for (i64 c = 1; c < channels; ++c)
          distance = add_square(distance, pixel[c * plane] - pixel[c * plane + offset]);
      }
      count += distance <= limit;
    }
  }
  count = sum_lanes(count);
  if (threadIdx.x == 0 && count) atomicAdd(counts + blockIdx.x, count);
}
