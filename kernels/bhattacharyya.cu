// Pairwise Bhattacharyya sums of mapograms: out[i, j] = sum over k of rows[i, k] * rows[j, k].
//
// A block computes one square tile on or above the diagonal. If the tiles are too few to fill the
// device, grid.y splits the terms into slices with one output each, so the order of summation is
// fixed. A launch adds `slice_length` terms per slice, from `first_term` on, to these outputs;
// sum_slices then adds the outputs and mirrors the upper triangle.
#include "common.cuh"

// Returns the first row (x) and the first column (y) of this block's tile.
__device__ __forceinline__ int2 locate_tile(int row_count, int tile_size) {
  int offset = blockIdx.x, tile_row = 0;
  for (int side = (row_count + tile_size - 1) / tile_size; offset >= side - tile_row; ++tile_row)
    offset -= side - tile_row;
  return make_int2(tile_row * tile_size, (tile_row + offset) * tile_size);
}

template <typename T>
__device__ __forceinline__ void add_to_slice(T sum, int i, int j, int row_count, int first_term,
                                             T* slice) {
  if (i >= row_count || j >= row_count) return;
  T& entry = slice[(i64)i * row_count + j];
  entry = first_term == 0 ? sum : entry + sum;
}

// Each of SIDE x SIDE threads accumulates 2 x 2 patches, whose side is one 16-byte vector.
constexpr int SIDE = 16;
constexpr int DEPTH = 8;  // terms per stage: one 32-byte sector of each row

// Unblurred mapograms are bits, so their product is a population count.
__device__ __forceinline__ u32 add_product(u32 sum, u32 a, u32 b) { return sum + __popc(a & b); }
template <typename T>
__device__ __forceinline__ T add_product(T sum, T a, T b) {
  return sum + a * b;
}

template <typename T>
struct __align__(16) Vector {
  static constexpr int SIZE = 16 / sizeof(T);
  T values[SIZE];
};

template <typename T>
__global__ void __launch_bounds__(SIDE* SIDE, 2)
    multiply_rows(const T* __restrict__ terms, int row_count, int term_count, int first_term,
                  int slice_length, T* __restrict__ slices) {
  constexpr int PATCH = Vector<T>::SIZE, THREAD_TILE = 2 * PATCH, TILE = SIDE * THREAD_TILE;
  constexpr int STRIDE = SIDE * SIDE / DEPTH, LOADS = TILE / STRIDE;
  // Two stages need one barrier per step. The padding avoids bank conflicts in the stores.
  __shared__ Vector<T> staged[2][2][DEPTH][2 * SIDE + 1];

  const int2 tile = locate_tile(row_count, TILE);
  const int begin = first_term + blockIdx.y * slice_length;
  const int end = min(term_count - begin, slice_length) + begin;
  const int thread = threadIdx.y * SIDE + threadIdx.x, term = thread % DEPTH, row = thread / DEPTH;

  T prefetched[2][LOADS];
  auto prefetch_terms = [&](int k) {
#pragma unroll
    for (int operand = 0; operand < 2; ++operand) {
      // One incremented pointer: an address per load would spill registers.
      const int first_row = (operand ? tile.y : tile.x) + row;
      const T* source = terms + ((i64)first_row * term_count + k + term);
      const int remaining_rows = k + term < end ? row_count - first_row : 0;
#pragma unroll
      for (int n = 0; n < LOADS; ++n, source += (i64)STRIDE * term_count)
        prefetched[operand][n] = n * STRIDE < remaining_rows ? *source : T(0);
    }
  };

  T sums[THREAD_TILE][THREAD_TILE] = {};
  prefetch_terms(begin);
  for (int k = begin, stage = 0; k < end; k += DEPTH, stage ^= 1) {
#pragma unroll
    for (int operand = 0; operand < 2; ++operand)
#pragma unroll
      for (int n = 0; n < LOADS; ++n) {
        const int i = row + n * STRIDE;
        staged[stage][operand][term][i / PATCH].values[i % PATCH] = prefetched[operand][n];
      }
    __syncthreads();
    prefetch_terms(k + DEPTH);
#pragma unroll 2
    for (int d = 0; d < DEPTH; ++d) {
      const Vector<T>*rows = staged[stage][0][d], *columns = staged[stage][1][d];
      const Vector<T> a[2] = {rows[threadIdx.y], rows[SIDE + threadIdx.y]};
      const Vector<T> b[2] = {columns[threadIdx.x], columns[SIDE + threadIdx.x]};
#pragma unroll
      for (int m = 0; m < THREAD_TILE; ++m)
#pragma unroll
        for (int n = 0; n < THREAD_TILE; ++n)
          sums[m][n] = add_product(sums[m][n], a[m / PATCH].values[m % PATCH],
                                   b[n / PATCH].values[n % PATCH]);
    }
  }

  slices += (i64)blockIdx.y * row_count * row_count;
#pragma unroll
  for (int m = 0; m < THREAD_TILE; ++m) {
    const int i = tile.x + (m / PATCH * SIDE + threadIdx.y) * PATCH + m % PATCH;
    if (i >= row_count) return;  // a branch per row: hoisting all loads would spill registers
#pragma unroll
    for (int n = 0; n < THREAD_TILE; ++n)
      add_to_slice(sums[m][n], i, tile.y + (n / PATCH * SIDE + threadIdx.x) * PATCH + n % PATCH,
                   row_count, first_term, slices);
  }
}

// Writes the symmetric sum of the slices' upper triangles to `out`, which may be the only slice.
template <typename T>
__global__ void sum_slices(const T* slices, int slice_count, int row_count, T* out) {
  const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i > j || j >= row_count) return;
  double sum = 0;
  for (int slice = 0; slice < slice_count; ++slice)
    sum += slices[((i64)slice * row_count + i) * row_count + j];
  out[(i64)i * row_count + j] = out[(i64)j * row_count + i] = (T)sum;
}

// Converts sums of products to similarities; see convert_products in primitives/fields.py.
// `out` may overlay `products`, so `diagonal` is a copy.
template <typename Product, typename T>
__global__ void convert_products(const Product* products, const Product* __restrict__ diagonal,
                                 int row_count, const double* __restrict__ sizes, T* out) {
  const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= row_count || j >= row_count) return;
  double value = products[(i64)i * row_count + j];
  if constexpr (Product(0.5) == 0) {
    value /= sqrt(max(sizes[i], 1.0) * max(sizes[j], 1.0));
  } else {
    auto get_offset = [&](int k) { return diagonal[k] - double(sizes[k] > 0); };
    value = min(max(value - (get_offset(i) + get_offset(j)) / 2, 0.0), 1.0);
  }
  out[(i64)i * row_count + j] = i == j ? T(1) : T(value);
}
