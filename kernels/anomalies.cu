// Per-pixel anomalies: the counterpart of gpurec/backend/cpu/anomalies.py. One warp processes one
// row of `step_count` float64 values, in which NaN marks a gap.
#include "floats.cuh"
#include "warp.cuh"

constexpr double MIN_VARIANCE = 1e-10, ROUNDING_ERROR = 1e-12;
constexpr i64 MAX_KEY = 0x7fffffffffffffffll;
enum Mode { ANOMALIES, VALUES, BASELINES };

__device__ inline double make_nan() { return __longlong_as_double(MAX_KEY); }
__device__ inline i64 get_warp_index() { return i64(blockIdx.x) * blockDim.y + threadIdx.y; }

// Maps the bits of a float64 to an integer of the same order. It is its own inverse.
__device__ inline i64 order_bits(i64 bits) { return bits < 0 ? bits ^ MAX_KEY : bits; }
__device__ inline double decode_key(i64 key) { return __longlong_as_double(order_bits(key)); }

// How many keys are at most a pivot, and the nearest keys at or below it and above it.
struct Partition {
  int count;
  i64 below, above;
};

template <int LANES, class Load> __device__ Partition partition_keys(Load load, int size, i64 pivot) {
  Partition part{0, -MAX_KEY, MAX_KEY};
  for (int i = threadIdx.x % LANES; i < size; i += LANES) {
    const double value = load(i);
    if (isnan(value)) continue;
    const i64 key = order_bits(__double_as_longlong(value));
    part.count += key <= pivot;
    if (key <= pivot) part.below = max(part.below, key);
    else part.above = min(part.above, key);
  }
  return {sum_lanes<LANES>(part.count),
          reduce_lanes<LANES>(part.below, [](i64 a, i64 b) { return max(a, b); }),
          reduce_lanes<LANES>(part.above, [](i64 a, i64 b) { return min(a, b); })};
}

struct OrderStatistics {
  int count;
  double minimum, lower_median, median, maximum;
};

// Bisects the keys of load(0) to load(size - 1), skipping NaN. Each pass moves one bound to a key
// that occurs, so about log2(size) passes suffice, and never more than 64.
template <int LANES, class Load> __device__ OrderStatistics select_median(Load load, int size) {
  const Partition all = partition_keys<LANES>(load, size, MAX_KEY);
  if (!all.count) return {0, make_nan(), make_nan(), make_nan(), make_nan()};
  const i64 minimum = partition_keys<LANES>(load, size, -MAX_KEY).above;
  i64 low = minimum, high = all.below;
  while (low < high) {
    const Partition part = partition_keys<LANES>(load, size, low + i64((u64(high) - u64(low)) / 2));
    if (part.count > (all.count - 1) / 2) high = part.below;
    else low = part.above;
  }
  const Partition part = partition_keys<LANES>(load, size, low);
  const double lower = decode_key(low), upper = decode_key(part.count > all.count / 2 ? low : part.above);
  return {all.count, decode_key(minimum), lower, lower / 2 + upper / 2, decode_key(all.below)};
}

// A cast would read a float32 subnormal as zero, which has no logarithm; see floats.cuh.
__device__ inline double convert_value(float value) { return to_double(value); }
template <class T> __device__ double convert_value(T value) { return value; }

template <class T>
__global__ void gather_series(int row_count, int step_count, int pixel_count, int first_pixel,
                              int take_log10, const T* __restrict__ block,
                              const int* __restrict__ frame_indices, double* series, int* counts) {
  const i64 row = get_warp_index();
  if (row >= row_count) return;
  series += row * step_count;
  int finite_count = 0, observed_count = 0;
  for (int step = threadIdx.x; step < step_count; step += WARP) {
    const i64 frame = frame_indices[step];
    const i64 offset = frame * pixel_count + first_pixel + row;
    const double value = frame < 0 ? make_nan() : convert_value(block[offset]);
    const bool is_observed = isfinite(value) && (!take_log10 || value > 0);
    finite_count += isfinite(value);
    observed_count += is_observed;
    series[step] = !is_observed ? make_nan() : take_log10 ? log10(value) : value;
  }
  finite_count = sum_lanes(finite_count);
  observed_count = sum_lanes(observed_count);
  if (2ll * observed_count < step_count)
    for (int step = threadIdx.x; step < step_count; step += WARP) series[step] = make_nan();
  if (threadIdx.x < 2) counts[2 * row + threadIdx.x] = threadIdx.x ? observed_count : finite_count;
}

__global__ void summarise_series(int row_count, int step_count, const double* __restrict__ series,
                                 double* medians, double* summary) {
  const i64 row = get_warp_index();
  if (row >= row_count) return;
  series += row * step_count;
  const OrderStatistics order = select_median<WARP>([=](int i) { return series[i]; }, step_count);
  int tie_count = 0;
  for (int step = threadIdx.x; step < step_count; step += WARP) tie_count += series[step] == order.median;
  tie_count = sum_lanes(tie_count);
  if (threadIdx.x) return;
  medians[row] = order.median;
  summary[3 * row] = order.minimum;
  summary[3 * row + 1] = order.maximum;
  summary[3 * row + 2] = 2ll * tie_count > order.count;
}

__device__ inline double compute_slope(double covariance, double variance) {
  return variance > MIN_VARIANCE ? covariance / variance : 0;
}

// One row's cycle. In the loops over knots, each lane processes its own knot.
struct CycleFit {
  int step_count, phase_count, knot_count, group_size;
  const double *phases, *knots, *knot_positions;
  const int* group_steps;
  double half_width, median;
  const double* series;
  double *knot_values, *group_values, *scratch;

  __device__ int find_group(int step) const {
    return int(knot_positions[step % phase_count] + 0.5) % knot_count;
  }

  __device__ double interpolate_knots(int step) const {
    const double position = knot_positions[step % phase_count], lower = knot_values[int(position)];
    return lower + (position - int(position)) * (knot_values[(int(position) + 1) % knot_count] - lower);
  }

  __device__ double load_member(const double* values, int knot, int index) const {
    const int step = group_steps[i64(knot) * group_size + index];
    return step < 0 ? make_nan() : values[step];
  }

  __device__ int2 count_ties(int knot) const {
    int2 counts{0, 0};
    for (int i = 0; i < group_size; ++i) {
      const double value = load_member(series, knot, i);
      counts.x += value == median;
      counts.y += !isnan(value);
    }
    return counts;
  }

  // The cycle of a tied row. group_values receives 1 for each knot that has a cycle, else 0.
  __device__ void fit_phase_medians() const {
    double ties = 0, total = 0, squares = 0, degrees = 0;
    for (int knot = threadIdx.x; knot < knot_count; knot += WARP) {
      const int2 counts = count_ties(knot);
      ties += counts.x;
      total += counts.y;
      squares += double(counts.x) * counts.x / max(counts.y, 1);
      degrees += counts.y > 0;
    }
    ties = sum_lanes(ties);
    degrees = sum_lanes(degrees);
    const double frequency = ties / sum_lanes(total), critical_value = degrees + 6 * sqrt(2 * degrees);
    const bool is_seasonal = sum_lanes(squares) - frequency * ties > critical_value * frequency * (1 - frequency);
    for (int knot = threadIdx.x; knot < knot_count; knot += WARP) {
      const int2 counts = count_ties(knot);
      const bool has_cycle = counts.y && (is_seasonal ? 4ll * counts.x <= counts.y : !counts.x);
      const auto load = [&](int i) { return load_member(series, knot, i) - median; };
      knot_values[knot] = has_cycle ? select_median<1>(load, group_size).median : 0;
      group_values[knot] = has_cycle;
    }
    __syncwarp();
  }

  // Fits a quadratic in each window, with the weights in `scratch`. An empty window is skipped.
  __device__ void fit_windows() const {
    __syncwarp();
    const double inverse_width = 1 / half_width;
    for (int knot = threadIdx.x; knot < knot_count; knot += WARP) {
      double total = 0, x = 0, x2 = 0, x3 = 0, x4 = 0, y = 0, xy = 0, x2y = 0;
      const double centre = knots[knot];
      for (int index = 0; index < phase_count; ++index) {
        double weight = 0, moment = 0;
        for (int step = index; step < step_count; step += phase_count) {
          weight += scratch[step];
          if (scratch[step] > 0) moment += scratch[step] * (series[step] - median);
        }
        const double difference = phases[index] - centre;
        const double offset = (difference - rint(difference)) * inverse_width, square = offset * offset;
        const double base = fabs(offset) < 1 - 1e-6 ? 1 - fabs(offset) * square : 0;
        weight *= base * base * base;
        moment *= base * base * base;
        total += weight, x += weight * offset, x2 += weight * square;
        x3 += weight * square * offset, x4 += weight * square * square;
        y += moment, xy += moment * offset, x2y += moment * square;
      }
      if (!(total > 0)) continue;
      const double inverse = 1 / total;
      x *= inverse, x2 *= inverse, x3 *= inverse, x4 *= inverse, y *= inverse, xy *= inverse, x2y *= inverse;
      const double variance = x2 - x * x, skew = x3 - x * x2, covariance = xy - x * y;
      const double projection = compute_slope(skew, variance);
      const double curvature = compute_slope(x2y - x2 * y - projection * covariance, x4 - x2 * x2 - projection * skew);
      knot_values[knot] = y - compute_slope(covariance, variance) * x +
                          (variance > MIN_VARIANCE) * curvature * (projection * x - x2);
    }
    __syncwarp();
  }

  // Writes bisquare weights to `scratch`. Returns false if the scale is at most `min_scale`.
  __device__ bool update_weights(double min_scale) const {
    for (int step = threadIdx.x; step < step_count; step += WARP)
      scratch[step] = fabs(series[step] - median - interpolate_knots(step));
    __syncwarp();
    const double scale = 6 * select_median<WARP>([&](int i) { return scratch[i]; }, step_count).median;
    if (!(scale > min_scale)) return false;
    for (int knot = threadIdx.x; knot < knot_count; knot += WARP) {
      const auto load = [&](int i) { return load_member(scratch, knot, i); };
      int balance = 0;
      for (int i = 0; i < group_size; ++i) balance += (2 * load(i) > scale) - (2 * load(i) <= scale);
      group_values[knot] = balance > 0 ? 2 * select_median<1>(load, group_size).lower_median : scale;
    }
    __syncwarp();
    for (int step = threadIdx.x; step < step_count; step += WARP) {
      const double ratio = scratch[step] / group_values[find_group(step)];
      scratch[step] = ratio < 1 ? (1 - ratio * ratio) * (1 - ratio * ratio) : 0;
    }
    return true;
  }
};

// `knot_scratch` is (row_count, 2, knot_count).
__global__ void fit_cycles(int row_count, int step_count, int phase_count, int knot_count,
                           int group_size, int fit_count, const double* phases, const double* knots,
                           const double* knot_positions, const int* group_steps, double half_width,
                           const double* series, const double* medians, const double* summary,
                           double* knot_scratch, double* baselines) {
  const i64 row = get_warp_index();
  if (row >= row_count) return;
  series += row * step_count;
  baselines += row * step_count;
  double* const knot_values = knot_scratch + 2 * row * knot_count;
  const double median = medians[row];
  const CycleFit fit{step_count, phase_count, knot_count, group_size, phases, knots, knot_positions,
                     group_steps, half_width, median, series, knot_values, knot_values + knot_count,
                     baselines};
  const bool is_tied = summary[3 * row + 2];
  for (int knot = threadIdx.x; knot < knot_count; knot += WARP) knot_values[knot] = 0;
  if (is_tied) {
    fit.fit_phase_medians();
  } else if (!isnan(median)) {
    const double min_scale = ROUNDING_ERROR * max(median - summary[3 * row], summary[3 * row + 1] - median);
    for (int step = threadIdx.x; step < step_count; step += WARP) baselines[step] = !isnan(series[step]);
    do fit.fit_windows();
    while (--fit_count && fit.update_weights(min_scale));
  }
  __syncwarp();
  for (int step = threadIdx.x; step < step_count; step += WARP)
    baselines[step] = median + (is_tied ? fit.group_values[fit.find_group(step)] : 1) * fit.interpolate_knots(step);
}

// `baselines` has `baseline_count` columns: step_count or 1. `settings` is (row_count, 3).
__global__ void compute_anomalies(int row_count, int step_count, int baseline_count, int lag, int mode,
                                  const double* series, const double* baselines, const double* settings,
                                  double* results, double* root_mean_squares) {
  const i64 row = get_warp_index();
  if (row >= row_count) return;
  series += row * step_count;
  results += row * step_count;
  baselines += row * baseline_count;
  const double centre = step_count / 2, resolution = settings[3 * row + 1];
  double count = 0, x = 0, x2 = 0, y = 0, xy = 0, slope = 0, intercept = 0, squares = 0;
  for (int step = threadIdx.x; step < step_count; step += WARP) {
    const double anomaly = results[step] = series[step] - baselines[min(step, baseline_count - 1)];
    const double time = step - centre;
    if (!isnan(anomaly)) count += 1, x += time, x2 += time * time, y += anomaly, xy += time * anomaly;
  }
  count = sum_lanes(count);
  if (settings[3 * row] && count) {
    x = sum_lanes(x), y = sum_lanes(y);
    slope = compute_slope(sum_lanes(xy) - x * y / count, sum_lanes(x2) - x * x / count);
    intercept = (y - slope * x) / count;
  }
  for (int step = threadIdx.x; step < step_count; step += WARP) {
    const double anomaly = results[step] - (intercept + slope * (step - centre));
    results[step] = resolution ? rint(anomaly / resolution) * resolution : anomaly;
  }
  __syncwarp();
  for (int step = lag + threadIdx.x; step < step_count; step += WARP) {
    const double change = results[step] - (lag ? results[step - lag] : 0);
    if (!isnan(change)) squares += change * change;
  }
  __syncwarp();
  squares = sum_lanes(squares);
  if (!threadIdx.x) root_mean_squares[row] = sqrt(squares / (step_count - lag));
  if (mode != ANOMALIES)
    for (int step = threadIdx.x; step < step_count; step += WARP)
      results[step] = mode == VALUES ? series[step] : baselines[min(step, baseline_count - 1)];
  __syncwarp();
  if (mode == BASELINES || !count || count == step_count) return;
  // The lane that finds the first step of a run of gaps interpolates the whole run.
  for (int start = threadIdx.x; start < step_count; start += WARP) {
    if (!isnan(series[start]) || (start && isnan(series[start - 1]))) continue;
    int end = start;
    while (end < step_count && isnan(series[end])) ++end;
    const double before = results[start ? start - 1 : end], after = end < step_count ? results[end] : before;
    for (int step = start; step < end; ++step)
      results[step] = before + double(step - start + 1) / (end - start + 1) * (after - before);
  }
}

// Transposes `results` into `values` and sums each frame, with one warp for each step.
template <class T>
__global__ void store_frames(int step_count, int row_count, int pixel_count, int first_pixel,
                             const double* __restrict__ series, const double* __restrict__ results,
                             const double* __restrict__ settings, T* values, bool* gaps, double* sums) {
  const i64 step = get_warp_index();
  if (step >= step_count) return;
  double observed_count = 0, total = 0;
  for (i64 row = threadIdx.x; row < row_count; row += WARP) {
    const double value = results[row * step_count + step];
    const bool is_observed = !isnan(series[row * step_count + step]);
    values[step * pixel_count + first_pixel + row] = T(value);
    gaps[step * pixel_count + first_pixel + row] = !is_observed && !isnan(value);
    observed_count += is_observed;
    if (!isnan(value)) total += settings[3 * row + 2] * value;
  }
  observed_count = sum_lanes(observed_count);
  total = sum_lanes(total);
  if (threadIdx.x < 2) sums[threadIdx.x * i64(step_count) + step] = threadIdx.x ? total : observed_count;
}
