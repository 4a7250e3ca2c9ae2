// The sigmoid and tanh, for `activation` and for the gates of recurrent cells.
#pragma once

#include "simd/maths.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Taylor's series of tanh(x) / x, in powers of x^2. It follows from tanh' = 1 - tanh^2.
template <int kCount>
constexpr Polynomial<kCount> tanh_series() {
  Polynomial<kCount> series{{1}};
  double* const c = series.coefficients;
  for (int i = 1; i < kCount; ++i) {
    for (int j = 0; j < i; ++j) c[i] -= c[j] * c[i - 1 - j] / (2 * i + 1);
  }
  return series;
}

// With x = n ln 2 / 2 + r, the first term's tanh is (2^n - 1) / (2^n + 1) and r's is a short
// series. The rule for the tanh of a sum joins them with one division.
template <class V>
OPSMITH_INLINE V hyperbolic_tangent(V x) {
  using T = Lane<V>;
  using Format = FloatFormat<T>;
  constexpr auto kSeries = tanh_series<kIsSingle<T> ? 4 : 9>();
  // Adding this rounds to an integer, and leaves 2^n's exponent in the lowest bits.
  constexpr T kRounder =
      static_cast<T>(std::int64_t{3} << (Format::kMantissaBits - 1)) + Format::kBias;
  x = smaller(splat<T>(20), larger(splat<T>(-20), x));
  const V rounded = fma(x, splat<T>(2 / kLn2), splat(kRounder));
  const V r = fma(rounded - kRounder, splat<T>(-kLn2 / 2), x), of_r = r * kSeries(r * r);
  const V power = (V)((Vec<std::make_unsigned_t<IntegerLike<T>>>)rounded << Format::kMantissaBits);
  const V sum = 1 + power, difference = 1 - power;
  return fma(of_r, sum, -difference) / fma(-of_r, difference, sum);
}

template <class V>
OPSMITH_INLINE V decay(V x) {
  return exp_of_negative(negative_magnitude(x));
}

template <class V>
OPSMITH_INLINE V sigmoid(V x) {
  const V e = decay(x);
  return (bits_of(x) < 0 ? e : splat<Lane<V>>(1)) / (1 + e);
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
