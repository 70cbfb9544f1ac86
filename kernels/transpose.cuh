#pragma once
#include "common.cuh"

// Transposes the 32 x 32 bits that a warp holds, one row per lane.
__device__ inline u32 transpose_bits(u32 cells, int lane) {
  cells = __byte_perm(cells, __shfl_xor_sync(ALL_LANES, cells, 16), lane & 16 ? 0x3276 : 0x5410);
  cells = __byte_perm(cells, __shfl_xor_sync(ALL_LANES, cells, 8), lane & 8 ? 0x3715 : 0x6240);
  u32 mask = 0x0f0f0f0fu;
#pragma unroll
  for (int step = 4; step; step /= 2, mask ^= mask << step) {
    const u32 other = __shfl_xor_sync(ALL_LANES, cells, step);
    const u32 rotated = __funnelshift_r(other, other, lane & step ? step : 32 - step);
    const u32 retained = lane & step ? ~mask : mask;
    cells = (cells & retained) | (rotated & ~retained);
  }
  return cells;
}
