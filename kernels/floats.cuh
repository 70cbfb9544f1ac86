#pragma once
#include "common.cuh"

// Converts to float64 exactly. CuPy compiles with -ftz=true, under which a cast or a comparison
// reads a float32 subnormal as zero.
__device__ inline double to_double(double value) { return value; }
__device__ inline double to_double(float value) {
  const int bits = __float_as_int(value);
  if (bits & 0x7f800000) return value;
  return (bits & 0x007fffff) * (bits < 0 ? -0x1p-149 : 0x1p-149);
}
