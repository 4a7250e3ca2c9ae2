#pragma once

#include "simd/formats.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Leaves the sum of the lanes of vector i in lane i of the array, added up as sum_of_lanes does.
template <int kCount, int kWidth, class V>
OPSMITH_INLINE void sum_each_vector(V* v) {
  if constexpr (kWidth > 1) {
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const V next = v[i + 1 < kCount ? i + 1 : i];
      v[i / 2] = every_other<0>(v[i], next) + every_other<1>(v[i], next);
    }
    sum_each_vector<(kCount + 1) / 2, kWidth / 2>(v);
  }
}

// Longer dot products are summed in double, from pieces of this length.
template <class T>
constexpr Index kDotBlock = 256 * kLanes<T>;

// The dot products of k values from each of kA rows of `a` with each of kB rows of `b`. A product's
// value does not depend on the tile that it is computed in. `a` may be stored in any format.
// `fetch()` is called with each vector of a row.
template <int kA, int kB, class T>
class DotProducts {
 public:
  template <class Stored, class Fetch = std::nullptr_t>
  OPSMITH_INLINE DotProducts(const Stored* a, Index a_stride, const T* b, Index b_stride, Index k,
                             Fetch&& fetch = nullptr) {
    V sums[kA * kB] = {};
    const auto step = [&](Index at, Index lanes) {
      V right[kB];
      OPSMITH_UNROLL
      for (int j = 0; j < kB; ++j) right[j] = load_up_to(b + j * b_stride + at, lanes);
      OPSMITH_UNROLL
      for (int i = 0; i < kA; ++i) {
        const V left = load_converted<T>(a + i * a_stride + at, lanes);
        OPSMITH_UNROLL
        for (int j = 0; j < kB; ++j) sums[i * kB + j] = fma(left, right[j], sums[i * kB + j]);
      }
    };
    Index at = 0;
    for (; at + kW <= k; at += kW) {
      if constexpr (!std::is_null_pointer_v<Fetch>) fetch();
      step(at, kW);
    }
    if (at < k) step(at, k - at);
    sum_each_vector<kA * kB, kW>(sums);
    OPSMITH_UNROLL
    for (int i = 0; i < kA * kB; i += kW) store(values_ + i, sums[i / kW]);
  }

  T operator()(int i, int j) const { return values_[i * kB + j]; }

 private:
  using V = Vec<T>;
  static constexpr int kW = kLanes<T>;
  T values_[round_up(kA * kB, kW)];
};

// Adds the dot product of row i of `a` and row j of `b` to totals[i][j]. All rows are k long and
// `stride` apart.
template <int kA, int kB, class T>
OPSMITH_INLINE void add_dot_products(const T* a, const T* b, Index stride, Index k,
                                     double (&totals)[kA][kB]) {
  for (Index at = 0; at < k; at += kDotBlock<T>) {
    const DotProducts<kA, kB, T> products(a + at, stride, b + at, stride,
                                          min(kDotBlock<T>, k - at));
    OPSMITH_UNROLL
    for (int i = 0; i < kA * kB; ++i) totals[i / kB][i % kB] += products(i / kB, i % kB);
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
