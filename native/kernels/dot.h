#pragma once

#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Memory to fetch while the products are computed: `step` more bytes with each vector of a row.
struct Ahead {
  const char* next;
  Index step;
};

// Adds the dot product of row i of `a` and row j of `b` to totals[i][j]. All rows are k long and
// `stride` apart. A product's value does not depend on the tile that it is computed in.
template <int kA, int kB, class T, class Fetch = std::nullptr_t>
OPSMITH_INLINE void add_dot_products(const T* a, const T* b, Index stride, Index k,
                                     double (&totals)[kA][kB], Fetch ahead = nullptr) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>, kBlock = 256 * kW;
  for (Index begin = 0; begin < k; begin += kBlock) {
    V sums[kA][kB] = {};
    const auto step = [&](Index at, Index lanes) {
      V right[kB];
      OPSMITH_UNROLL
      for (int j = 0; j < kB; ++j) right[j] = load_up_to(b + j * stride + at, lanes);
      OPSMITH_UNROLL
      for (int i = 0; i < kA; ++i) {
        const V left = load_up_to(a + i * stride + at, lanes);
        OPSMITH_UNROLL
        for (int j = 0; j < kB; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
      }
    };
    const Index end = min(k, begin + kBlock);
    Index at = begin;
    for (; at + kW <= end; at += kW) {
      if constexpr (std::is_same_v<Fetch, Ahead>) {
        prefetch(ahead.next);
        if constexpr (kVectorBytes == 64) prefetch(ahead.next + 64);
        ahead.next += ahead.step;
      }
      step(at, kW);
    }
    if (at < end) step(at, end - at);
    OPSMITH_UNROLL
    for (int i = 0; i < kA; ++i) {
      OPSMITH_UNROLL
      for (int j = 0; j < kB; ++j) totals[i][j] += sum_of_lanes(sums[i][j])[0];
    }
  }
}

template <class T>
OPSMITH_INLINE double dot(const T* a, const T* b, Index k) {
  double total[1][1] = {};
  add_dot_products(a, b, 0, k, total);
  return total[0][0];
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
