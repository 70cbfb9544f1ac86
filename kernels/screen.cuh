#pragma once
// The float32 screen in front of the float64 distances.
//
// A warp covers a patch of 32 rows and up to 32 tiles of 32 columns. Each lane first compares one
// tile's bounding box with the rows' box, and the warp then visits only the tiles within range.
// In a tile a lane holds 4 rows x 8 columns in registers, so 3 loads serve 64 operations.
#include "states.cuh"

constexpr int BLOCK_WARPS = 4, LANE_ROWS = 4, LANE_COLUMNS = 8;

// Masks over a lane's cells: bit 8 * r + c is its row r and column c.
struct ScreenedCells {
  u32 near;       // may be at most `high`
  u32 undecided;  // the subset of `near` that may be at least `low`
};

template <int METRIC> __device__ __forceinline__ float accumulate_step(float total, float step) {
  if (METRIC == EUCLIDEAN) return fmaf(step, step, total);
  return METRIC == MANHATTAN ? total + fabsf(step) : fmaxf(total, fabsf(step));
}

template <int METRIC> struct Patch {
  i64 item;
  int dim, first_row, first_tile, tile_count;  // first_row counts from the top of the plot
  i64 row_offset, column_offset;               // of the patch's first row and first column
  float upper;       // a coarse distance from here up is above `high`
  float min_excess;  // a coarse distance below upper + min_excess is below `low`

  // Patches are numbered by plot, then by columns, then by rows, so a block shares its columns.
  __device__ Patch(i64 first_block, int n, int m, int dim, int strip_start, int strip_stop)
      : dim(dim) {
    const int tiles = 2 * ((m + 63) / 64), chunks = (tiles + WARP - 1) / WARP;
    const int groups = (strip_stop + WARP - 1) / WARP - strip_start / WARP;
    const i64 index = (first_block + blockIdx.x) * BLOCK_WARPS + threadIdx.x / WARP;
    const i64 chunk = index / groups;
    item = chunk / chunks;
    first_row = (strip_start / WARP + int(index - chunk * groups)) * WARP;
    first_tile = int(chunk - item * chunks) * WARP;
    tile_count = min(WARP, tiles - first_tile);
    row_offset = locate_state(item, n, dim, first_row);
    column_offset = locate_state(item, m, dim, first_tile * WARP);
  }

  __device__ i64 locate_tile(int tile) const {
    return column_offset + i64(tile / 2) * dim * 64 + tile % 2 * WARP;
  }

  // The error bound is derived in gpurec/backend/primitives/recurrence.py.
  __device__ void set_bounds(const float2* row_boxes, double low, double high) {
    float norm = 0;
    for (int k = 0; k < dim; ++k) {
      const float2 box = __ldg(row_boxes + row_offset / WARP + 2 * k);
      norm += fmaxf(fmaxf(-box.x, box.y), 0.0f);
    }
    const double absolute = 0x1p-22 * norm + 0x1p-55, relative = (dim + 4) * 0x1p-23;
    low = norm < COARSE_LIMIT / 2 ? fmax(low, 0.0) : 0.0;
    high = fmax(high, 0.0);
    if (METRIC == EUCLIDEAN) low = sqrt(low), high = sqrt(high);
    low = fmax(fmin(low, double(COARSE_LIMIT / 2)) * (1 - relative) - absolute, 0.0);
    high = fmin(high, 0x1p63) * (1 + relative) + absolute;
    if (METRIC == EUCLIDEAN) low *= low, high *= high;
    upper = float(high);
    min_excess = float(low - high * (1 + relative));
  }

  // Whether the tile of this lane's number may have a cell at most `high`.
  __device__ bool is_tile_in_range(const float2* row_boxes, const float2* column_boxes) const {
    const int tile = threadIdx.x % WARP;
    if (tile >= tile_count) return false;
    const float2 *rows = row_boxes + row_offset / WARP;
    const float2 *columns = column_boxes + locate_tile(tile) / WARP;
    float total = 0;
    for (int k = 0; k < dim; ++k) {
      const float2 a = __ldg(rows + 2 * k), b = __ldg(columns + 2 * k);
      total = accumulate_step<METRIC>(total, fmaxf(fmaxf(a.x - b.y, b.x - a.y), 0.0f));
    }
    return total <= upper;
  }

  // The row and the column, within the tile, of bit `cell` of this lane's masks.
  __device__ static int get_row(int cell) {
    return threadIdx.x % WARP / 4 * LANE_ROWS + cell / LANE_COLUMNS;
  }
  __device__ static int get_column(int cell) {
    return threadIdx.x % 4 * LANE_COLUMNS + cell % LANE_COLUMNS;
  }

  // Sums start at -upper, so that a cell's sign bit is its result. NaN has a clear sign bit.
  __device__ __forceinline__ ScreenedCells screen_tile(const float* coarse_rows,
                                                       const float* coarse_columns,
                                                       int tile) const {
    const float4* a = reinterpret_cast<const float4*>(coarse_rows + row_offset + get_row(0));
    const float4* b =
        reinterpret_cast<const float4*>(coarse_columns + locate_tile(tile) + get_column(0));
    float excess[32];
    // fmaxf drops NaN, so a maximum that starts from NaN stays NaN only for a missing state.
    const float start = METRIC == MAXIMUM ? __int_as_float(0x7fc00000) : -upper;
#pragma unroll
    for (int cell = 0; cell < 32; ++cell) excess[cell] = start;
    accumulate_coordinate(excess, a, b);
#pragma unroll 1
    for (int k = 1; k < dim; ++k) accumulate_coordinate(excess, a + 16 * k, b + 16 * k);

    // As signed integers, negative floats sort before all others, and by increasing magnitude.
    int closest = 0;
    u32 near = 0, is_below = 0;
#pragma unroll
    for (int cell = 31; cell >= 0; --cell) {
      if (METRIC == MAXIMUM) excess[cell] -= upper;
      near = __funnelshift_l(__float_as_uint(excess[cell]), near, 1);
      closest = min(closest, __float_as_int(excess[cell]));
    }
    if (closest > __float_as_int(min_excess)) return {near, 0};
#pragma unroll
    for (int cell = 31; cell >= 0; --cell)
      is_below = __funnelshift_l(__float_as_uint(excess[cell] - min_excess), is_below, 1);
    return {near, near & ~is_below};
  }

  __device__ __forceinline__ static void accumulate_coordinate(float (&totals)[32], const float4* a,
                                                               const float4* b) {
    const float4 row = __ldg(a), left = __ldg(b), right = __ldg(b + 1);
    const float rows[] = {row.x, row.y, row.z, row.w};
    const float columns[] = {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
#pragma unroll
    for (int cell = 0; cell < 32; ++cell) {
      const float step = rows[cell / LANE_COLUMNS] - columns[cell % LANE_COLUMNS];
      totals[cell] = accumulate_step<METRIC>(totals[cell], step);
    }
  }

  __device__ double compute_distance(const double* exact_rows, const double* exact_columns,
                                     int tile, int row, int column) const {
    return compute_exact_distance(exact_rows + row_offset + row,
                                  exact_columns + locate_tile(tile) + column, dim, METRIC);
  }
};
