// Float64 distances, one per thread. Writing them limits the speed, so nothing is tiled.
#include "states.cuh"

// The SplitMix64 generator's output at position `index` (Steele, Lea and Flood, 2014).
__device__ inline u64 hash_index(u64 index) {
  u64 bits = (index + 1) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
  return bits ^ bits >> 31;
}

// Writes `cell_count` distances per plot: consecutive rows from `first_row`, or pseudo-random cells
// if `first_row` is negative. Cells with |j - i| < theiler give NaN.
__global__ void compute_distances(i64 first_block, const double* __restrict__ a,
                                  const double* __restrict__ b, int batch, int n, int m, int dim,
                                  int metric, int first_row, int theiler, i64 cell_count,
                                  double* __restrict__ distances) {
  const i64 index = (first_block + blockIdx.x) * blockDim.x + threadIdx.x;
  const i64 item = index / cell_count, cell = index % cell_count;
  if (item >= batch) return;
  const u64 random = hash_index(cell);
  const int i = first_row < 0 ? int(__umulhi(u32(random), n)) : int(first_row + cell / m);
  const int j = first_row < 0 ? int(__umulhi(u32(random >> 32), m)) : int(cell % m);
  const double distance = compute_exact_distance(a + locate_state(item, n, dim, i),
                                                 b + locate_state(item, m, dim, j), dim, metric);
  distances[index] = abs(j - i) < theiler ? double(__int_as_float(0x7fc00000)) : distance;
}
