// Parting a vector's lanes by a comparison.
#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

#ifdef OPSMITH_AVX512
// Bit i is set if lane i of `a` is the lower.
OPSMITH_INLINE unsigned lower_lanes(Vec<std::int64_t> a, Vec<std::int64_t> b) {
  return _mm512_cmpgt_epi64_mask((__m512i)b, (__m512i)a);
}

struct PartedLanes {
  std::uint32_t sources[256];  // A nibble for each lane.
};

inline constexpr PartedLanes kPartedLanes = [] {
  PartedLanes table{};
  for (int chosen = 0; chosen < 256; ++chosen) {
    for (int lane = 0, front = 0, back = 7; lane < 8; ++lane) {
      table.sources[chosen] |= lane << 4 * (chosen >> lane & 1 ? front++ : back--);
    }
  }
  return table;
}();

// The lanes whose bits are set, in their order, and then the others, reversed.
OPSMITH_INLINE Vec<std::int64_t> part_lanes(Vec<std::int64_t> v, unsigned chosen) {
  constexpr Vec<std::uint32_t> kShifts{0, 0, 4, 0, 8, 0, 12, 0, 16, 0, 20, 0, 24, 0, 28, 0};
  const Vec<std::uint32_t> sources = splat(kPartedLanes.sources[chosen]) >> kShifts;
  return (Vec<std::int64_t>)_mm512_permutexvar_epi64((__m512i)sources, (__m512i)v);
}
#endif

}  // namespace OPSMITH_ISA
}  // namespace opsmith
