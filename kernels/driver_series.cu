// Operations on a similarity matrix from which the driver series are derived.
#include "common.cuh"

constexpr int VECTORS_PER_WARP = 4;

// products[b, v, row] = Σ_column matrices[b, row, column] · vectors[b, v, column], in float64.
// One warp handles one row and VECTORS_PER_WARP vectors. The grid is (rows, vector groups, batch).
template <typename T>
__global__ void multiply_vectors(const T* matrices, const double* vectors, int size,
                                 int vector_count, double* products) {
    const int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= size) return;
    const int first_vector = blockIdx.y * VECTORS_PER_WARP;
    const i64 vector_offset = ((i64)blockIdx.z * vector_count + first_vector) * size;
    const T* entries = matrices + ((i64)blockIdx.z * size + row) * size;
    double sums[VECTORS_PER_WARP] = {};
    for (int column = threadIdx.x; column < size; column += WARP) {
        const double entry = entries[column];
#pragma unroll
        for (int v = 0; v < VECTORS_PER_WARP; ++v)
            if (first_vector + v < vector_count)
                sums[v] += entry * vectors[vector_offset + (i64)v * size + column];
    }
#pragma unroll
    for (int v = 0; v < VECTORS_PER_WARP; ++v) {
        for (int offset = WARP / 2; offset > 0; offset /= 2)
            sums[v] += __shfl_down_sync(ALL_LANES, sums[v], offset);
        if (threadIdx.x == 0 && first_vector + v < vector_count)
            products[vector_offset + (i64)v * size + row] = sums[v];
    }
}

// result = matrix − leftᵀ right, where the rows and columns flagged in `excluded` count as zero.
// `left` and `right` are (rank, size). One thread handles one entry.
template <typename T>
__global__ void subtract_low_rank(const T* matrix, const bool* excluded, const double* left,
                                  const double* right, int size, int rank, T* result) {
    const int row = blockIdx.x, column = blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= size) return;
    const i64 index = (i64)row * size + column;
    double update = 0;
    for (int k = 0; k < rank; ++k)
        update += left[(i64)k * size + row] * right[(i64)k * size + column];
    const double entry = excluded[row] || excluded[column] ? 0.0 : (double)matrix[index];
    result[index] = (T)(entry - update);
}

// traces[row, a] is the position of the row's first maximum within `radius` of anchors[a], relative
// to that anchor and refined by a parabola. One thread handles one trace value.
__global__ void trace_maxima(const double* matrix, const int* anchors, int size,
                                        int anchor_count, int radius, float* traces) {
    const int row = blockIdx.x, anchor_index = blockIdx.y * blockDim.x + threadIdx.x;
    if (anchor_index >= anchor_count) return;
    const double* entries = matrix + (i64)row * size;
    const int anchor = anchors[anchor_index];
    const int first = max(anchor - radius, 0), last = min(anchor + radius, size - 1);
    int peak = first;
    double maximum = entries[first];
    for (int column = first + 1; column <= last; ++column) {
        if (entries[column] > maximum) {
            maximum = entries[column];
            peak = column;
        }
    }
    double position = peak - anchor;
    if (peak > first && peak < last) {
        const double before = entries[peak - 1], after = entries[peak + 1];
        const double curvature = before - 2 * maximum + after;
        if (curvature < 0) position += (before - after) / (2 * curvature);
    }
    traces[(i64)row * anchor_count + anchor_index] = (float)position;
}

constexpr int ROW_GROUPS = 16;

// Returns the sum of `value` over threadIdx.y. All threads of the block must call it.
__device__ double sum_row_groups(double value) {
    __shared__ double partial_sums[ROW_GROUPS][WARP];
    partial_sums[threadIdx.y][threadIdx.x] = value;
    __syncthreads();
    double sum = 0;
    for (int group = 0; group < ROW_GROUPS; ++group) sum += partial_sums[group][threadIdx.x];
    __syncthreads();
    return sum;
}

// Centres each column of `traces` and scales it to unit norm, or to zero if its norm is at most
// `min_norm`. interior_fractions[a] is the fraction of column a that was strictly inside both the
// window of `radius` around anchors[a] and the matrix.
// The block is (WARP, ROW_GROUPS) and handles WARP columns.
__global__ void normalise_traces(float* traces, const int* anchors, int size, int anchor_count,
                                 int radius, double min_norm, double* interior_fractions) {
    const int column = blockIdx.x * WARP + threadIdx.x;
    const int row_count = column < anchor_count ? size : 0;
    const int anchor = column < anchor_count ? anchors[column] : 0;
    const int lower = -min(radius, anchor), upper = min(radius, size - 1 - anchor);
    double sum = 0, interior_count = 0, square_sum = 0;
    for (int row = threadIdx.y; row < row_count; row += ROW_GROUPS) {
        const float value = traces[(i64)row * anchor_count + column];
        sum += value;
        interior_count += lower < value && value < upper;
    }
    const float mean = (float)(sum_row_groups(sum) / size);
    interior_count = sum_row_groups(interior_count);
    for (int row = threadIdx.y; row < row_count; row += ROW_GROUPS) {
        const double deviation = traces[(i64)row * anchor_count + column] - mean;
        square_sum += deviation * deviation;
    }
    const double norm = sqrt(sum_row_groups(square_sum));
    for (int row = threadIdx.y; row < row_count; row += ROW_GROUPS) {
        float& value = traces[(i64)row * anchor_count + column];
        value = norm > min_norm ? (value - mean) / (float)norm : 0.0f;
    }
    if (threadIdx.y == 0 && row_count > 0) interior_fractions[column] = interior_count / size;
}
