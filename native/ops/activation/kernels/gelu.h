// The two GELUs, which both `activation` and `leaky_relu` have.
#pragma once

#include "simd/normal.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Each GELU is max(x, 0) - |x| * tail(|x|). Bounding |x| keeps inf * 0 out of that.
template <class V>
OPSMITH_INLINE V bounded_magnitude(V x) {
  return smaller(splat<Lane<V>>(kNormalReach), magnitude(x));
}

template <class T>
struct ExactGelu {
  using V = Vec<T>;

  static V value(V x) {
    const V size = bounded_magnitude(x);
    const NormalTail<V> tail(size);
    return fma(-size * tail.ratio, tail.bell, larger(V{}, x));
  }
  static V derivative(V x) {
    const V size = bounded_magnitude(x);
    const NormalTail<V> tail(size);
    const V on_the_left = tail.bell * fma(size, splat(-tail.kPeak), tail.ratio);
    return blend(bits_of(x), on_the_left, 1 - on_the_left);
  }
};

// (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel for negative z.
template <class T>
struct ApproximateGelu {
  using V = Vec<T>;
  static constexpr T kLinear = 1.5957691216057308, kCubic = 0.044715 * 1.5957691216057308;

  template <int kLift = 0>
  static V odds(V size) {
    return exp_of_negative<kLift>(size * fma(size * size, splat(-kCubic), splat(-kLinear)));
  }
  static V value(V x) {
    const V size = bounded_magnitude(x), e = odds<6>(size);
    return larger(V{}, x) - size * e / (64 + e);
  }
  static V derivative(V x) {
    const V size = bounded_magnitude(x), e = odds(size), inverse = 1 / (1 + e);
    const V rate = size * fma(size * size, splat(-3 * kCubic), splat(-kLinear));
    const V on_the_left = e * inverse * fma(rate, inverse, splat<T>(1));
    return blend(bits_of(x), on_the_left, 1 - on_the_left);
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
