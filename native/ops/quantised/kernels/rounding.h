// What the rounding of weights and that of data share.
#pragma once

#include "ops/common/kernels/loops.h"
#include "simd/byte_dot.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

using Singles = Vec<float>;

// NaN if there is one: as integers, NaNs lie beyond infinity.
OPSMITH_INLINE float largest_magnitude(const float* values, Index count) {
  Ints largest{};
  for_each_vector<float>(count, [&](Index at, Index lanes) {
    largest = larger(largest, bits_of(magnitude(load_up_to(values + at, lanes))));
  });
  return ((Singles)largest_lane(largest))[0];
}

OPSMITH_INLINE Singles limited(Singles values, float low, float high) {
  return smaller(larger(values, splat(low)), splat(high));
}

// Ties go away from zero, whatever the caller's rounding mode.
OPSMITH_INLINE Ints nearest(Singles values) {
  const Ints half = (bits_of(values) & bits_of(-Singles{})) | bits_of(splat(0.5f));
  return __builtin_convertvector(values + (Singles)half, Ints);
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
