// Delay embedding into the layout of states.cuh. One thread writes one state, and one warp the
// bounding box of 32 states.
#include "floats.cuh"
#include "states.cuh"
#include "warp.cuh"

// `transforms` has a row per series: two scale factors, then the scaled centre of each channel.
template <typename T>
__global__ void embed_states(const T* __restrict__ series, const double* __restrict__ transforms,
                             int batch, int length, int channels, int copies, int delay, int size,
                             double* __restrict__ exact, float* __restrict__ coarse,
                             float2* __restrict__ boxes) {
  const int padded_size = (size + 63) / 64 * 64, dim = copies * channels;
  const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x, item = thread / padded_size;
  if (item >= batch) return;
  const int index = int(thread % padded_size);
  const T* first = series + (item * length + min(index, size - 1)) * channels;
  const double* transform = transforms + item * (2 + channels);
  bool is_present = index < size;
  for (int k = 0; k < dim; ++k)
    is_present &= isfinite(first[i64(k / channels) * delay * channels + k % channels]);

  const float nan = __int_as_float(0x7fc00000), infinity = __int_as_float(0x7f800000);
  const auto take_minimum = [](float a, float b) { return fminf(a, b); };
  i64 offset = locate_state(item, size, dim, index);
  for (int k = 0; k < dim; ++k, offset += 64) {
    const double input = to_double(first[i64(k / channels) * delay * channels + k % channels]);
    const double value = __dmul_rn(__dmul_rn(input, transform[0]), transform[1]);
    const float centred = float(value - transform[2 + k % channels]);
    const float clamped = fminf(fmaxf(centred, -COARSE_LIMIT), COARSE_LIMIT);
    exact[offset] = is_present ? value : double(nan);
    coarse[offset] = is_present ? clamped : nan;
    const float low = reduce_lanes(is_present ? clamped : infinity, take_minimum);
    const float high = -reduce_lanes(is_present ? -clamped : infinity, take_minimum);
    if (index % WARP == 0) boxes[offset / WARP] = make_float2(low, high);
  }
}
