#pragma once
// The bit-packed graph of primitives/networks.py, for a stack of networks of equal node count.
#include "warp.cuh"

// One network's rows. Columns count from that network's first node.
struct Graph {
  const i64* starts;
  const int* columns;
  const u64* words;
};

__device__ __forceinline__ Graph select_network(const i64* starts, const int* columns,
                                                const u64* words, int node_count, i64 network) {
  return {starts + network * (node_count + 1), columns, words};
}

// Returns the index of this thread's warp in a one-dimensional grid.
__device__ __forceinline__ i64 get_warp_index() {
  return (i64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
}
