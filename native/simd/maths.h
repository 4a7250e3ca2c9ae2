// exp and log on the ranges that stable formulas need. NaN passes through all of them.
#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class T>
struct FloatFormat;

template <>
struct FloatFormat<float> {
  static constexpr int kMantissaBits = 23, kBias = 127;
  // ln 2 in two parts; the first is short enough to multiply any exponent exactly.
  static constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  static constexpr int kExpTerms = 7, kAtanhTerms = 7;
};

template <>
struct FloatFormat<double> {
  static constexpr int kMantissaBits = 52, kBias = 1023;
  static constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
  static constexpr int kExpTerms = 13, kAtanhTerms = 16;
};

constexpr double kLn2 = 0.6931471805599453;

template <int kCount>
struct Polynomial {
  double coefficients[kCount];  // Lowest power first.

  template <class V>
  OPSMITH_INLINE V operator()(V x, double scale = 1) const {
    V sum = splat<Lane<V>>(coefficients[kCount - 1] * scale);
    OPSMITH_UNROLL
    for (int i = kCount - 2; i >= 0; --i)
      sum = fma(sum, x, splat<Lane<V>>(coefficients[i] * scale));
    return sum;
  }
};

// Taylor's series of (exp(x) - 1) / x.
template <int kCount>
constexpr Polynomial<kCount> expm1_series() {
  Polynomial<kCount> series{{1}};
  for (int i = 1; i < kCount; ++i) series.coefficients[i] = series.coefficients[i - 1] / (i + 1);
  return series;
}

// Taylor's series of 2 atanh(x) / x, in powers of x^2.
template <int kCount>
constexpr Polynomial<kCount> atanh_series() {
  Polynomial<kCount> series{};
  for (int i = 0; i < kCount; ++i) series.coefficients[i] = 2.0 / (2 * i + 1);
  return series;
}

// x = n ln 2 + remainder, with |remainder| <= ln 2 / 2 and power = 2^(n + kExtra).
// Below the range of that exponent, power is exactly 0.
template <class V, int kExtra>
struct Reduced {
  V remainder, power;

  OPSMITH_INLINE explicit Reduced(V x) {
    using T = Lane<V>;
    using Format = FloatFormat<T>;
    constexpr int kOffset = Format::kBias + kExtra;
    // Adding this rounds to an integer, and leaves n + kOffset in the lowest bits.
    constexpr T kRounder = static_cast<T>(std::int64_t{3} << (Format::kMantissaBits - 1)) + kOffset;
    x = larger(splat<T>(-kOffset * kLn2), x);
    const V rounded = fma(x, splat<T>(1 / kLn2), splat(kRounder));
    const V n = rounded - kRounder;
    if constexpr (kIsSingle<T> && kFusedMultiplyAdd) {
      // float32's ln 2 is lucky: it errs by 2e-9, which costs 2 ulp only at the end of the range.
      remainder = fma(n, splat<T>(-kLn2), x);
    } else {
      remainder = fma(n, splat(-Format::kLn2Low), fma(n, splat(-Format::kLn2High), x));
    }
    power = (V)((Vec<std::make_unsigned_t<IntegerLike<T>>>)rounded << Format::kMantissaBits);
  }
};

// exp(x) * 2^kLift for x <= 0, within 5 ulp. The lift keeps a factor from underflowing, and so
// from being flushed, while its product still is a normal number.
template <int kLift = 0, class V>
OPSMITH_INLINE V exp_of_negative(V x) {
  using T = Lane<V>;
  // The power is kept a normal number and the polynomial scaled down to make up for it.
  constexpr int kExtra = FloatFormat<T>::kMantissaBits + 2;
  constexpr double kScale = 1.0 / (std::int64_t{1} << (kExtra - kLift));
  const Reduced<V, kExtra> reduced(x);
  const V r = reduced.remainder;
  V slope;
  if constexpr (kIsSingle<T>) {
    // A minimax fit, whose relative error is 9.2e-8.
    constexpr Polynomial<5> kFit{{0.999999707, 0.499991483, 0.166676376, 0.0418980979, 0.00829028}};
    slope = kFit(r, kScale);
  } else {
    constexpr auto kSeries = expm1_series<FloatFormat<T>::kExpTerms>();
    slope = kSeries(r, kScale);
  }
  return fma(slope, r, splat<T>(kScale)) * reduced.power;
}

// exp(x) - 1 for x <= 0.
template <class V>
OPSMITH_INLINE V expm1_of_negative(V x) {
  constexpr auto kSeries = expm1_series<FloatFormat<Lane<V>>::kExpTerms>();
  // Past -40 the result is -1 in either precision, and tiny powers would be slow.
  const Reduced<V, 0> reduced(larger(splat<Lane<V>>(-40), x));
  return fma(reduced.power, kSeries(reduced.remainder) * reduced.remainder, reduced.power - 1);
}

// log(1 + x) for 0 <= x <= 1, as 2 atanh(x / (2 + x)).
template <class V>
OPSMITH_INLINE V log1p_of_fraction(V x) {
  constexpr auto kSeries = atanh_series<FloatFormat<Lane<V>>::kAtanhTerms>();
  const V inverse = 1 / (x + 2), ratio = x * inverse;
  return kSeries(ratio * ratio) * inverse * x;
}

// log(x) for finite x >= 1.
template <class V>
OPSMITH_INLINE V log_from_one(V x) {
  using T = Lane<V>;
  using Format = FloatFormat<T>;
  constexpr IntegerLike<T> kUnit = IntegerLike<T>{1} << Format::kMantissaBits;
  const V mantissa = (V)((bits_of(x) & (kUnit - 1)) | bits_of(splat<T>(1)));
  // The exponent's field, read as an integer through the mantissa of a large float.
  const V field = (V)(bits_of(magnitude(x)) >> Format::kMantissaBits | bits_of(splat<T>(kUnit)));
  const V exponent = field - static_cast<T>(kUnit + Format::kBias);
  return fma(exponent, splat<T>(kLn2), log1p_of_fraction(mantissa - 1)) + (x - x);
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
