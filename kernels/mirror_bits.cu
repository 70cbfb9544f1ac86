// Completes a symmetric plot: fills the 32 x 32 tiles below the main diagonal from those above it.
// A block transposes a square of 8 x 8 tiles, so that it reads and writes 32 bytes of each row.
#include "transpose.cuh"

constexpr int SQUARE_TILES = 8, SQUARE_ROWS = SQUARE_TILES * WARP;

// blockIdx.x is the plot, and (blockIdx.y, blockIdx.z) the square that is read.
__global__ void __launch_bounds__(SQUARE_ROWS) mirror_bits(u64* bits, int size) {
  __shared__ u32 square[SQUARE_ROWS][SQUARE_TILES + 1];
  if (blockIdx.y > blockIdx.z) return;
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int row_tiles = 2 * ((size + 63) / 64);
  const int first_row = threadIdx.x / SQUARE_TILES, tile = threadIdx.x % SQUARE_TILES;
  u32* plot = reinterpret_cast<u32*>(bits) + i64(blockIdx.x) * size * row_tiles;
#pragma unroll
  for (int row = first_row, k = 0; k < SQUARE_TILES; ++k, row += WARP) {
    const int i = blockIdx.y * SQUARE_ROWS + row, j = blockIdx.z * SQUARE_TILES + tile;
    const bool is_upper = i < size && i / WARP < j && j < row_tiles;
    square[row][tile] = is_upper ? plot[i64(i) * row_tiles + j] : 0;
  }
  __syncthreads();
  u32 transposed[SQUARE_TILES];
#pragma unroll
  for (int k = 0; k < SQUARE_TILES; ++k)
    transposed[k] = transpose_bits(square[threadIdx.x][k], lane);
  __syncthreads();
#pragma unroll
  for (int k = 0; k < SQUARE_TILES; ++k) square[k * WARP + lane][warp] = transposed[k];
  __syncthreads();
#pragma unroll
  for (int row = first_row, k = 0; k < SQUARE_TILES; ++k, row += WARP) {
    const int i = blockIdx.z * SQUARE_ROWS + row, j = blockIdx.y * SQUARE_TILES + tile;
    if (i < size && j < i / WARP) plot[i64(i) * row_tiles + j] = square[row][tile];
  }
}
