// Diagonal lines of a strip, one thread per diagonal. A block stages 256 rows of its 256 diagonals
// in shared memory. A warp then transposes 32 x 32 cells at a time, which gives each lane 32
// consecutive cells of its diagonal in one register.
#include "histogram.cuh"
#include "transpose.cuh"

constexpr int BLOCK_THREADS = 256, STAGED_ROWS = 256, STAGED_WORDS = BLOCK_THREADS / WARP + 1;

// `corner` is the column in which lag `first_lag` meets the strip's first row. `slope` is 1, or 0
// to count along columns. `ends` is (3, batch, lag_count): points, heads and tails.
__global__ void __launch_bounds__(BLOCK_THREADS)
count_diagonal_lines(const u64* __restrict__ bits, int batch, int row_count, int words, int corner,
                     int slope, int first_lag, int lag_count, int theiler, int groups,
                     u64* histograms, int* __restrict__ ends) {
  __shared__ u32 shared_counts[SHARED_BINS];
  __shared__ u32 staged[STAGED_ROWS * STAGED_WORDS];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, size = row_count + 1;
  const i64 item = blockIdx.x / groups;
  // Blocks start at a multiple of 32 columns, so that row r is shifted by r % 32 bits.
  const int block_column = (corner & -WARP) + blockIdx.x % groups * BLOCK_THREADS;
  const int index = block_column + threadIdx.x - corner, lag = first_lag + index;
  const bool is_valid = index >= 0 && index < lag_count;
  const u32 counted = is_valid && abs(lag) >= theiler ? ALL_LANES : 0;
  const u32* plot = reinterpret_cast<const u32*>(bits + item * row_count * words);
  Histogram histogram(shared_counts, histograms + item * size, size);

  // The rows in which the block's diagonals are inside the plot, and one more to end their lines.
  const int begin = slope * max(0, -block_column - BLOCK_THREADS);
  const int end = slope ? min(row_count, 64 * words - block_column) : row_count;
  int line_start = 0, points = 0, head = 0, tail = 0;
  u32 carry = 0;
  for (int stage = begin; stage <= end; stage += STAGED_ROWS) {
#pragma unroll
    for (int k = 0; k < STAGED_WORDS; ++k) {
      const int slot = k * BLOCK_THREADS + threadIdx.x, row = stage + slot / STAGED_WORDS;
      const u32 column = (block_column >> 5) + slope * (row >> 5) + slot % STAGED_WORDS;
      const bool is_inside = row < row_count && column < 2 * words;
      staged[slot] = is_inside ? plot[i64(row) * 2 * words + column] : 0;
    }
    __syncthreads();
    const u32* source = staged + lane * STAGED_WORDS + warp;
    const int stop = min(stage + STAGED_ROWS, end + 1);
    for (int start = stage; start < stop; start += WARP, source += WARP * STAGED_WORDS) {
      u32 cells = __funnelshift_r(source[0], source[1], slope * lane);
      if (!__any_sync(ALL_LANES, cells | carry)) continue;
      cells = transpose_bits(cells, lane) & counted;
      points += __popc(cells);
      if (!carry) line_start = start;
      for (u32 stops = ~cells & (cells << 1 | carry); stops; stops &= stops - 1) {
        const int bit = __ffs(stops) - 1, position = start + bit;
        const u32 gaps = ~cells & ((1u << bit) - 1);
        const int length = gaps ? bit - 32 + __clz(gaps) : position - line_start;
        if (lag == 0) atomicAdd(histograms + (batch + item) * size + length, 1ull);
        else histogram.add_line(length);
        if (length == position) head = length;
        if (position == row_count) tail = length;
      }
      if (~cells) line_start = start + 32 - __clz(~cells);
      carry = cells >> 31;
    }
    __syncthreads();
  }
  if (is_valid) {
    ends[item * lag_count + index] = points;
    ends[(batch + item) * lag_count + index] = head;
    ends[(2 * batch + item) * lag_count + index] = tail;
  }
  histogram.flush_counts();
}
