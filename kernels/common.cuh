#pragma once
// NVRTC has no <stdint.h>, so the index widths are spelled out here.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// Returns sum + step * step. Only float32 may be fused: float64 must round as on the CPU.
__device__ __forceinline__ float add_square(float sum, float step) { return sum + step * step; }
__device__ __forceinline__ double add_square(double sum, double step) {
  return __dadd_rn(sum, __dmul_rn(step, step));
}

// Returns a word whose bits are set from `position` up: all if it is negative, none past the end.
template <typename Word>
__device__ __forceinline__ Word mask_bits_from(i64 position) {
  return position >= 8 * (i64)sizeof(Word) ? 0 : ~Word(0) << max(position, 0ll);
}
