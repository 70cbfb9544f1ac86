// Connected components by lock-free union-find, in which a node's parent is always a lower node.
//
// Unordered: the forest that `join_components` leaves depends on the order of the threads; its
// roots, the lowest node of each component, do not.
#include "graph.cuh"

// `offsets` holds node - parent, so zeroed memory is a forest of single nodes. The search halves
// the path. A concurrent write replaces a parent only by another ancestor.
__device__ __forceinline__ int find_root(volatile int* offsets, int node) {
  while (const int offset = offsets[node]) {
    const int parent_offset = offsets[node - offset];
    if (parent_offset) offsets[node] = offset + parent_offset;
    node -= offset + parent_offset;
  }
  return node;
}

// A warp joins one node with its lower neighbours.
__global__ void join_components(const i64* starts, const int* columns, const u64* words,
                                int node_count, i64 row_count, int* offsets) {
  const i64 row = get_warp_index();
  if (row >= row_count) return;
  const int lane = threadIdx.x % WARP, node = row % node_count;
  const Graph graph = select_network(starts, columns, words, node_count, row / node_count);
  offsets += row - node;
  int root = node;
  for (i64 k = graph.starts[node]; k < graph.starts[node + 1] && 64 * columns[k] < node; ++k) {
    for (int bit = lane; bit < 64; bit += WARP) {
      int other = 64 * columns[k] + bit;
      if (other > node || !(words[k] >> bit & 1)) continue;
      while ((root = find_root(offsets, root)) != (other = find_root(offsets, other)))
        atomicCAS(offsets + max(root, other), 0, abs(root - other));
    }
  }
}

__global__ void write_roots(int node_count, i64 row_count, int* offsets, int* __restrict__ roots) {
  const i64 row = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= row_count) return;
  const int node = row % node_count;
  roots[row] = find_root(offsets + (row - node), node);
}
