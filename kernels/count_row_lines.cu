// Black and interior white lines along the rows. A warp reads a row 32 words at a time. Each lane
// finds the edges in its word, and gets the position of the previous edge from a lower lane.
#include "histogram.cuh"

__global__ void count_row_lines(const u64* __restrict__ bits, int batch, int row_count,
                                int column_count, int first_row, i64 theiler, int block_rows,
                                u64* histograms) {
  __shared__ u32 shared_counts[2][SHARED_BINS];
  const int groups = (row_count + block_rows - 1) / block_rows, words = (column_count + 63) / 64;
  const int lane = threadIdx.x % WARP, begin = blockIdx.x % groups * block_rows;
  const int end = min(begin + block_rows, row_count), size = column_count + 1;
  const i64 item = blockIdx.x / groups;
  Histogram black(shared_counts[0], histograms + item * size, size);
  Histogram white(shared_counts[1], histograms + (batch + item) * size, size);
  for (int row = begin + threadIdx.x / WARP; row < end; row += blockDim.x / WARP) {
    const u64* row_bits = bits + (item * row_count + row) * words;
    u64 next_word = lane < words ? row_bits[lane] : 0;
    int last_edge = -1;
    u32 carry = 0;
    // One zero word past the row ends a line that reaches the border.
    for (int start = 0; start <= words; start += WARP) {
      const int index = start + lane, base = 64 * index, lag = base - first_row - row;
      u64 word = next_word;
      next_word = index + WARP < words ? row_bits[index + WARP] : 0;
      if (theiler)
        word &= ~mask_bits_from<u64>(1 - theiler - lag) | mask_bits_from<u64>(theiler - lag);
      const u32 top_bits = __ballot_sync(ALL_LANES, int(word >> 63));
      const u32 starts_black = (top_bits << 1 | carry) >> lane & 1;
      const u64 edges = word ^ (word << 1 | starts_black);
      carry = top_bits >> 31;
      const u32 edge_lanes = __ballot_sync(ALL_LANES, edges != 0);
      if (!edge_lanes) continue;
      const u32 lower_lanes = edge_lanes & ((1u << lane) - 1);
      const int lane_last = base + 63 - __clzll(edges);
      const int lower_last = __shfl_sync(ALL_LANES, lane_last, (31 - __clz(lower_lanes)) & 31);
      int previous = lower_lanes ? lower_last : last_edge;
      last_edge = __shfl_sync(ALL_LANES, lane_last, 31 - __clz(edge_lanes));

      // Edges alternate in colour. Taking a white and a black line per iteration keeps the lanes
      // converged; a lane that starts inside a black line skips its first white one.
      u64 remaining = edges;
      for (bool is_black = starts_black; remaining; is_black = false) {
        if (!is_black) {
          const int position = base + __ffsll(remaining) - 1;
          if (previous >= 0) white.add_line(position - previous);
          previous = position;
          remaining &= remaining - 1;
        }
        if (remaining) {
          const int position = base + __ffsll(remaining) - 1;
          black.add_line(position - previous);
          previous = position;
          remaining &= remaining - 1;
        }
      }
    }
  }
  black.flush_counts();
  white.flush_counts();
}
