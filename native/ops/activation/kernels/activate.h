// The activations for other kernels. Most are calls, since each would otherwise hold all of them.
// They give 0 under the smallest normal number in any mode of the CPU, which a product may not set.
#pragma once

#include "ops/activation/kernels/type.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class T>
constexpr T kSmallestNormal = kIsSingle<T> ? 0x1p-126 : 0x1p-1022;

template <class V>
OPSMITH_INLINE V flushed(V x) {
  return magnitude(x) < kSmallestNormal<Lane<V>> ? V{} : x;
}

// relu, flushed.
template <class V>
OPSMITH_INLINE V rectified(V x) {
  return x < kSmallestNormal<Lane<V>> ? V{} : x;
}

// Not flushed.
template <class V>
OPSMITH_INLINE V hard_swish(V x) {
  using T = Lane<V>;
  x = larger(splat<T>(-3), x);
  return x * (smaller(splat<T>(6), x + 3) * (T{1} / 6));
}

template <class T>
Vec<T> activate(ActivationType type, Vec<T> x);

// In place. This is the faster for more than a few vectors.
template <class T>
void activate_rows(ActivationType type, T* y, Index stride, Index rows, Index count);

}  // namespace OPSMITH_ISA
}  // namespace opsmith
