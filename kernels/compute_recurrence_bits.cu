// Two sets of states to bits. Float32 decides nearly every cell, and float64 the few that lie
// within its rounding error of the limit. With `skips_lower_tiles`, the tiles below the main
// diagonal are left to mirror_bits.cu.
#include "screen.cuh"

template <int METRIC>
__global__ void __launch_bounds__(BLOCK_WARPS * WARP, 6)
compute_recurrence_bits(i64 first_block, const double* __restrict__ exact_rows,
                        const float* __restrict__ coarse_rows, const float2* __restrict__ row_boxes,
                        const double* __restrict__ exact_columns,
                        const float* __restrict__ coarse_columns,
                        const float2* __restrict__ column_boxes, int batch, int n, int m, int dim,
                        int strip_start, int strip_stop, const double* __restrict__ limits,
                        bool skips_lower_tiles, u64* __restrict__ bits) {
  // Indexed by tile and row. It merges the lanes' bytes into stores of 128 bytes per row.
  __shared__ u32 block_buffer[BLOCK_WARPS][WARP][WARP + 1];
  auto& buffer = block_buffer[threadIdx.x / WARP];
  Patch<METRIC> patch(first_block, n, m, dim, strip_start, strip_stop);
  if (patch.item >= batch) return;
  const int lane = threadIdx.x % WARP;
  const int skipped_tiles = skips_lower_tiles ? patch.first_row / WARP - patch.first_tile : 0;
  if (skipped_tiles >= patch.tile_count) return;
  patch.set_bounds(row_boxes, limits[patch.item], limits[patch.item]);
  const bool is_in_range = lane >= skipped_tiles && patch.is_tile_in_range(row_boxes, column_boxes);
  for (u32 tiles = __ballot_sync(ALL_LANES, is_in_range); tiles; tiles &= tiles - 1) {
    const int tile = __ffs(tiles) - 1;
    auto [near, undecided] = patch.screen_tile(coarse_rows, coarse_columns, tile);
    for (; undecided; undecided &= undecided - 1) {
      const int cell = __ffs(undecided) - 1, row = patch.get_row(cell);
      const double distance =
          patch.compute_distance(exact_rows, exact_columns, tile, row, patch.get_column(cell));
      if (!(distance <= limits[patch.item])) near ^= 1u << cell;
    }
    u8* bytes = reinterpret_cast<u8*>(&buffer[tile][patch.get_row(0)]) + threadIdx.x % 4;
#pragma unroll
    for (int row = 0; row < LANE_ROWS; ++row) bytes[4 * row] = u8(near >> LANE_COLUMNS * row);
  }
  __syncwarp();

  // From here on, a lane stands for the tile of its number.
  if (lane < skipped_tiles || lane >= patch.tile_count) return;
  const int row_tiles = 2 * ((m + 63) / 64);
  const int begin = max(strip_start, patch.first_row);
  const int end = min(strip_stop, patch.first_row + WARP);
  const i64 output_row = patch.item * (strip_stop - strip_start) + begin - strip_start;
  u32* output = reinterpret_cast<u32*>(bits) + output_row * row_tiles + patch.first_tile + lane;
  for (int row = begin; row < end; ++row, output += row_tiles)
    *output = is_in_range ? buffer[lane][row - patch.first_row] : 0;
}
