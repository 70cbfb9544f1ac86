// Breadth-first search and Brandes's dependencies, for batches of 32 sources, one source a lane.
//
// blockIdx.x is the batch. With one block a batch (gridDim.y == 1), a launch runs any number of
// levels in both directions. With more, each launch runs one level. Within a level the warps of a
// block take nodes from a shared counter, so they finish together, and nodes that are processed
// at the same time have mostly the same neighbours, whose values stay in the L1 cache. Loops are
// not unrolled where that would exceed the 64 registers of a thread in the largest block.
#include "graph.cuh"

// What a search computes besides distances: nothing, path counts, or their logarithms.
constexpr int DISTANCES = 0, COUNTS = 1, LOGARITHMS = 2;
constexpr double LOG_ZERO = -1e300;
// Dependencies are added in fixed point, which is exact in any order.
constexpr double FRACTION_SCALE = 1ull << 40;
// A warp lists up to LIST_LENGTH neighbours in dynamic shared memory, and loads UNROLL at a time.
constexpr int LIST_LENGTH = 128, UNROLL = 8;
constexpr int QUEUE_CAPACITY = 4096;

template <int MODE>
__device__ __forceinline__ double add_counts(double a, double b) {
  return MODE == LOGARITHMS ? fmax(a, b) + log(1 + exp(-fabs(a - b))) : a + b;
}

// The nodes of one level: a bit for each node, and for each such node its lanes.
struct Frontier {
  u64* bitmap;
  u32* lanes;

  __device__ __forceinline__ void insert(int node, u32 node_lanes) const {
    atomicOr(bitmap + node / 64, 1ull << node % 64);
    lanes[node] = node_lanes;
  }
};

// Returns those of `lanes` in which `node` has a neighbour on `frontier`, and sets `sum` to the
// sum of these neighbours' `values`. The neighbours are listed first, so that the loads of their
// values are independent of each other.
template <int MODE>
__device__ __forceinline__ u32 gather_neighbours(const Graph& graph, int node, u32 lanes,
                                                 const Frontier& frontier, const double* values,
                                                 double& sum) {
  extern __shared__ uint2 lists[];
  uint2* list = lists + threadIdx.x / WARP * LIST_LENGTH;
  const int lane = threadIdx.x % WARP;
  const u32 lane_bit = 1u << lane;
  constexpr double ZERO = MODE == LOGARITHMS ? LOG_ZERO : 0.0;
  int length = 0;
  u32 found_lanes = 0;
  sum = ZERO;

  const auto append_neighbours = [&](u32 neighbour, u32 neighbour_lanes) {
    const u32 hits = __ballot_sync(ALL_LANES, neighbour_lanes != 0);
    if (neighbour_lanes)
      list[length + __popc(hits & (lane_bit - 1))] = make_uint2(neighbour, neighbour_lanes);
    length += __popc(hits);
  };
  const auto flush_list = [&] {
    if (lane < UNROLL) list[length + lane] = make_uint2(0, 0);
    __syncwarp();
    const double* lane_values = values + lane;
#pragma unroll 1
    for (int k = 0; k < length; k += UNROLL) {
      double terms[UNROLL];
#pragma unroll
      for (int i = 0; i < UNROLL; ++i) {
        const uint2 entry = list[k + i];
        terms[i] = entry.y & lane_bit ? lane_values[u64(entry.x) * WARP] : ZERO;
      }
#pragma unroll
      for (int i = 0; i < UNROLL; ++i) sum = add_counts<MODE>(sum, terms[i]);
    }
    __syncwarp();
    length = 0;
  };

  const i64 start = graph.starts[node];
  const int word_count = graph.starts[node + 1] - start;
#pragma unroll 1
  for (int k = lane; k - lane < word_count; k += WARP) {
    const int column = k < word_count ? graph.columns[start + k] : 0;
    const u64 word = k < word_count ? graph.words[start + k] & frontier.bitmap[column] : 0;
#pragma unroll 1
    for (u32 pending = __ballot_sync(ALL_LANES, word != 0); pending; pending &= pending - 1) {
      const int owner = __ffs(pending) - 1;
      const u32 neighbour = 64 * __shfl_sync(ALL_LANES, column, owner) + lane;
      const u64 bits = __shfl_sync(ALL_LANES, word, owner);
      const u32 low = u32(bits) & lane_bit ? frontier.lanes[neighbour] & lanes : 0;
      const u32 high = u32(bits >> WARP) & lane_bit ? frontier.lanes[neighbour + WARP] & lanes : 0;
      found_lanes |= low | high;
      if (MODE == DISTANCES) continue;
      append_neighbours(neighbour, low);
      append_neighbours(neighbour + WARP, high);
      if (length > LIST_LENGTH - 64 - UNROLL) flush_list();
    }
  }
  if constexpr (MODE == DISTANCES) {
    return reduce_lanes(found_lanes, [](u32 a, u32 b) { return a | b; });
  } else {
    if (length) flush_list();
    return __ballot_sync(ALL_LANES, sum > ZERO);
  }
}

__shared__ u16 queue[QUEUE_CAPACITY];
__shared__ int queue_length, queue_position;

// Adds `step` to `counter` once for the warp, and returns its previous value.
__device__ __forceinline__ int advance_counter(int* counter, int step) {
  return __shfl_sync(ALL_LANES, threadIdx.x % WARP ? 0 : atomicAdd(counter, step), 0);
}

// Calls `visit(node)` with an entire warp for each selected node of this block.
template <class Predicate, class Visitor>
__device__ __forceinline__ void visit_nodes(int node_count, Predicate is_selected, Visitor visit) {
  const int lane = threadIdx.x % WARP;
  const int per_block = ((node_count + WARP - 1) / WARP + gridDim.y - 1) / gridDim.y * WARP;
  const int block_stop = min(i64(node_count), i64(blockIdx.y + 1) * per_block);
  for (int first = blockIdx.y * per_block; first < block_stop; first += QUEUE_CAPACITY) {
    if (threadIdx.x == 0) queue_length = queue_position = 0;
    __syncthreads();
    const int count = min(block_stop - first, QUEUE_CAPACITY);
#pragma unroll 1
    for (int offset = threadIdx.x; offset - lane < count; offset += blockDim.x) {
      const bool is_queued = offset < count && is_selected(first + offset);
      const u32 queued = __ballot_sync(ALL_LANES, is_queued);
      if (!queued) continue;
      const int slot = advance_counter(&queue_length, __popc(queued));
      if (is_queued) queue[slot + __popc(queued & ((1u << lane) - 1))] = offset;
    }
    __syncthreads();
    while (true) {
      const int slot = advance_counter(&queue_position, 1);
      if (slot >= queue_length) break;
      visit(first + queue[slot]);
    }
    __syncthreads();
  }
}

// Runs the forward levels `first_level` to `last_level`, or until one is empty, and then the
// backward levels from the last one found (at most `first_backward`) down to `last_backward`.
//
// Batch `first_batch + blockIdx.x` counts through the networks, each with `source_count` sources.
// `sources` is (networks, source_count), or null for all nodes: then a dependency includes only
// the paths that end at a node above their source.
//
// Zeroed by the caller:
//   masks (batches, 4, nodes): visited lanes, the level to return at, and two frontiers' lanes
//   bitmaps (batches, 9, words): three each of candidates, forward and backward frontiers; a
//     level reads one, writes the next and clears the third
//   sums (4, networks, nodes): see PathSums; squares (networks, nodes) or null
//   source_sums (2, networks, source_count) or null
//   status (networks + 1): each network's last level, and whether a count passed `max_path_count`
// Uninitialised, or null if not needed: depths and values, (batches, nodes, 32).
template <int MODE>
__global__ void __launch_bounds__(MODE == COUNTS ? 1024 : 256, 1)
search_paths(const i64* starts, const int* columns, const u64* words, int network_count,
             int node_count, const int* sources, int source_count, int first_batch,
             double max_path_count, u32* masks, u64* bitmaps, int* depths, double* values,
             i64* sums, double* squares, i64* source_sums, int* status, int first_level,
             int last_level, int first_backward, int last_backward) {
  const int lane = threadIdx.x % WARP, word_count = (node_count + 63) / 64;
  const int batches_per_network = (source_count + WARP - 1) / WARP;
  const int network = (first_batch + blockIdx.x) / batches_per_network;
  const int first_source = (first_batch + blockIdx.x) % batches_per_network * WARP;
  const Graph graph = select_network(starts, columns, words, node_count, network);
  const i64 batch_offset = i64(blockIdx.x) * node_count;
  u32 *visited = masks + 4 * batch_offset, *return_levels = visited + node_count;
  if (depths) depths += batch_offset * WARP;
  if (MODE != DISTANCES) values += batch_offset * WARP;

  const auto get_bitmap = [&](int kind, int level) {
    return bitmaps + (9 * i64(blockIdx.x) + 3 * kind + level % 3) * word_count;
  };
  const auto clear_bitmap = [&](u64* bitmap) {
#pragma unroll 1
    for (int k = blockIdx.y * blockDim.x + threadIdx.x; k < word_count; k += gridDim.y * blockDim.x)
      bitmap[k] = 0;
  };
  const auto get_frontier = [&](int kind, int level) {
    return Frontier{get_bitmap(kind, level), visited + i64(2 + level % 2) * node_count};
  };
  const auto add_to_sum = [&](int row, int node, i64 term) {
    atomicAdd((u64*)sums + (i64(row) * network_count + network) * node_count + node, u64(term));
  };
  const auto mark_neighbours = [&](int node, int level) {
    u64* candidates = get_bitmap(0, level);
#pragma unroll 1
    for (i64 k = graph.starts[node] + lane; k < graph.starts[node + 1]; k += WARP)
      atomicOr(candidates + graph.columns[k], graph.words[k]);
  };

  int level = first_level;
  if (level == 0) {
    const int stop = blockIdx.y ? 0 : min(WARP, source_count - first_source);
#pragma unroll 1
    for (int k = threadIdx.x / WARP; k < stop; k += blockDim.x / WARP) {
      const int node = sources ? sources[i64(network) * source_count + first_source + k]
                               : first_source + k;
      mark_neighbours(node, 1);
      if (lane != k) continue;
      // Sources may repeat, so several warps may write to one node.
      const Frontier frontier = get_frontier(1, 0);
      atomicOr(frontier.bitmap + node / 64, 1ull << node % 64);
      atomicOr(frontier.lanes + node, 1u << lane);
      atomicOr(visited + node, 1u << lane);
      if (depths) depths[i64(node) * WARP + lane] = 0;
      if (MODE != DISTANCES) values[i64(node) * WARP + lane] = MODE == COUNTS;
    }
    level = 1;
  }

  for (; level <= last_level; ++level) {
    const u64* candidates = get_bitmap(0, level);
    clear_bitmap(get_bitmap(0, level + 2));
    clear_bitmap(get_bitmap(1, level + 1));
    int reached_count = 0;
    const auto is_candidate = [&](int node) {
      return (candidates[node / 64] >> node % 64 & 1) && visited[node] != ALL_LANES;
    };
    visit_nodes(node_count, is_candidate, [&](int node) {
      double count;
      const u32 old_lanes = visited[node];
      const u32 lanes = gather_neighbours<MODE>(graph, node, ~old_lanes,
                                                get_frontier(1, level - 1), values, count);
      if (!lanes) return;
      mark_neighbours(node, level + 1);
      if (lanes >> lane & 1) {
        ++reached_count;
        if (depths) depths[i64(node) * WARP + lane] = level;
        if (MODE != DISTANCES) values[i64(node) * WARP + lane] = count;
        if (MODE == COUNTS && count > max_path_count) status[network_count] = 1;
      }
      if (lane == 0) {
        get_frontier(1, level).insert(node, lanes);
        visited[node] = old_lanes | lanes;
        return_levels[node] = level;
        add_to_sum(0, node, __popc(lanes));
        add_to_sum(1, node, i64(__popc(lanes)) * level);
      }
    });
    if (source_sums && reached_count) {
      u64* totals = (u64*)source_sums + i64(network) * source_count + first_source + lane;
      atomicAdd(totals, u64(reached_count));
      atomicAdd(totals + i64(network_count) * source_count, u64(reached_count) * level);
    }
    if (!__syncthreads_or(reached_count)) break;
    if (threadIdx.x == 0) atomicMax(status + network, level);
  }

  // The backward pass replaces each count by (1 + dependency) / count. The 1 is omitted where no
  // counted path ends, and a lane in which the result is zero stays off the frontier.
  level = MODE == DISTANCES ? 0 : min(level - 1, first_backward);
  for (; level >= last_backward; --level) {
    clear_bitmap(get_bitmap(2, level + 2));
    const auto is_on_level = [&](int node) { return return_levels[node] == u32(level); };
    visit_nodes(node_count, is_on_level, [&](int node) {
      const i64 index = i64(node) * WARP + lane;
      const int depth = visited[node] >> lane & 1 ? depths[index] : 0;
      const bool is_target = depth == level && (sources || node > first_source + lane);
      double successors, dependency = 0;
      u32 lanes = gather_neighbours<MODE>(graph, node, __ballot_sync(ALL_LANES, depth == level),
                                          get_frontier(2, level + 1), values, successors);
      const bool has_successors = lanes != 0;
      lanes |= __ballot_sync(ALL_LANES, is_target);
      if (lanes >> lane & 1) {
        const double count = values[index];
        dependency = MODE == LOGARITHMS ? exp(count + successors) : count * successors;
        if (is_target)
          successors = add_counts<MODE>(MODE == LOGARITHMS ? -count : 1 / count, successors);
        values[index] = successors;
      }
      const int next_level =
          reduce_lanes(depth < level ? depth : 0, [](int a, int b) { return max(a, b); });
      if (lane == 0) {
        return_levels[node] = next_level;
        if (lanes) get_frontier(2, level).insert(node, lanes);
      }
      if (!has_successors) return;
      const double total = sum_lanes(dependency), integer_part = floor(total);
      const double square = squares ? sum_lanes(dependency * dependency) : 0;
      if (lane == 0) {
        add_to_sum(2, node, __double2ll_rn(integer_part));
        add_to_sum(3, node, __double2ll_rn((total - integer_part) * FRACTION_SCALE));
        if (squares) atomicAdd(squares + i64(network) * node_count + node, square);
      }
    });
  }
}
