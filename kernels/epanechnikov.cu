// Mapogram roots: the Epanechnikov convolution of each bin's indicator, in exact integers.
//
// The kernel is a quadratic in the offset (dy, dx), so its sum over the pixels of a bin needs only
// their count and their sum of dy^2 + dx^2. Each row of the disc contributes a difference of two
// prefix sums of (1, x, x^2): O(blur) operations per pixel, and no rounding before the square root.
//
// With WORDS = 1 the three moments share one u64. The fields overflow into each other, which
// modular arithmetic undoes if both radii are at most 80. With WORDS = 3 there is no limit.
#include "common.cuh"

constexpr int LINEAR_SHIFT = 16, LINEAR_BITS = 22, SQUARE_BITS = 26;
constexpr int MAX_PACKED_RADIUS = 80;
constexpr int ROOT_THREADS = 512;
constexpr int THREAD_PAIRS = 2;  // pairs of frames per thread, which share the index arithmetic
constexpr int CENTRE_ROUNDS = 2;

// The prefix sums at one pixel for two consecutive frames: one 16-byte load when WORDS = 1.
template <int WORDS>
struct __align__(16) MomentPair {
  u64 words[2][WORDS];
};

// One warp scans one row of `prefix`, shaped (frame pairs, bin_count, height, width + 1).
template <int WORDS>
__global__ void scan_bin_moments(const u8* __restrict__ bins, int frame_count, int bin_count,
                                 int height, int width, MomentPair<WORDS>* __restrict__ prefix) {
  const i64 row = (i64)blockIdx.x * blockDim.y + threadIdx.y;
  const int layer = (int)(row / height), y = (int)(row % height), lane = threadIdx.x;
  const int first_frame = layer / bin_count * 2, bin = layer % bin_count;
  if (first_frame >= frame_count) return;
  MomentPair<WORDS> carry = {};
  for (int start = 0; start <= width; start += WARP) {
    MomentPair<WORDS> sums;
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const i64 source_row = (i64)min(first_frame + n, frame_count - 1) * height + y;
      const bool in_bin = start + lane < width && bins[source_row * width + start + lane] == bin;
      // The moments about `start` fit one u32: 6 bits of count, 9 of sum and 14 of squares.
      const u32 term = in_bin ? 1 | lane << 6 | lane * lane << 15 : 0;
      u32 scanned = term;
#pragma unroll
      for (int offset = 1; offset < WARP; offset *= 2) {
        const u32 previous = __shfl_up_sync(ALL_LANES, scanned, offset);
        if (lane >= offset) scanned += previous;
      }
      auto add_moments = [&](u32 local, u64(&out)[WORDS]) {
        const u64 count = local & 63, offsets = local >> 6 & 511, linear = offsets + count * start;
        const u64 moments[3] = {count, linear, (local >> 15) + (offsets + linear) * start};
        const u64 packed = count + ((linear + (moments[2] << LINEAR_BITS)) << LINEAR_SHIFT);
#pragma unroll
        for (int w = 0; w < WORDS; ++w)
          out[w] = carry.words[n][w] + (WORDS == 1 ? packed : moments[w]);
      };
      add_moments(scanned - term, sums.words[n]);
      add_moments(__shfl_sync(ALL_LANES, scanned, WARP - 1), carry.words[n]);
    }
    if (start + lane <= width) prefix[row * (width + 1) + start + lane] = sums;
  }
}

// Returns the sum of (x' - x)^2 from the summed moments of x'.
__device__ __forceinline__ u32 sum_squared_offsets(const u64 (&moments)[1], u32 count, int x) {
  const u64 upper = moments[0] >> LINEAR_SHIFT;
  const u64 origin = (u64)(x - MAX_PACKED_RADIUS) * count;  // no x' is below this origin
  const u64 linear = origin + ((upper - origin) & ((1u << LINEAR_BITS) - 1));
  const u32 squares = (u32)((upper - linear) >> LINEAR_BITS);
  return (squares + x * (x * count - 2 * (u32)linear)) & ((1u << SQUARE_BITS) - 1);
}
__device__ __forceinline__ u64 sum_squared_offsets(const u64 (&moments)[3], u64 count, int x) {
  return moments[2] + x * (x * count - 2 * moments[1]);
}
__device__ __forceinline__ u32 get_count(const u64 (&moments)[1]) { return (u16)moments[0]; }
__device__ __forceinline__ u64 get_count(const u64 (&moments)[3]) { return moments[0]; }

// One thread computes sqrt(scale * area * (K * indicator)) at one pixel of one bin, for
// 2 * THREAD_PAIRS frames. K = edge_weight + slope * (max_square - dy^2 - dx^2): no term is negative.
//
// If `roots` is null, the kernel writes `centres`, the mean over a sample of frames. Otherwise it
// subtracts them, and writes the frames from `first_frame` on. Each bin has
// `padded_count` terms, which are zero past `pixel_count`.
template <typename T, int WORDS>
__global__ void __launch_bounds__(ROOT_THREADS, WORDS == 1 && sizeof(T) == 4 ? 2 : 1)
    compute_mapogram_roots(const MomentPair<WORDS>* __restrict__ prefix, int frame_count,
                           int bin_count, int height, int width,
                           const int* __restrict__ half_widths, int row_radius, i64 max_square,
                           T edge_weight, T slope, const int* __restrict__ pixel_rows,
                           const int* __restrict__ pixel_columns, const T* __restrict__ areas,
                           int row_origin, int column_origin, int pixel_count, int padded_count,
                           int warp_stride, int pixel_blocks, const T* __restrict__ scales,
                           T* __restrict__ centres, int first_frame, T* __restrict__ roots) {
  // The warps of a block are `warp_stride` warps apart, about one row, so that they share the
  // rows of their discs in the L1 cache even if the frame is wide.
  const int block = blockIdx.x % pixel_blocks, group = blockIdx.x / pixel_blocks;
  const int warp = (block / warp_stride * blockDim.y + threadIdx.y) * warp_stride;
  const int index = (warp + block % warp_stride) * WARP + threadIdx.x, bin = blockIdx.y;
  if (index >= padded_count) return;
  const int pixel = min(index, pixel_count - 1), pair_count = (frame_count + 1) / 2;
  const int y = pixel_rows[pixel] - row_origin, x = pixel_columns[pixel] - column_origin;
  const i64 term = (i64)bin * padded_count + index, layer_size = (i64)height * (width + 1);
  T centre = 0;

  for (int round = 0; round < (roots ? 1 : CENTRE_ROUNDS); ++round) {
    int pairs[THREAD_PAIRS];
    const MomentPair<WORDS>* layers[THREAD_PAIRS];
#pragma unroll
    for (int p = 0; p < THREAD_PAIRS; ++p) {
      pairs[p] = roots ? group * THREAD_PAIRS + p
                       : (round * THREAD_PAIRS + p) * pair_count / (CENTRE_ROUNDS * THREAD_PAIRS);
      layers[p] = prefix + ((i64)min(pairs[p], pair_count - 1) * bin_count + bin) * layer_size;
    }
    u64 moments[2 * THREAD_PAIRS][WORDS] = {};
    using Sum = decltype(get_count(moments[0]));
    Sum row_squares[2 * THREAD_PAIRS] = {};
    const int last_dy = min(row_radius, height - 1 - y);
#pragma unroll 1
    for (int dy = max(-row_radius, -y); dy <= last_dy; ++dy) {
      const int half_width = half_widths[abs(dy)];
      const u32 row_start = (u32)(y + dy) * (width + 1);
      const u32 left = row_start + max(x - half_width, 0);
      const u32 right = row_start + min(x + half_width + 1, width);
#pragma unroll
      for (int p = 0; p < THREAD_PAIRS; ++p) {
        const MomentPair<WORDS> before = layers[p][left], after = layers[p][right];
#pragma unroll
        for (int n = 0; n < 2; ++n) {
          u64 span[WORDS];
#pragma unroll
          for (int w = 0; w < WORDS; ++w) {
            span[w] = after.words[n][w] - before.words[n][w];
            moments[2 * p + n][w] += span[w];
          }
          row_squares[2 * p + n] += (Sum)dy * dy * get_count(span);
        }
      }
    }
    const T area = index < pixel_count ? areas[index] : T(0);
    if (roots) centre = centres[term];
#pragma unroll
    for (int n = 0; n < 2 * THREAD_PAIRS; ++n) {
      const int frame = 2 * pairs[n / 2] + n % 2;
      const Sum count = get_count(moments[n]);
      const Sum squares = row_squares[n] + sum_squared_offsets(moments[n], count, x);
      const T sum = edge_weight * T(count) + slope * T((Sum)max_square * count - squares);
      const T root = sqrt(scales[(i64)min(frame, frame_count - 1) * bin_count + bin] * area * sum);
      if (!roots)
        centre += root;
      else if (frame < frame_count)
        roots[(i64)(first_frame + frame) * bin_count * padded_count + term] = root - centre;
    }
  }
  if (roots) return;
  // Without jitter, a constant region would repeat one rounding error thousands of times.
  const T jitter = T(0.95) + T(0.1 * 0x1p-32) * T(index * 2654435769u);
  centres[term] = centre * jitter / (2 * THREAD_PAIRS * CENTRE_ROUNDS);
}
