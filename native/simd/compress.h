// Keeping only a vector's lanes that are not zero.
#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Stores those lanes of `v` side by side, and the same lanes of `labels` as 16 bits. Returns their
// number. It may write a whole vector of each.
OPSMITH_INLINE Index store_nonzeros(Vec<float> v, Bits<float> labels, float* values,
                                    std::uint16_t* kept_labels) {
  const unsigned chosen = lane_bits(v != 0);
#ifdef OPSMITH_AVX512
  using Narrow = VectorOf<std::uint16_t, 32>;
  store(values, (Vec<float>)_mm512_maskz_compress_ps(chosen, v));
  *reinterpret_cast<Narrow::Unaligned*>(kept_labels) = __builtin_convertvector(
      (Bits<float>)_mm512_maskz_compress_ps(chosen, (Vec<float>)labels), Narrow::Type);
  return __builtin_popcount(chosen);
#else
  Index count = 0;
  OPSMITH_UNROLL
  for (int lane = 0; lane < kLanes<float>; ++lane) {
    values[count] = v[lane];
    kept_labels[count] = labels[lane];
    count += chosen >> lane & 1;
  }
  return count;
#endif
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
