// Binning of frames, and the per-bin sums and bit planes that the similarity needs.
#include "warp.cuh"

constexpr int MISSING_BIN = 255;
constexpr int SCALE_WARPS = 4;

// Integers in the order of the floats. CuPy compiles with flush-to-zero, under which a float
// comparison cannot tell zero from the subnormal threshold just below it.
__device__ __forceinline__ int to_ordered_key(float value) {
  const int bits = __float_as_int(value);
  return bits < 0 ? -(bits & 0x7fffffff) : bits;
}
__device__ __forceinline__ double to_ordered_key(double value) { return value; }

// Adds the number of values <= thresholds[blockIdx.y] to counts[blockIdx.y].
template <typename T>
__global__ void count_up_to(const T* __restrict__ values, i64 size,
                              const T* __restrict__ thresholds, u64* __restrict__ counts) {
  const auto threshold = to_ordered_key(thresholds[blockIdx.y]);
  u32 count = 0;
#pragma unroll 4
  for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x)
    count += !isnan(values[i]) && to_ordered_key(values[i]) <= threshold;
  count = sum_lanes(count);
  if (threadIdx.x % WARP == 0) atomicAdd(&counts[blockIdx.y], (u64)count);
}

// `observed` must be zero on entry.
template <typename T>
__global__ void assign_bins(const T* __restrict__ values, int frame_count, int pixel_count,
                            const T* __restrict__ thresholds, int threshold_count,
                            u8* __restrict__ bins, bool* __restrict__ observed) {
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= pixel_count) return;
  bool has_value = false;
  for (i64 frame = blockIdx.y; frame < frame_count; frame += gridDim.y) {
    const T value = values[frame * pixel_count + pixel];
    int bin = 0;
    for (int k = 0; k < threshold_count; ++k)
      bin += to_ordered_key(value) > to_ordered_key(thresholds[k]);
    bins[frame * pixel_count + pixel] = isfinite(value) ? bin : MISSING_BIN;
    has_value |= isfinite(value);
  }
  if (has_value) observed[pixel] = true;
}

// The grid is (frames, bins, blurs); see compute_scales in primitives/fields.py.
template <typename T>
__global__ void __launch_bounds__(SCALE_WARPS* WARP)
    compute_scales(const u8* __restrict__ bins, int pixel_count, const double* __restrict__ weights,
                   double* __restrict__ sizes, T* __restrict__ scales) {
  __shared__ double warp_sums[3][SCALE_WARPS];
  const u8* frame = bins + (i64)blockIdx.x * pixel_count;
  const double* blurred_areas = weights + (blockIdx.z + 1ll) * pixel_count;
  double sums[3] = {};  // the frame's size, and the bin's size and mass
#pragma unroll 4
  for (int pixel = threadIdx.x; pixel < pixel_count; pixel += blockDim.x) {
    const double area = weights[pixel], blurred_area = blurred_areas[pixel];
    if (frame[pixel] != MISSING_BIN) sums[0] += area;
    if (frame[pixel] == blockIdx.y) sums[1] += area, sums[2] += blurred_area;
  }
#pragma unroll
  for (int n = 0; n < 3; ++n) {
    const double sum = sum_lanes(sums[n]);
    if (threadIdx.x % WARP == 0) warp_sums[n][threadIdx.x / WARP] = sum;
  }
  __syncthreads();
  if (threadIdx.x > 0) return;
#pragma unroll
  for (int n = 0; n < 3; ++n) {
    sums[n] = 0;
    for (int warp = 0; warp < SCALE_WARPS; ++warp) sums[n] += warp_sums[n][warp];
  }
  if (blockIdx.y == 0 && blockIdx.z == 0) sizes[blockIdx.x] = sums[0];
  scales[((i64)blockIdx.z * gridDim.x + blockIdx.x) * gridDim.y + blockIdx.y] =
      T(sums[1] / max(sums[0] * sums[2], 1e-300));
}

// One warp packs 32 pixels of one frame into `words`, shaped (frames, bin_count, word_count).
__global__ void pack_bin_bits(const u8* __restrict__ bins, int frame_count, int pixel_count,
                              int bin_count, u32* __restrict__ words) {
  const int word_count = (pixel_count + WARP - 1) / WARP;
  const i64 index = (i64)blockIdx.x * blockDim.y + threadIdx.y, frame = index / word_count;
  if (frame >= frame_count) return;
  const int word = (int)(index % word_count), pixel = word * WARP + threadIdx.x;
  const int pixel_bin = pixel < pixel_count ? bins[frame * pixel_count + pixel] : MISSING_BIN;
  for (int bin = 0; bin < bin_count; ++bin) {
    const u32 bits = __ballot_sync(ALL_LANES, pixel_bin == bin);
    if (threadIdx.x == 0) words[(frame * bin_count + bin) * word_count + word] = bits;
  }
}
