#pragma once

#include "simd/maths.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// log(x) for x >= 0, with its relative accuracy kept near 1. `T` is the precision that is wanted,
// which may be less than the vector's.
template <class T, class V>
OPSMITH_INLINE V logarithm(V x) {
  using U = Lane<V>;
  using Format = FloatFormat<U>;
  constexpr auto kSeries = atanh_series<kIsSingle<T> ? 6 : 11>();
  constexpr IntegerLike<U> kUnit = IntegerLike<U>{1} << Format::kMantissaBits;
  // A subnormal number has no exponent to read.
  const auto is_tiny = x < U{0x1p-100};
  const auto bits = bits_of(magnitude(is_tiny ? x * U{0x1p60} : x));
  V mantissa = (V)((bits & (kUnit - 1)) | bits_of(splat<U>(1)));
  const V field = (V)(bits >> Format::kMantissaBits | bits_of(splat<U>(kUnit)));
  V exponent = field - static_cast<U>(kUnit + Format::kBias) - (is_tiny ? splat<U>(60) : V{});
  const auto is_high = mantissa > U{1.4142};
  exponent = is_high ? exponent + 1 : exponent;
  mantissa = is_high ? mantissa * U{0.5} : mantissa;
  const V ratio = (mantissa - 1) / (mantissa + 1);
  const V result = fma(exponent, splat<U>(kLn2), ratio * kSeries(ratio * ratio));
  return x == 0 ? splat(-kInfinity<U>) : x < kInfinity<U> ? result : x;
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
