// One pass of the search for a rate's threshold: counts the distances below a bracket and on its
// ends, and collects those inside it. Cells with skip_start <= j - i < skip_stop are excluded.
// Unordered: candidates are appended in the order in which the warps find them.
#include "bracket.cuh"
#include "screen.cuh"

constexpr int TILE_CELLS = WARP * WARP;

template <int METRIC>
__global__ void __launch_bounds__(BLOCK_WARPS * WARP, 4)
count_bracket(i64 first_block, const double* __restrict__ exact_rows,
              const float* __restrict__ coarse_rows, const float2* __restrict__ row_boxes,
              const double* __restrict__ exact_columns, const float* __restrict__ coarse_columns,
              const float2* __restrict__ column_boxes, int batch, int n, int m, int dim,
              int strip_start, int strip_stop, const double* __restrict__ brackets, int skip_start,
              int skip_stop, i64 capacity, u64* counts, double* candidates) {
  // Undecided cells are queued as (tile, row, column), so that float64 runs on full warps.
  __shared__ u16 block_queue[BLOCK_WARPS][2 * TILE_CELLS];
  u16* queue = block_queue[threadIdx.x / WARP];
  Patch<METRIC> patch(first_block, n, m, dim, strip_start, strip_stop);
  if (patch.item >= batch) return;
  const int lane = threadIdx.x % WARP, patch_lag = patch.first_tile * WARP - patch.first_row;
  const int lane_lag = patch_lag + lane * WARP;
  const bool is_skipped = lane_lag - WARP + 1 >= skip_start && lane_lag + WARP <= skip_stop;
  if (__all_sync(ALL_LANES, is_skipped)) return;
  BracketCounter<double> counter{brackets[2 * patch.item], brackets[2 * patch.item + 1],
                                 counts + 4 * patch.item, candidates + patch.item * capacity,
                                 capacity};
  patch.set_bounds(row_boxes, counter.low, counter.high);
  u32 strip_mask = 0;
  for (int cell = 0; cell < 32; cell += LANE_COLUMNS) {
    const int row = patch.first_row + patch.get_row(cell);
    if (row >= strip_start && row < strip_stop) strip_mask |= 0xffu << cell;
  }

  int queue_size = 0;
  const bool is_in_range = !is_skipped && patch.is_tile_in_range(row_boxes, column_boxes);
  u32 tiles = __ballot_sync(ALL_LANES, is_in_range);
  while (tiles) {
    const int tile = __ffs(tiles) - 1, tile_lag = patch_lag + tile * WARP;
    tiles &= tiles - 1;
    auto [near, undecided] = patch.screen_tile(coarse_rows, coarse_columns, tile);
    near &= strip_mask;
    if (tile_lag + WARP > skip_start && tile_lag - WARP < skip_stop) {
      for (int cell = 0; cell < 32; cell += LANE_COLUMNS) {
        const int lag = tile_lag + patch.get_column(0) - patch.get_row(cell);
        const u8 skipped =
            mask_bits_from<u32>(skip_start - lag) & ~mask_bits_from<u32>(skip_stop - lag);
        near &= ~(u32(skipped) << cell);
      }
    }
    undecided &= near;
    counter.counts[BELOW] += __popc(near ^ undecided);
    while (const u32 lanes = __ballot_sync(ALL_LANES, undecided != 0)) {
      const int cell = __ffs(undecided) - 1, slot = queue_size + __popc(lanes & ((1u << lane) - 1));
      if (undecided)
        queue[slot] = u16(tile << 10 | patch.get_row(cell) << 5 | patch.get_column(cell));
      undecided &= undecided - 1;
      queue_size += __popc(lanes);
    }
    if (tiles && queue_size <= TILE_CELLS) continue;

    __syncwarp();
    for (int start = 0; start < queue_size; start += WARP) {
      double distance = __int_as_float(0x7fc00000);
      if (start + lane < queue_size) {
        const int entry = queue[start + lane];
        distance = patch.compute_distance(exact_rows, exact_columns, entry >> 10, entry >> 5 & 31,
                                          entry & 31);
      }
      counter.add_value(distance, distance);
    }
    queue_size = 0;
    __syncwarp();
  }
  counter.flush_counts();
}
