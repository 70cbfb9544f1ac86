// Conversions between a record's values, (steps, pixels), and normal scores, (pixels, steps).
// One thread handles one value; threadIdx.x runs along the pixels and threadIdx.y along the steps.
#include "common.cuh"

struct Position {
    int step, pixel;
};

// The grid is one-dimensional because either axis may exceed the limit of gridDim.y.
__device__ Position get_position(int pixel_count) {
    const u32 blocks_per_row = (pixel_count + blockDim.x - 1) / blockDim.x;
    return {(int)(blockIdx.x / blocks_per_row * blockDim.y + threadIdx.y),
            (int)(blockIdx.x % blocks_per_row * blockDim.x + threadIdx.x)};
}

// Interpolates each value linearly in the table (levels, level_scores), which is constant past its
// ends. NaN gives a score of 0.
template <typename T>
__global__ void convert_to_scores(const T* values, int step_count, int pixel_count,
                                  const double* levels, const double* level_scores,
                                  int level_count, float* scores) {
    const auto [step, pixel] = get_position(pixel_count);
    if (step >= step_count || pixel >= pixel_count) return;
    const double value = values[(i64)step * pixel_count + pixel];
    int level = 0;
    for (int remaining = level_count; remaining > 1; remaining -= remaining / 2)
        if (levels[level + remaining / 2] <= value) level += remaining / 2;
    double score = value == value ? level_scores[level] : 0.0;
    if (level + 1 < level_count && value > levels[level])
        score += (level_scores[level + 1] - score) / (levels[level + 1] - levels[level]) *
                 (value - levels[level]);
    scores[(i64)pixel * step_count + step] = (float)score;
}

// Maps each score s to table[round((s − min_score) · levels_per_score)] and fills the gaps linearly
// in time. The thread of an observed value also writes the run of gaps after it, and the thread of
// step 0 writes a leading run. `gaps` may be null; every valid pixel has an observed value.
template <typename T>
__global__ void convert_to_values(const float* scores, int step_count, int pixel_count,
                                  const T* table, int level_count, float min_score,
                                  float levels_per_score, const bool* gaps, const bool* valid,
                                  T masked_value, T* values) {
    const auto [step, pixel] = get_position(pixel_count);
    if (step >= step_count || pixel >= pixel_count) return;
    const float* series = scores + (i64)pixel * step_count;
    const i64 stride = pixel_count, offset = pixel;
    const auto is_gap = [&](int t) { return gaps != nullptr && gaps[t * stride + offset]; };
    const auto look_up = [&](int t) {
        const float level = (series[t] - min_score) * levels_per_score + 0.5f;
        return table[(int)fminf(fmaxf(level, 0.0f), (float)(level_count - 1))];
    };
    if (!valid[pixel]) {
        values[step * stride + offset] = masked_value;
        return;
    }
    if (step > 0 && is_gap(step)) return;
    int next = step + 1;
    while (next < step_count && is_gap(next)) ++next;
    const T start = look_up(is_gap(step) ? min(next, step_count - 1) : step);
    values[step * stride + offset] = start;
    if (next == step + 1) return;
    const double change = next < step_count ? look_up(next) - start : 0;
    for (int t = step + 1; t < next; ++t)
        values[t * stride + offset] = (T)(start + change * (t - step) / (next - step));
}
