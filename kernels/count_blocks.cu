// Recurrences in square blocks. A thread reads one word of `thread_rows` rows, so a warp's loads
// coalesce and a block's counter receives one atomic addition for all of those rows.
#include "common.cuh"

// `row_offset` is the strip's first row within its row of blocks.
__global__ void count_blocks(const u64* __restrict__ bits, int row_count, int words,
                             int thread_rows, int row_offset, int block_size, int block_columns,
                             u64* counts) {
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x, begin = index / words * thread_rows;
  const int word = int(index % words), end = int(min(begin + thread_rows, i64(row_count)));
  if (begin >= row_count) return;
  u64 remaining = ~0ull;
  for (int block = 64 * word / block_size; remaining && block < block_columns; ++block) {
    const i64 edge = i64(block + 1) * block_size - 64 * word;
    const u64 mask = edge >= 64 ? remaining : remaining & ~(~0ull << edge);
    remaining ^= mask;
    for (int row = int(begin); row < end;) {
      const i64 block_row = (row_offset + row) / block_size;
      const int stop = int(min(i64(end), (block_row + 1) * block_size - row_offset));
      u32 sum = 0;
      for (; row < stop; ++row) sum += __popcll(bits[i64(row) * words + word] & mask);
      if (sum) atomicAdd(counts + block_row * block_columns + block, u64(sum));
    }
  }
}
