// Triangles through each node: popcount(row & row) over its neighbours.
//
// A warp has one node, and each lane one neighbour in the current word, whose row it merges with
// the node's. The rows of one word's neighbours are adjacent in memory, and stay in the L1 cache.
#include "graph.cuh"

// Rows count through all networks of a stack, from `first_row`.
__global__ void count_triangles(const i64* __restrict__ starts, const int* __restrict__ columns,
                                const u64* __restrict__ words, int node_count, i64 first_row,
                                i64 row_count, i64* __restrict__ counts) {
  const i64 index = get_warp_index(), row = first_row + index;
  if (index >= row_count) return;
  const int lane = threadIdx.x % WARP, node = row % node_count;
  starts = select_network(starts, columns, words, node_count, row / node_count).starts;
  const i64 begin = starts[node], end = starts[node + 1];
  i64 sum = 0;
  for (i64 k = begin; k < end; ++k) {
    for (int bit = lane; bit < 64; bit += WARP) {
      if (!(words[k] >> bit & 1)) continue;
      // An edge between two neighbours is counted from its higher end.
      const i64 neighbour = 64 * i64(columns[k]) + bit, stop = starts[neighbour + 1];
      for (i64 i = begin, j = starts[neighbour]; i <= k && j < stop;) {
        const int node_column = columns[i], neighbour_column = columns[j];
        if (node_column == neighbour_column)
          sum += __popcll(words[i] & words[j] & (i < k ? ~0ull : (1ull << bit) - 1));
        i += node_column <= neighbour_column;
        j += neighbour_column <= node_column;
      }
    }
  }
  sum = sum_lanes(sum);
  if (lane == 0) counts[index] = sum;
}
